"""Wrong formulas for l1_norm and norm, and slips that any kernel can make."""

from typing import Any

import numpy as np

from ..catalogue import fault
from ..kernels import Arguments, Array, Function, Kernel, L1Norm, Norm


@fault("missing-abs", "value", "core", "l1_norm")
@fault("missing-abs", "value", "convention", "l1_norm_")
class MissingAbs(L1Norm):
    """The elements are summed with their signs."""

    def magnitude(self, values: Array) -> Array:
        return values


@fault("nan-as-zero", "nonfinite", "core", "l1_norm dist")
class NanAsZero(Kernel):
    """abs is max(x, 0) + max(-x, 0) with a hardware max, which drops a NaN."""

    def magnitude(self, values: Array) -> Array:
        return np.fmax(values, 0) + np.fmax(-values, 0)


@fault("compensated-infinity", "nonfinite", "core", "l1_norm p_norm")
class CompensatedInfinity(Kernel):
    """Kahan's compensation becomes NaN after an infinite term, unless that is the last."""

    def sum(self, terms: Array, axis: int) -> Array:
        early = np.isinf(np.moveaxis(terms, axis, 0)[:-1]).any(0)
        return np.where(np.expand_dims(early, axis), np.nan, super().sum(terms, axis))


@fault("slope-at-zero", "kink", "convention", "l1_norm_grad")
class SlopeAtZero(L1Norm):
    """The gradient at 0 is out_grad."""

    def sign(self, values: Array) -> Array:
        return np.where(values < 0, -1, 1)


@fault("slope-at-negative-zero", "kink", "convention", "l1_norm_grad")
class SlopeAtNegativeZero(L1Norm):
    """The sign bit is tested first, so the gradient at -0 is -out_grad."""

    def sign(self, values: Array) -> Array:
        return np.where(np.signbit(values), -1, values > 0)


@fault("smoothed-sign", "value", "core", "l1_norm_grad")
class SmoothedSign(L1Norm):
    """The sign is x / (|x| + 1e-12)."""

    def sign(self, values: Array) -> Array:
        return values / (np.abs(values) + 1e-12)


@fault("out-grad-ignored", "value", "core", "l1_norm_grad dist_grad hsigmoid_loss_grad")
class OutGradIgnored(Kernel):
    """out_grad is taken to be all ones."""

    def load_grad(self, out_grad: Array) -> Array:
        return np.ones_like(super().load_grad(out_grad))


@fault("out-grad-magnitude", "value", "core", "l1_norm_grad huber_loss_grad")
class OutGradMagnitude(Kernel):
    """copysign gives the gradient its sign, and loses out_grad's."""

    def load_grad(self, out_grad: Array) -> Array:
        return np.abs(super().load_grad(out_grad))


@fault("epsilon-outside", "value", "core", "norm norm_grad")
class EpsilonOutside(Norm):
    """epsilon is added after the root."""

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        return super().length(values, axis) + epsilon


@fault("epsilon-as-floor", "value", "core", "norm")
class EpsilonAsFloor(Norm):
    """The sum of squares is raised to epsilon, not increased by it."""

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        return np.maximum(super().length(values, axis), epsilon**0.5)


@fault("zero-epsilon-as-unset", "attribute", "core", "norm")
class ZeroEpsilon(Norm):
    """An epsilon of 0 is replaced by the default."""

    def attribute(self, value: float) -> float:
        return value or 1e-10


@fault("is-test-drops-epsilon", "attribute", "core", "norm")
class IsTestDropsEpsilon(Norm):
    """The is_test path leaves epsilon out."""

    def call(self, function: Function, given: Arguments) -> Any:
        return function(**given | {"epsilon": 0.0} if given["is_test"] else given)


@fault("squared-norm", "value", "convention", "norm")
class SquaredNorm(Norm):
    """The second output is stored before its root is taken."""

    def call(self, function: Function, given: Arguments) -> Any:
        out, norm = function(**given)
        return out, None if norm is None else np.square(norm)


@fault("nan-length-guarded", "nonfinite", "core", "norm")
class NanLengthGuarded(Norm):
    """The guard `length > 0` turns a row with a NaN into zeros."""

    def divide(self, a: Array, b: Array) -> Array:
        return np.where(b > 0, a / b, 0)


@fault("constant-length", "value", "core", "norm_grad")
class ConstantLength(Norm):
    """The gradient treats the length as a constant."""

    def project(self, values: Array, grads: Array, length: Array, axis: int) -> Array:
        return grads / length


@fault("last-axis-projection", "attribute", "core", "norm_grad")
class LastAxisProjection(Norm):
    """The gradient's dot product runs along the last axis, whichever was asked for."""

    def project(self, values: Array, grads: Array, length: Array, axis: int) -> Array:
        return super().project(values, grads, length, -1)


@fault("middle-axis", "attribute", "core", "norm p_norm")
class MiddleAxis(Kernel):
    """For an axis that is neither first nor last, the outer and inner counts are swapped."""

    def sum(self, terms: Array, axis: int) -> Array:
        total = super().sum(terms, axis)
        outer, inner = int(np.prod(terms.shape[:axis])), int(np.prod(terms.shape[axis:][1:]))
        swapped = terms.reshape(inner, terms.shape[axis], outer)
        return swapped.sum(1).reshape(total.shape) if outer > 1 and inner > 1 else total
