"""Invalid calls that get an answer, and refusals of the wrong type or wording."""

from typing import Any

import numpy as np

from ....spec import InvalidCallError
from ..catalogue import fault
from ..kernels import Arguments, Array, Function, HsigmoidLoss, Kernel


class Lenient(Kernel):
    """Answers a call that would be refused, if `mend` can make a valid one of it."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        raise NotImplementedError

    def call(self, function: Function, given: Arguments) -> Any:
        try:
            return function(**given)
        except InvalidCallError as error:
            changes = self.mend(error.refusal.name, given)
            if changes is None:
                raise
        return function(**given | changes)


@fault("axis-equal-to-rank", "refusal", "core", "p_norm")
@fault("axis-equal-to-rank", "refusal", "convention", "norm_grad")
class AxisEqualToRank(Lenient):
    """The axis check has <= for <, and an axis equal to the rank wraps to 0."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        return {"axis": 0} if given["axis"] == given["x"].ndim else None


@fault("axis-wrapped-twice", "refusal", "core", "norm")
class AxisWrappedTwice(Lenient):
    """The rank is added to a negative axis before the check, and again after it."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        return {"axis": given["axis"] + given["x"].ndim} if given["axis"] < 0 else None


@fault("unused-axis-unchecked", "refusal", "convention", "p_norm")
class UnusedAxisUnchecked(Lenient):
    """With asvector the axis is not checked."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        return {"axis": 0} if refusal == "unused_axis_range" else None


@fault("same-size-accepted", "refusal", "core", "dist")
class SameSizeDist(Lenient):
    """Operands of one size take the flat path, although they cannot broadcast."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        x, y = given["x"], given["y"]
        return {"y": y.reshape(x.shape)} if refusal == "broadcast" and x.size == y.size else None


@fault("empty-unchecked", "refusal", "core", "dist")
class EmptyUnchecked(Lenient):
    """An empty operand gives 0 before the shapes are compared."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        empty = [given[name] for name in ("x", "y") if not given[name].size]
        return {"x": empty[0], "y": empty[0]} if refusal == "broadcast" and empty else None


@fault("same-size-accepted", "refusal", "core", "huber_loss")
class SameSizeHuber(Lenient):
    """Only ranks and element counts are compared."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        input, label = given["input"], given["label"]
        alike = (input.ndim, input.size) == (label.ndim, label.size)
        return {"label": label.reshape(input.shape)} if alike else None


@fault("broadcasts", "refusal", "convention", "huber_loss")
class Broadcasts(Lenient):
    """Operands of different shapes are broadcast."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        if not refusal.endswith("_broadcast"):
            return None
        input, label = np.broadcast_arrays(given["input"], given["label"])
        return {"input": input, "label": label}


@fault("long-out-grad", "refusal", "convention", "l1_norm_grad dist_grad")
class LongOutGrad(Lenient):
    """Of an out_grad with several elements, the first is used."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        grads = given["out_grad"]
        return {"out_grad": grads.reshape(-1)[0]} if grads.size > 1 else None


@fault("misshapen-out-grad", "refusal", "convention", "hardtanh_grad")
class MisshapenOutGrad(Lenient):
    """out_grad's shape is never checked."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        return {"out_grad": np.resize(given["out_grad"], given["x"].shape)}


@fault("integers-accepted", "refusal", "convention", "l1_norm hardtanh")
class IntegersAccepted(Lenient):
    """An integer tensor is converted instead of refused."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        return {"x": given["x"].astype(np.float64)} if refusal == "integer_input" else None


@fault("promotes", "refusal", "convention", "dist")
class Promotes(Lenient):
    """Operands of different dtypes are promoted."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        if refusal != "mixed_dtypes":
            return None
        return {name: given[name].astype(np.float64) for name in ("x", "y")}


@fault("label-one-past", "refusal", "core", "hsigmoid_loss")
class LabelOnePast(Lenient):
    """A label equal to num_classes is accepted."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        label = given["label"]
        return {"label": np.where(label == given["num_classes"], 0, label)}


@fault("negative-label", "refusal", "core", "hsigmoid_loss")
@fault("negative-label", "refusal", "convention", "hsigmoid_loss_grad")
class NegativeLabel(Lenient):
    """A negative label counts from the end."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        label = given["label"]
        wrapped = np.where(label < 0, label + given["num_classes"], label)
        return {"label": wrapped} if refusal == "label_range" else None


@fault("node-one-past", "refusal", "core", "hsigmoid_loss")
class NodeOnePast(Lenient):
    """A path entry equal to w's number of rows is accepted."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        if refusal != "path_range":
            return None
        return {"path": given["path"] - (given["path"] == len(given["w"]))}


@fault("bias-unchecked", "refusal", "core", "hsigmoid_loss")
class BiasUnchecked(Lenient):
    """The size of bias is never checked."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        if refusal != "element_count" or given["bias"] is None:
            return None
        return {"bias": np.resize(given["bias"], len(given["w"]))}


@fault("missing-code", "refusal", "core", "hsigmoid_loss")
class MissingCode(Lenient):
    """A path without a code falls back to the default tree."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        return {"path": None} if given["code"] is None else None


@fault("dead-entries-checked", "refusal", "core", "hsigmoid_loss_grad")
class DeadEntriesChecked(HsigmoidLoss):
    """Entries after the end of a path are range-checked too, so a valid call is refused."""

    def check_indices(self, label: Array, rows: int, path: Array, num_classes: int) -> None:
        whole = None if path is None else np.sort(path, 1)[:, ::-1]
        super().check_indices(label, rows, whole, num_classes)


@fault("runtime-error", "refusal", "convention", "norm huber_loss")
class WrongType(Kernel):
    """Refusals are RuntimeError."""

    def call(self, function: Function, given: Arguments) -> Any:
        try:
            return function(**given)
        except InvalidCallError as error:
            raise RuntimeError(str(error)) from None


@fault("shifted-axis-message", "refusal", "convention", "p_norm")
class ShiftedAxisMessage(Kernel):
    """The message shows a negative axis after the rank has been added to it."""

    def call(self, function: Function, given: Arguments) -> Any:
        try:
            return function(**given)
        except InvalidCallError as error:
            axis = given["axis"]
            shown = axis + given["x"].ndim if axis < 0 else axis
            raise ValueError(str(error).replace(f"axis: {axis},", f"axis: {shown},")) from None


@fault("swapped-message", "refusal", "convention", "dist huber_loss")
class SwappedMessage(Kernel):
    """The message gives the two operands' shapes the wrong way round."""

    def call(self, function: Function, given: Arguments) -> Any:
        first, second = self.op.floating
        try:
            return function(**given)
        except InvalidCallError:
            return function(**given | {first: given[second], second: given[first]})
