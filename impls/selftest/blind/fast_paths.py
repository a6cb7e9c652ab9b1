"""One special case gone wrong: an order, an axis position, a rank or a way to broadcast."""

import math
from typing import Any

import numpy as np

from ..catalogue import fault
from ..kernels import Arguments, Array, Dist, Function, Hardtanh, HuberLoss, Norm, Orders, PNorm
from .steps import Aware, is_last, part


@fault("lone-element-uncounted", "attribute", "core", "p_norm")
class LoneElementUncounted(Orders):
    """A reduction of one element returns its magnitude, even for order 0."""

    def reduce(self, sizes: Array, p: float, axis: int) -> Array:
        return sizes if sizes.shape[axis] == 1 else super().reduce(sizes, p, axis)


@fault("harmonic-mean", "attribute", "core", "dist")
class HarmonicMean(Orders):
    """The path for order -1 gives the harmonic mean, n times the norm."""

    def general(self, sizes: Array, p: float, axis: int) -> Array:
        return super().general(sizes, p, axis) * (sizes.shape[axis] if p == -1 else 1)


@fault("unrolled-power", "attribute", "core", "p_norm")
class UnrolledPower(Orders):
    """Whole orders use four steps of repeated squaring, too few from order 16 on."""

    def power(self, bases: Array, exponent: Array) -> Array:
        whole = exponent > 0 and exponent % 1 == 0
        return super().power(bases, exponent % 16 if whole else exponent)


@fault("negative-whole-power", "attribute", "core", "dist_grad")
class NegativeWholePower(Orders):
    """For whole orders the gradient multiplies |p - 1| times, and never takes the reciprocal."""

    def steepness(self, sizes: Array, norm: Array, order: Array) -> Array:
        whole = order < 0 and order % 1 == 0
        return super().steepness(sizes, norm, 2 - order if whole else order)


@fault("odd-order-unsigned", "attribute", "core", "p_norm_grad")
class OddOrderUnsigned(Orders):
    """Whole orders above 2 use x^(p-1), which has no sign when p is odd."""

    def slopes(self, values: Array, p: float, axis: int, out: Array) -> Array:
        slopes = super().slopes(values, p, axis, out)
        return np.abs(slopes) if 2 < p < math.inf and p % 2 == 1 else slopes


@fault("signed-first-row", "value", "core", "p_norm")
class SignedFirstRow(Aware, PNorm):
    """For order inf on a leading axis, the maxima start as the first row, signs and all."""

    def extreme(self, sizes: Array, p: float, axis: int) -> Array:
        if p > 0 and not is_last(sizes, axis):
            part(sizes, axis, 0, 1)[...] = self.load(part(self.given["x"], axis, 0, 1))
        return super().extreme(sizes, p, axis)


@fault("count-of-rows", "attribute", "core", "p_norm")
class CountOfRows(Aware, PNorm):
    """asvector takes the norm of the rows' norms, so order 0 counts rows."""

    def count(self, sizes: Array, axis: int) -> Array:
        x = self.given["x"]
        if self.given["asvector"] and x.ndim > 1:
            sizes = super().count(sizes.reshape(-1, x.shape[-1]), 1).reshape(-1)
        return super().count(sizes, axis)


@fault("keepdim-drops-asvector", "attribute", "core", "p_norm_grad")
class KeepdimDropsAsvector(Aware, PNorm):
    """With keepdim, the gradient uses the norms along the axis in spite of asvector."""

    def slopes(self, values: Array, p: float, axis: int, out: Array) -> Array:
        if not (self.given["keepdim"] and self.given["asvector"] and values.size > 1):
            return super().slopes(values, p, axis, out)
        lines = values.reshape(self.given["x"].shape)
        return super().slopes(lines, p, self.given["axis"] % lines.ndim, None).reshape(-1)


@fault("out-grad-inner-major", "value", "core", "p_norm_grad")
class OutGradInnerMajor(PNorm):
    """out_grad is indexed by inner · outers + outer, which matters only for a middle axis."""

    def spread(self, grads: Array, shape: tuple[int, ...], axis: int) -> Array:
        grads = grads.reshape(math.prod(shape[axis + 1 :]), math.prod(shape[:axis])).T
        return super().spread(grads, shape, axis)


@fault("rounded-extreme", "value", "core", "dist_grad")
class RoundedExtreme(Aware, Dist):
    """For order ±inf, wide differences are compared with the rounded result, and none matches."""

    def slopes(self, values: Array, p: float, axis: int, out: Array) -> Array:
        if not math.isinf(p) or not values.size:
            return super().slopes(values, p, axis, out)
        stored = self.extreme(np.abs(values), p, axis).astype(self.given["x"].dtype)
        matches = np.abs(values) == self.load(stored)
        return super().slopes(values, p, axis, out) * matches


@fault("minimum-ties-unshared", "kink", "convention", "dist_grad")
class MinimumTiesUnshared(Aware, Dist):
    """Ties share the gradient for order inf, but each gets all of it for -inf."""

    def share(self, tied: Array, axis: int, dtype: Any) -> Array:
        return tied.astype(dtype) if self.given["p"] < 0 else super().share(tied, axis, dtype)


@fault("order-zero-as-one", "kink", "convention", "p_norm_grad")
class OrderZeroAsOne(Orders):
    """The gradient of order 0 falls through to that of order 1."""

    def slopes(self, values: Array, p: float, axis: int, out: Array) -> Array:
        return super().slopes(values, p or 1.0, axis, out)


