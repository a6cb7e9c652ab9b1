"""Checks that miss by a step, are skipped on one path, or say the wrong thing."""

import re
from typing import Any

import numpy as np

from ....spec import InvalidCallError
from ..catalogue import fault
from ..faults.refusals import Lenient
from ..kernels import Arguments, Array, Function, HsigmoidLoss, Kernel


@fault("vector-axis-unchecked", "refusal", "convention", "p_norm_grad")
class VectorAxisUnchecked(Lenient):
    """A tensor of rank 1 takes the flat path before its axis is checked."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        return {"axis": 0} if refusal == "axis_range" and given["x"].ndim == 1 else None


@fault("empty-axis-unchecked", "refusal", "core", "norm")
class EmptyAxisUnchecked(Lenient):
    """An empty x returns before its axis is checked."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        return {"axis": 0} if refusal == "axis_range" and not given["x"].size else None


@fault("multiples-broadcast", "refusal", "core", "dist")
class MultiplesBroadcast(Lenient):
    """The check asks only that x's dimensions be multiples of y's, so 4 against 2 is tiled."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        x, y = given["x"], given["y"]
        pairs = zip(reversed(x.shape), reversed(y.shape), strict=False)
        if refusal == "broadcast" and x.size and y.size and all(a % b == 0 for a, b in pairs):
            return {"y": np.resize(y, x.shape)}
        return None


@fault("leading-axis-unchecked", "refusal", "convention", "huber_loss_grad")
class LeadingAxisUnchecked(Lenient):
    """The loop that compares dimensions from the last stops before axis 0 of a matrix."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        input, label = given["input"], given["label"]
        if refusal.startswith("shapes") and input.ndim > 1 and input.shape[1:] == label.shape[1:]:
            return {"label": np.resize(label, input.shape)}
        return None


@fault("trailing-one-squeezed", "refusal", "core", "huber_loss")
class TrailingOneSqueezed(Lenient):
    """A label with an extra last dimension of 1 is squeezed to fit."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        fits = given["label"].shape == (*given["input"].shape, 1)
        return {"label": given["label"][..., 0]} if fits else None


@fault("out-grad-by-count", "refusal", "convention", "norm_grad")
class OutGradByCount(Lenient):
    """Only out_grad's number of elements is checked."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        if refusal == "out_grad_shape" and given["out_grad"].size == given["x"].size:
            return {"out_grad": given["out_grad"].reshape(given["x"].shape)}
        return None


@fault("wide-w-accepted", "refusal", "core", "hsigmoid_loss")
class WideWAccepted(Lenient):
    """w need only have at least as many columns as x."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        return {"w": given["w"][:, : given["x"].shape[1]]} if refusal == "features" else None


@fault("w-one-row-short", "refusal", "convention", "hsigmoid_loss_grad")
class WOneRowShort(Lenient):
    """w's rows are compared with the last node's number, so one too few passes."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        rows, bias = given["num_classes"] - 1, given["bias"]
        if refusal != "weight_rows" or len(given["w"]) != rows - 1:
            return None
        w = np.resize(given["w"], (rows, given["w"].shape[1]))
        return {"w": w, "bias": None if bias is None else np.resize(bias, (rows,))}


@fault("code-by-count", "refusal", "core", "hsigmoid_loss")
class CodeByCount(Lenient):
    """code need only have as many elements as path."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        path, code = given["path"], given["code"]
        if refusal == "code_shape" and code is not None and code.size == path.size:
            return {"code": code.reshape(path.shape)}
        return None


@fault("32-bit-label-check", "refusal", "core", "hsigmoid_loss")
class NarrowLabelCheck(Lenient):
    """Labels are cut to 32 bits before they are checked."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        narrow = given["label"].astype(np.int32).astype(np.int64)
        return {"label": narrow} if refusal == "label_range" else None


@fault("last-column-unchecked", "refusal", "core", "hsigmoid_loss")
class LastColumnUnchecked(Lenient):
    """The check of path entries stops before the last of several columns."""

    def mend(self, refusal: str, given: Arguments) -> Arguments | None:
        if refusal != "path_range" or given["path"].shape[1] < 2:
            return None
        path = given["path"].copy()
        path[:, -1] = np.minimum(path[:, -1], len(given["w"]) - 1)
        return {"path": path}


@fault("unused-label-checked", "refusal", "convention", "hsigmoid_loss")
class UnusedLabelChecked(HsigmoidLoss):
    """Labels are checked against num_classes with a custom tree too."""

    def check_indices(self, label: Array, rows: int, path: Array, num_classes: int) -> None:
        super().check_indices(label, rows, path, num_classes)
        super().check_indices(label, rows, None, num_classes)


@fault("sparse-needs-path", "refusal", "core", "hsigmoid_loss_grad")
class SparseNeedsPath(Kernel):
    """is_sparse is refused with the default tree."""

    def call(self, function: Function, given: Arguments) -> Any:
        if given["is_sparse"] and given["path"] is None:
            raise ValueError("is_sparse needs a custom tree")
        return function(**given)


@fault("index-error", "refusal", "convention", "hsigmoid_loss")
class PathIndexError(Kernel):
    """A path entry past w's rows is left to the array's own IndexError."""

    def call(self, function: Function, given: Arguments) -> Any:
        try:
            return function(**given)
        except InvalidCallError as error:
            if error.refusal.name == "path_range":
                raise IndexError(error.sentence) from None
            raise


@fault("position-in-x", "refusal", "convention", "dist")
class PositionInX(Kernel):
    """The message counts the position in x's own shape, not in the aligned ones."""

    def call(self, function: Function, given: Arguments) -> Any:
        try:
            return function(**given)
        except InvalidCallError as error:
            shift = max(given["y"].ndim - given["x"].ndim, 0)
            text = re.sub(r"(?<=at i:)\d+", lambda at: str(int(at[0]) - shift), str(error))
            raise ValueError(text) from None
