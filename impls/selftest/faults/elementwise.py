"""Wrong formulas for hardtanh and huber_loss."""

import math
from typing import Any

import numpy as np

from ..catalogue import fault
from ..kernels import Arguments, Array, Function, Hardtanh, HuberLoss


@fault("lost-nan", "nonfinite", "core", "hardtanh hardtanh_")
class LostNan(Hardtanh):
    """A hardware max turns NaN into t_min."""

    def clip(self, values: Array, low: float, high: float) -> Array:
        return np.fmin(np.fmax(values, low), high)


@fault("masked-infinity", "nonfinite", "core", "hardtanh")
class MaskedInfinity(Hardtanh):
    """Branches are blended by multiplying with masks, so an infinite x gives NaN."""

    def clip(self, values: Array, low: float, high: float) -> Array:
        return 0 * values + super().clip(values, low, high)


@fault("clip-by-differences", "precision", "core", "hardtanh")
class ClipByDifferences(Hardtanh):
    """The clip is t_min + relu(x - t_min), capped, which rounds away a small x."""

    def working(self, dtype: Any) -> Any:
        return dtype

    def clip(self, values: Array, low: float, high: float) -> Array:
        return super().clip(values - low + low if math.isfinite(low) else values, low, high)


@fault("zero-bound-as-unset", "attribute", "core", "hardtanh hardtanh_grad")
class ZeroBound(Hardtanh):
    """A t_max of 0 is replaced by the default."""

    def call(self, function: Function, given: Arguments) -> Any:
        return function(**given | {"t_max": given["t_max"] or 1.0})


@fault("symmetric-bounds", "attribute", "core", "hardtanh_grad")
class SymmetricBounds(Hardtanh):
    """The gradient tests |x| < t_max."""

    def slopes(self, values: Array, low: float, high: float) -> Array:
        return super().slopes(values, -high, high)


@fault("default-bounds", "attribute", "core", "hardtanh_")
class DefaultBounds(Hardtanh):
    """The in-place variant does not pass its bounds on."""

    def call(self, function: Function, given: Arguments) -> Any:
        return function(given["x"])


@fault("inverted-bounds", "kink", "convention", "hardtanh")
class InvertedBounds(Hardtanh):
    """With t_min > t_max the result is t_min."""

    def clip(self, values: Array, low: float, high: float) -> Array:
        return super().clip(values, low, max(low, high))


@fault("closed-above", "kink", "convention", "hardtanh_grad")
class ClosedAbove(Hardtanh):
    """The gradient passes at t_max."""

    def slopes(self, values: Array, low: float, high: float) -> Array:
        return (low < values) & (values <= high)


@fault("closed-below", "kink", "convention", "hardtanh_grad")
class ClosedBelow(Hardtanh):
    """The gradient passes at t_min."""

    def slopes(self, values: Array, low: float, high: float) -> Array:
        return (low <= values) & (values < high)


@fault("margin-at-bounds", "value", "core", "hardtanh_grad")
class MarginAtBounds(Hardtanh):
    """Elements within 1e-6 of a bound count as clipped."""

    def slopes(self, values: Array, low: float, high: float) -> Array:
        return super().slopes(values, low + 1e-6, high - 1e-6)


@fault("smooth-l1", "attribute", "core", "huber_loss")
class SmoothL1(HuberLoss):
    """The loss is divided by delta, as smooth L1 is."""

    def loss(self, sizes: Array, delta: float) -> Array:
        return super().loss(sizes, delta) / delta


@fault("square-against-delta", "attribute", "core", "huber_loss")
class SquareAgainstDelta(HuberLoss):
    """The branch compares r² with delta, not with delta²."""

    def loss(self, sizes: Array, delta: float) -> Array:
        return np.where(sizes * sizes <= delta, sizes * sizes / 2, delta * (sizes - delta / 2))


@fault("gap-at-delta", "kink", "core", "huber_loss")
class GapAtDelta(HuberLoss):
    """Both branches are strict, so |r| = delta gives 0."""

    def loss(self, sizes: Array, delta: float) -> Array:
        return np.where(sizes == delta, 0, super().loss(sizes, delta))


@fault("lost-nan", "nonfinite", "core", "huber_loss")
class HuberLostNan(HuberLoss):
    """The branchless form takes a hardware min and max, which drop NaN."""

    def loss(self, sizes: Array, delta: float) -> Array:
        return np.fmin(sizes, delta) ** 2 / 2 + delta * np.fmax(sizes - delta, 0)


@fault("infinity-cancels", "nonfinite", "core", "huber_loss")
class InfinityCancels(HuberLoss):
    """The loss is (r² - relu(|r| - delta)²) / 2 for an infinite r, which is NaN."""

    def loss(self, sizes: Array, delta: float) -> Array:
        return super().loss(sizes, delta) + (sizes - sizes)


@fault("reversed-residual", "value", "convention", "huber_loss")
class ReversedResidual(HuberLoss):
    """The second output is input - label."""

    def residual(self, input: Array, label: Array) -> Array:
        return super().residual(label, input)


@fault("swapped", "value", "core", "huber_loss_grad")
class SwappedGradients(ReversedResidual):
    """Both gradients have the wrong sign."""


@fault("unit-slope", "attribute", "core", "huber_loss_grad")
class UnitSlope(HuberLoss):
    """The linear branch has slope ±1, not ±delta."""

    def slopes(self, residuals: Array, delta: float) -> Array:
        return np.where(np.abs(residuals) <= delta, residuals, np.sign(residuals))


@fault("sign-at-minus-delta", "kink", "core", "huber_loss_grad")
class SignAtMinusDelta(HuberLoss):
    """r = -delta falls through both strict tests, to the slope +delta."""

    def slopes(self, residuals: Array, delta: float) -> Array:
        linear = np.where(residuals < -delta, -delta, delta)
        return np.where(np.abs(residuals) < delta, residuals, linear)


@fault("symmetric-by-size", "attribute", "core", "hardtanh")
class SymmetricBySize(Hardtanh):
    """Bounds of one size are taken to be -t and t, even if they are equal."""

    def clip(self, values: Array, low: float, high: float) -> Array:
        return super().clip(values, *((-abs(high), abs(high)) if low == high else (low, high)))