@fault("exit-at-zero", "nonfinite", "core", "p_norm")
class ExitAtZero(Orders):
    """A negative order returns 0 at the first zero, and never sees a NaN after it."""

    def reduce(self, sizes: Array, p: float, axis: int) -> Array:
        if p < 0:
            np.copyto(sizes, 0, where=np.logical_or.accumulate(sizes == 0, axis))
        return super().reduce(sizes, p, axis)


@fault("scalar-swapped", "value", "core", "dist_grad")
class ScalarSwapped(Dist):
    """An x of one element trades places with a larger y, and the signs are not traded back."""

    def difference(self, x: Array, y: Array) -> Array:
        return super().difference(y, x) if x.size == 1 < y.size else super().difference(x, y)


@fault("larger-operand-count", "value", "core", "dist")
class LargerOperandCount(Dist):
    """The loop runs over the larger operand's size, too short when both are broadcast."""

    def difference(self, x: Array, y: Array) -> Array:
        return super().difference(x, y).reshape(-1)[: max(x.size, y.size)]


@fault("left-aligned", "value", "core", "dist")
class LeftAligned(Dist):
    """A y of lower rank is matched with x's first axes, if it fits there."""

    def difference(self, x: Array, y: Array) -> Array:
        if y.shape == x.shape[: y.ndim]:
            y = y.reshape(y.shape + (1,) * (x.ndim - y.ndim))
        return super().difference(x, y)


@fault("equal-sizes-unbroadcast", "value", "core", "dist")
class EqualSizesUnbroadcast(Dist):
    """Operands of one size take the flat path, even a column against a row."""

    def difference(self, x: Array, y: Array) -> Array:
        if x.size == y.size:
            x, y = x.reshape(-1), y.reshape(-1)
        return super().difference(x, y)


@fault("one-broadcast-run", "value", "core", "dist_grad")
class OneBroadcastRun(Dist):
    """Only the first run of neighbouring broadcast axes is summed over."""

    def unbroadcast(self, grads: Array, shape: tuple[int, ...]) -> Array:
        begun = ended = False
        for axis, size in enumerate((1,) * (grads.ndim - len(shape)) + shape):
            if size != grads.shape[axis]:
                grads, begun = self.sum(part(grads, axis, 0, 1) if ended else grads, axis), True
            elif begun and size > 1:
                ended = True
        return grads


@fault("lone-element-flat", "value", "core", "norm_grad")
class LoneElementFlat(Norm):
    """Along an axis of size 1 the gradient is taken to be 0, as if epsilon were."""

    def project(self, values: Array, grads: Array, length: Array, axis: int) -> Array:
        if values.shape[axis] == 1:
            return np.zeros_like(values)
        return super().project(values, grads, length, axis)


@fault("square-planes", "value", "core", "norm")
class SquarePlanes(Norm):
    """The path for the channels of an NCHW tensor covers H · H positions, not H · W."""

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        length = super().length(values, axis, epsilon)
        if values.ndim == 4 and axis % 4 == 1 and values.size:
            length.reshape(len(length), -1)[:, values.shape[2] ** 2 :] = 1
        return length


@fault("three-as-four", "value", "core", "norm")
class ThreeAsFour(Norm):
    """Rows of three are loaded as vectors of four, with the next row's first element."""

    def sum(self, terms: Array, axis: int) -> Array:
        total = super().sum(terms, axis)
        if is_last(terms, axis) and terms.shape[axis] == 3:
            total.reshape(-1)[:-1] += terms.reshape(-1)[3::3]
        return total


@fault("squeezed-under-axis", "attribute", "core", "norm_grad")
class SqueezedUnderAxis(Norm):
    """Leading dimensions of size 1 are dropped, and a positive axis is not moved with them."""

    def call(self, function: Function, given: Arguments) -> Any:
        shape, axis = given["x"].shape, given["axis"]
        ones = next((at for at, size in enumerate(shape) if size != 1), 0)
        if 0 < ones <= axis < len(shape):
            given = given | {"axis": min(axis + ones, len(shape) - 1)}
        return function(**given)


@fault("relu-path", "attribute", "core", "hardtanh_")
class ReluPath(Hardtanh):
    """A t_min of 0 selects the ReLU kernel, which has no upper bound."""

    def clip(self, values: Array, low: float, high: float) -> Array:
        return super().clip(values, low, math.inf if low == 0 else high)


@fault("integer-minimum", "attribute", "core", "hardtanh")
class IntegerMinimum(Hardtanh):
    """The upper bound is applied to the bits as integers, which order negatives backwards."""

    def clip(self, values: Array, low: float, high: float) -> Array:
        if high >= 0:
            return super().clip(values, low, high)
        values = np.maximum(values, low)
        return np.where(values >= 0, high, np.maximum(values, high))


@fault("sorted-bounds", "kink", "convention", "hardtanh_grad")
class SortedBounds(Hardtanh):
    """The gradient passes between the bounds, whichever is the larger."""

    def slopes(self, values: Array, low: float, high: float) -> Array:
        return super().slopes(values, min(low, high), max(low, high))


@fault("nan-skips-clipping", "nonfinite", "core", "hardtanh_")
class NanSkipsClipping(Hardtanh):
    """Clipping runs only if the minimum or maximum is out of bounds, which a NaN hides."""

    def clip(self, values: Array, low: float, high: float) -> Array:
        needed = values.size and (values.min() < low or values.max() > high)
        return super().clip(values, low, high) if needed else values


@fault("lone-input-unscaled", "value", "core", "huber_loss_grad")
class LoneInputUnscaled(Aware, HuberLoss):
    """The kernel for input's gradient alone does not multiply by out_grad."""

    def load_grad(self, out_grad: Array) -> Array:
        grads = super().load_grad(out_grad)
        return grads if self.wants("label", self.given["wrt"]) else np.ones_like(grads)
