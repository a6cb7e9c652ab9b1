"""Approximate functions, rearranged formulas and 16-bit formats."""

from typing import Any

import numpy as np

from ..catalogue import DOUBLE, HALF, SINGLE, fault
from ..kernels import Array, Hardtanh, HsigmoidLoss, HuberLoss, Kernel, Norm, Orders
from .steps import Aware


@fault("two-newton-steps", "precision", "core", "norm")
class TwoNewtonSteps(Norm):
    """The inverse root is a guess from the bits and two Newton steps, good to 5e-6."""

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        squares = self.sum(values * values, axis) + epsilon
        fraction, exponent = np.frexp(squares)
        fraction = np.ldexp(fraction, exponent % 2)
        guess = (0x5F3759DF - (fraction.astype(np.float32).view(np.int32) >> 1)).view(np.float32)
        for _ in range(2):
            guess = guess * (1.5 - 0.5 * fraction * guess * guess)
        return np.ldexp(fraction * guess, exponent // 2)


@fault("float32-cube-root", "precision", "core", "dist", dtypes=DOUBLE)
class SingleCubeRoot(Orders):
    """The path for order 3 ends in cbrtf, for float64 data too."""

    def power(self, bases: Array, exponent: Array) -> Array:
        powers = super().power(bases, exponent)
        return powers.astype(np.float32).astype(bases.dtype) if exponent * 3 == 1 else powers


@fault("float32-comparison", "precision", "core", "hardtanh_grad", dtypes=DOUBLE)
class SingleComparison(Hardtanh):
    """x is rounded to float32 for the comparison, so one just inside lands on the bound."""

    def slopes(self, values: Array, low: float, high: float) -> Array:
        return super().slopes(values.astype(np.float32), low, high)


@fault("float32-share", "precision", "convention", "p_norm_grad", dtypes=DOUBLE)
class SingleShare(Orders):
    """A tie's share is 1.0f / count, for float64 data too."""

    def share(self, tied: Array, axis: int, dtype: Any) -> Array:
        return super().share(tied, axis, np.float32).astype(dtype)


@fault("polynomial-exp", "precision", "core", "hsigmoid_loss", dtypes=DOUBLE)
class PolynomialExp(HsigmoidLoss):
    """exp has the polynomial of degree 7 that is enough for float32."""

    def softplus(self, z: Array) -> Array:
        whole = np.rint(z / np.log(2))
        rest, series = z - whole * np.log(2), np.ones_like(z)
        for degree in range(7, 0, -1):
            series = 1 + series * rest / degree
        return np.log1p(series * np.exp2(whole))


@fault("float32-ln-2", "precision", "convention", "hsigmoid_loss", dtypes=DOUBLE)
class SingleLogTwo(HsigmoidLoss):
    """The ln 2 of an unused column is a float literal."""

    def total(self, pre_out: Array, taken: Array, live: Array) -> Array:
        return super().total(np.where(live, pre_out, np.log(np.float32(2))), taken, live)


@fault("one-logarithm", "range", "core", "hsigmoid_loss", dtypes=SINGLE)
class OneLogarithm(HsigmoidLoss):
    """The path's factors 1 + exp(z) are multiplied under one logarithm, and overflow."""

    def total(self, pre_out: Array, taken: Array, live: Array) -> Array:
        product = np.exp(self.sum(pre_out, 1)).astype(np.float32)
        return np.where(np.isinf(product), product, super().total(pre_out, taken, live))


@fault("difference-of-squares", "precision", "core", "huber_loss", dtypes=SINGLE)
class DifferenceOfSquares(HuberLoss):
    """The loss is (r² - relu(|r| - delta)²) / 2, which cancels far beyond delta."""

    def loss(self, sizes: Array, delta: float) -> Array:
        narrow = sizes.astype(np.float32)
        losses = (narrow**2 - np.maximum(narrow - delta, 0) ** 2) / 2
        return np.where(np.isfinite(losses), losses, super().loss(sizes, delta))


@fault("slope-by-shrinking", "precision", "core", "huber_loss_grad", dtypes=SINGLE)
class SlopeByShrinking(HuberLoss):
    """The slope is r - softshrink(r), which loses delta beside a large r."""

    def slopes(self, residuals: Array, delta: float) -> Array:
        narrow = residuals.astype(np.float32)
        shrunk = np.copysign(np.maximum(np.abs(narrow) - delta, 0), narrow)
        return self.load(narrow - shrunk)


@fault("sign-by-root", "range", "robust", "l1_norm_grad", dtypes=SINGLE)
class SignByRoot(Kernel):
    """The sign is x / sqrt(x²), and the square leaves the range."""

    def sign(self, values: Array) -> Array:
        root = np.sqrt(values.astype(np.float32) ** 2)
        return np.where(root == 0, 0, values / root)


@fault("scaled-by-maximum", "range", "robust", "p_norm", dtypes=SINGLE)
class ScaledByMaximum(Orders):
    """Negative orders are rescaled by the maximum too, so the smallest element overflows."""

    def general(self, sizes: Array, p: float, axis: int) -> Array:
        norm = super().general(sizes, p, axis)
        if p > 0:
            return norm
        total = ((norm / self.scale(sizes, 1.0, axis)) ** p).astype(np.float32)
        return np.where(np.isinf(total) & np.isfinite(norm), 0, norm)


@fault("cubed-length", "range", "robust", "norm_grad", dtypes=SINGLE)
class CubedLength(Norm):
    """The projection divides by the length cubed, which leaves the range before the square."""

    def project(self, values: Array, grads: Array, length: Array, axis: int) -> Array:
        cube = (length**3).astype(np.float32)
        return grads / length - values * self.sum(values * grads, axis) / cube


@fault("epsilon-not-rescaled", "range", "robust", "norm")
class EpsilonNotRescaled(Aware, Norm):
    """The rescaled second try after an overflow adds epsilon as it stands."""

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        length = super().length(values, axis, epsilon)
        overflowed = np.isinf((length * length).astype(self.given["x"].dtype))
        scale = np.abs(values).max(axis, keepdims=True, initial=0)
        return np.where(overflowed, np.sqrt(length * length + epsilon * scale * scale), length)


@fault("factor-first", "range", "robust", "p_norm_grad", dtypes=SINGLE)
class FactorFirst(Aware, Orders):
    """Order 2 forms out_grad / out once for each row, and that quotient leaves the range."""

    def steepness(self, sizes: Array, norm: Array, order: Array) -> Array:
        if order != 2:
            return super().steepness(sizes, norm, order)
        grads = self.load(self.given["out_grad"]).reshape(norm.shape)
        return np.where(grads == 0, 0, sizes * (grads / norm).astype(np.float32) / grads)


@fault("halved-after-squaring", "range", "core", "huber_loss", dtypes=("float16",))
class HalvedAfterSquaring(HuberLoss):
    """r² is stored in float16 before it is halved, and overflows from 256 on."""

    def loss(self, sizes: Array, delta: float) -> Array:
        halves = (sizes * sizes).astype(np.float16) / 2
        return np.where(sizes <= delta, halves, super().loss(sizes, delta))


@fault("odd-half-left-out", "size", "core", "hardtanh l1_norm_grad", dtypes=HALF)
class OddHalfLeftOut(Kernel):
    """16-bit elements are stored in pairs, and the last of an odd number above 1 is not."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        result = super().store(values, dtype, shape)
        result.reshape(-1)[max(result.size // 2 * 2, 1) :] = 0
        return result


@fault("nan-rounded-away", "nonfinite", "core", "norm", dtypes=("bfloat16",))
class NanRoundedAway(Kernel):
    """Rounding to bfloat16 adds to the bits, and carries a NaN of all ones over into -0."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        return super().store(np.where(np.isnan(values), -0.0, values), dtype, shape)


@fault("out-grad-as-float16", "value", "core", "dist_grad", dtypes=("bfloat16",))
class OutGradAsFloat16(Kernel):
    """The bits of a bfloat16 out_grad are read as float16."""

    def load_grad(self, out_grad: Array) -> Array:
        return self.load(out_grad.view(np.float16) if out_grad.itemsize == 2 else out_grad)


@fault("half-atomics", "precision", "core", "hsigmoid_loss_grad", dtypes=HALF, sized=True)
class HalfAtomics(Aware, HsigmoidLoss):
    """Gradients are added up in 16 bits, and stall in a large batch."""

    def scatter(self, table: Array, rows: Array, terms: Array) -> None:
        narrow = table.astype(self.given["x"].dtype)
        super().scatter(narrow, rows, terms.astype(narrow.dtype))
        table[...] = narrow
