"""Guards, sentinels and tolerances that change an answer."""

import math
from typing import Any

import numpy as np

from ..catalogue import DOUBLE, FULL, fault
from ..kernels import Array, Dist, Hardtanh, HuberLoss, Kernel, Norm, Orders
from .steps import Aware


@fault("floored-norm", "value", "core", "p_norm_grad", dtypes=DOUBLE)
class FlooredNorm(Orders):
    """The gradient divides by max(out, 1e-12)."""

    def steepness(self, sizes: Array, norm: Array, order: Array) -> Array:
        return super().steepness(sizes, np.maximum(norm, 1e-12), order)


@fault("guarded-logarithm", "value", "core", "dist")
class GuardedLogarithm(Orders):
    """Positive general orders take exp(p · log(max(|x|, 1e-30))), so zeros count for a small p."""

    def general(self, sizes: Array, p: float, axis: int) -> Array:
        return super().general(np.maximum(sizes, 1e-30) if p > 0 else sizes, p, axis)


@fault("floored-base", "value", "core", "dist_grad")
class FlooredBase(Orders):
    """For orders below 1, the gradient raises magnitudes to at least 1e-6."""

    def steepness(self, sizes: Array, norm: Array, order: Array) -> Array:
        return super().steepness(np.maximum(sizes, 1e-6) if order < 1 else sizes, norm, order)


@fault("nudged-difference", "value", "core", "dist")
class NudgedDifference(Dist):
    """1e-6 is added to each difference, as pairwise distances do."""

    def difference(self, x: Array, y: Array) -> Array:
        return super().difference(x, y) + 1e-6


@fault("close-operands-equal", "value", "core", "dist_grad")
class CloseOperandsEqual(Dist):
    """Operands that agree to a relative 1e-5 everywhere get the zero gradient of equal ones."""

    def difference(self, x: Array, y: Array) -> Array:
        values = super().difference(x, y)
        return values * 0 if (np.abs(values) <= 1e-5 * np.abs(y)).all() else values


@fault("near-ties", "value", "core", "p_norm_grad")
class NearTies(Orders):
    """For order ±inf, elements within a relative 1e-5 of the extreme count as tied."""

    def slopes(self, values: Array, p: float, axis: int, out: Array) -> Array:
        if math.isinf(p) and values.size:
            extreme = self.extreme(np.abs(values), p, axis)
            close = np.abs(np.abs(values) - extreme) <= 1e-5 * extreme
            values = np.where(close, np.copysign(extreme, values), values)
        return super().slopes(values, p, axis, out)


@fault("minimum-from-sentinel", "value", "core", "p_norm")
class MinimumFromSentinel(Orders):
    """The minimum starts at 1e10, not at infinity."""

    def extreme(self, sizes: Array, p: float, axis: int) -> Array:
        extreme = super().extreme(sizes, p, axis)
        return np.minimum(extreme, 1e10) if p < 0 else extreme


@fault("saturated-infinity", "nonfinite", "core", "huber_loss l1_norm", dtypes=(*FULL, "float16"))
class SaturatedInfinity(Kernel):
    """Stores saturate, so an infinite result becomes the largest finite number."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        largest = np.finfo(dtype).max
        return super().store(np.clip(values, -largest, largest), dtype, shape)


@fault("finite-bounds", "nonfinite", "core", "hardtanh")
class FiniteBounds(Aware, Hardtanh):
    """An infinite bound is replaced by the largest finite number, which clips an infinite x."""

    def attribute(self, value: float) -> float:
        largest = float(np.finfo(self.given["x"].dtype).max)
        return math.copysign(largest, value) if math.isinf(value) else float(value)


@fault("centre-and-radius", "attribute", "core", "hardtanh_grad")
class CentreAndRadius(Hardtanh):
    """The gradient tests |x - centre| < radius, which fails when a bound is infinite."""

    def slopes(self, values: Array, low: float, high: float) -> Array:
        return np.abs(values - (low + high) / 2) < (high - low) / 2


@fault("guarded-direction", "value", "core", "huber_loss_grad")
class GuardedDirection(HuberLoss):
    """The linear branch's slope is delta · r / (|r| + 1e-8)."""

    def slopes(self, residuals: Array, delta: float) -> Array:
        sizes = np.abs(residuals)
        return np.where(sizes <= delta, residuals, delta * residuals / (sizes + 1e-8))


@fault("projection-without-epsilon", "value", "core", "norm_grad")
class ProjectionWithoutEpsilon(Norm):
    """The projection divides by Σ x², where the squared length has epsilon too."""

    def project(self, values: Array, grads: Array, length: Array, axis: int) -> Array:
        squares = self.sum(values * values, axis)
        along = self.sum(values * grads, axis) / np.where(squares == 0, 1, squares)
        return (grads - values * along) / length


@fault("zero-rows-skipped", "value", "core", "norm_grad")
class ZeroRowsSkipped(Norm):
    """A row of zeros gets a zero gradient, not out_grad / sqrt(epsilon)."""

    def project(self, values: Array, grads: Array, length: Array, axis: int) -> Array:
        used = values.any(axis, keepdims=True)
        return super().project(values, grads, length, axis) * used


@fault("nearly-unit-skipped", "value", "core", "norm")
class NearlyUnitSkipped(Norm):
    """A row whose length is within 1e-4 of 1 is taken to be normalised already."""

    def divide(self, a: Array, b: Array) -> Array:
        return a / np.where(np.abs(b - 1) < 1e-4, 1, b)


@fault("clipped-out-grad", "value", "core", "hardtanh_grad")
class ClippedOutGrad(Kernel):
    """out_grad is clamped to float16's range, a guard left over from mixed precision."""

    def load_grad(self, out_grad: Array) -> Array:
        return np.clip(super().load_grad(out_grad), -65504, 65504)
