"""Wrong shapes and dtypes of results, and wrong shape functions."""

from typing import Any

import numpy as np

from ....spec import InvalidCallError
from ..catalogue import DOUBLE, SINGLE, fault
from ..kernels import Arguments, Array, Function, Kernel


@fault("widened-result", "shape", "core", "l1_norm huber_loss p_norm_grad", dtypes=SINGLE)
class WidenedResult(Kernel):
    """Results come back in the accumulator's dtype."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        return super().store(values, np.float64, shape)


@fault("float32-result", "shape", "core", "dist hardtanh_grad", dtypes=DOUBLE)
class SingleResult(Kernel):
    """Results are allocated as float32, whatever the input."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        return super().store(values, np.float32, shape)


@fault("integer-count", "shape", "core", "p_norm")
class IntegerCount(Kernel):
    """Order 0 returns its count as int64."""

    def call(self, function: Function, given: Arguments) -> Any:
        out = function(**given)
        return out.astype(np.int64) if given["porder"] == 0 else out


@fault("one-element-result", "shape", "convention", "l1_norm dist")
class OneElementResult(Kernel):
    """The 0-d result has shape [1]."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        return super().store(values, dtype, shape or (1,))


@fault("squeezed", "shape", "core", "p_norm dist_grad hsigmoid_loss_grad")
class Squeezed(Kernel):
    """Results lose every dimension of size 1."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        return super().store(values, dtype, shape).squeeze()


@fault("asvector-drops-keepdim", "shape", "core", "p_norm p_norm_shape")
class AsvectorDropsKeepdim(Kernel):
    """keepdim is ignored with asvector."""

    def call(self, function: Function, given: Arguments) -> Any:
        return function(**given | {"keepdim": given["keepdim"] and not given["asvector"]})


@fault("flat-loss", "shape", "core", "hsigmoid_loss")
class FlatLoss(Kernel):
    """The loss has shape [N], not [N, 1]."""

    def call(self, function: Function, given: Arguments) -> Any:
        out, *others = function(**given)
        return out[:, 0], *others


@fault("norm-without-axis", "shape", "convention", "norm")
class NormWithoutAxis(Kernel):
    """The second output drops the axis instead of keeping it with size 1."""

    def call(self, function: Function, given: Arguments) -> Any:
        out, norm = function(**given)
        return out, norm if norm is None or not norm.ndim else norm.squeeze(given["axis"])


@fault("refuses-empty", "shape", "core", "l1_norm dist")
class RefusesEmpty(Kernel):
    """A tensor with no elements is refused."""

    def load(self, x: Array) -> Array:
        if not x.size:
            raise ValueError("the input has not been initialised")
        return super().load(x)


@fault("refuses-0-d", "shape", "convention", "norm hardtanh")
class RefusesScalars(Kernel):
    """A 0-d tensor is refused."""

    def load(self, x: Array) -> Array:
        if not x.ndim:
            raise ValueError("the input must have rank 1 or more")
        return super().load(x)


@fault("negative-axis", "shape", "core", "p_norm_shape")
class NegativeAxis(Kernel):
    """The shape function never matches a negative axis, and so reduces nothing."""

    def call(self, function: Function, given: Arguments) -> Any:
        shape = function(**given)
        return tuple(given["x"]) if given["axis"] < 0 and not given["asvector"] else shape


@fault("symbols-as-unknown", "shape", "core", "hardtanh_shape")
class SymbolsAsUnknown(Kernel):
    """Symbolic dimensions come back as -1."""

    def call(self, function: Function, given: Arguments) -> Any:
        return tuple(-1 if isinstance(dim, str) else dim for dim in function(**given))


@fault("same-as-input", "shape", "core", "l1_norm_shape dist_shape")
class SameAsInput(Kernel):
    """The shape function is the elementwise one: x's shape."""

    def call(self, function: Function, given: Arguments) -> Any:
        function(**given)
        return tuple(given["x"])


@fault("no-constraints", "shape", "core", "huber_loss_shape hsigmoid_loss_shape")
class NoConstraints(Kernel):
    """The shape function records no equalities."""

    def call(self, function: Function, given: Arguments) -> Any:
        return function(**given | {"equal": None})


@fault("extra-constraint", "shape", "core", "hsigmoid_loss_shape")
class ExtraConstraint(Kernel):
    """The shape function also equates the batch size with w's rows, if both are symbols."""

    def call(self, function: Function, given: Arguments) -> Any:
        shapes = function(**given)
        pair = given["x"][0], given["w"][0]
        if given["equal"] and all(isinstance(dim, str) for dim in pair):
            given["equal"](*pair)
        return shapes


@fault("three-losses", "shape", "convention", "hsigmoid_loss_shape")
class ThreeLosses(Kernel):
    """The shape function gives [N, 1] for all three outputs."""

    def call(self, function: Function, given: Arguments) -> Any:
        return (function(**given)[0],) * 3


@fault("ignores-is-test", "shape", "convention", "norm_shape")
class IgnoresIsTest(Kernel):
    """The shape function gives the second output a shape even with is_test."""

    def call(self, function: Function, given: Arguments) -> Any:
        return function(**given | {"is_test": False})


@fault("unequal-integers", "shape", "convention", "huber_loss_shape")
class UnequalIntegers(Kernel):
    """The shape function accepts 3 against 4."""

    def call(self, function: Function, given: Arguments) -> Any:
        try:
            return function(**given)
        except InvalidCallError as error:
            if not error.refusal.name.startswith("shapes"):
                raise
            return (tuple(given["label"]),) * 2
