"""Wrong formulas for p_norm and dist."""

import math
from typing import Any

import numpy as np

from ..catalogue import fault
from ..kernels import Arguments, Array, Dist, Function, Kernel, Orders, PNorm


@fault("lost-nan", "nonfinite", "core", "p_norm dist")
class LostNan(Orders):
    """For order ±inf, a hardware max or min drops NaN."""

    def extreme(self, sizes: Array, p: float, axis: int) -> Array:
        return (np.fmax if p > 0 else np.fmin).reduce(sizes, axis, keepdims=True)


@fault("nan-not-counted", "nonfinite", "core", "p_norm")
class NanNotCounted(Orders):
    """Order 0 tests |x| > 0, which a NaN fails."""

    def count(self, sizes: Array, axis: int) -> Array:
        return super().count(np.where(sizes > 0, sizes, 0), axis)


@fault("infinite-scale", "nonfinite", "core", "p_norm dist")
class InfiniteScale(Orders):
    """Rescaling divides an infinite element by itself."""

    def scale(self, sizes: Array, p: float, axis: int) -> Array:
        scale = self.extreme(sizes, p, axis)
        return np.where(scale > 0, scale, 1)


@fault("zero-scale", "value", "core", "p_norm")
class ZeroScale(Orders):
    """Rescaling divides a zero by itself."""

    def scale(self, sizes: Array, p: float, axis: int) -> Array:
        scale = self.extreme(sizes, p, axis)
        return np.where(np.isfinite(scale), scale, 1)


@fault("hypot-hides-nan", "nonfinite", "core", "p_norm")
class HypotHidesNan(Orders):
    """Order 2 gives inf for a NaN beside an infinity, as hypot does."""

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        infinite = np.isinf(values).any(axis, keepdims=True)
        return np.where(infinite, np.inf, super().length(values, axis))


@fault("equal-infinities", "nonfinite", "core", "dist")
class EqualInfinities(Dist):
    """Equal elements are skipped, so inf - inf counts as 0."""

    def difference(self, x: Array, y: Array) -> Array:
        return np.where(x == y, 0, super().difference(x, y))


@fault("odd-order-keeps-sign", "attribute", "core", "p_norm")
class OddOrderKeepsSign(PNorm):
    """The fast path for order 3 cubes x, not |x|."""

    def call(self, function: Function, given: Arguments) -> Any:
        self.order = given["porder"]
        return function(**given)

    def magnitude(self, values: Array) -> Array:
        return values if self.order == 3 else super().magnitude(values)


@fault("truncated-order", "attribute", "core", "p_norm dist_grad")
class TruncatedOrder(Orders):
    """The dispatch tests int(p), so orders between 2 and 3 take the path for 2."""

    def attribute(self, value: float) -> float:
        return 2.0 if 2 < value < 3 else value


@fault("nearly-special-order", "attribute", "core", "dist p_norm_grad")
class NearlySpecialOrder(Orders):
    """An order within 0.001 of 1 or 2 is taken for it."""

    def attribute(self, value: float) -> float:
        return next((order for order in (1.0, 2.0) if abs(value - order) < 1e-3), value)


@fault("large-order-as-max", "attribute", "core", "p_norm")
class LargeOrderAsMax(Orders):
    """Orders above 32 are taken for inf."""

    def attribute(self, value: float) -> float:
        return math.inf if value > 32 else value


@fault("minus-infinity-as-max", "attribute", "core", "dist p_norm_grad")
class MinusInfinityAsMax(Orders):
    """The dispatch tests isinf, so order -inf takes the maximum."""

    def extreme(self, sizes: Array, p: float, axis: int) -> Array:
        return super().extreme(sizes, math.inf, axis)


@fault("maximum-from-tiny", "value", "core", "dist")
class MaximumFromTiny(Dist):
    """The maximum starts at the smallest positive normal number, not at 0."""

    def call(self, function: Function, given: Arguments) -> Any:
        out = function(**given)
        if given["p"] == math.inf and given["x"].size and given["y"].size:
            np.maximum(out, np.finfo(out.dtype).tiny, out=out)
        return out


@fault("zeros-skipped", "value", "core", "p_norm")
class ZerosSkipped(Orders):
    """Zeros add nothing to the sum, which is wrong for a negative order."""

    def general(self, sizes: Array, p: float, axis: int) -> Array:
        return super().general(np.where((sizes == 0) & (p < 0), np.inf, sizes), p, axis)


@fault("count-threshold", "value", "core", "p_norm dist")
class CountThreshold(Orders):
    """Order 0 takes magnitudes below 1e-8 for zero."""

    def count(self, sizes: Array, axis: int) -> Array:
        return super().count(np.where(sizes < 1e-8, 0, sizes), axis)


@fault("epsilon-in-root", "value", "core", "p_norm")
class EpsilonInRoot(PNorm):
    """Order 2 adds epsilon under the root."""

    def call(self, function: Function, given: Arguments) -> Any:
        self.epsilon = given["epsilon"]
        return function(**given)

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        return super().length(values, axis, self.epsilon)


@fault("empty-minimum", "kink", "convention", "p_norm dist")
class EmptyMinimum(Orders):
    """An empty reduction of order -inf gives inf."""

    def empty(self, sizes: Array, p: float, axis: int) -> Array:
        return super().empty(sizes, p, axis) + (np.inf if p == -math.inf else 0)


@fault("epsilon-in-denominator", "value", "core", "p_norm_grad dist_grad")
class EpsilonInDenominator(Orders):
    """The gradient divides by out^(p-1) + 1e-12."""

    def steepness(self, sizes: Array, norm: Array, order: Array) -> Array:
        return super().steepness(sizes, norm, order) / (1 + 1e-12 / norm ** (order - 1))


@fault("ties-get-all", "kink", "convention", "p_norm_grad dist_grad")
class TiesGetAll(Orders):
    """For order ±inf, each tied element gets the whole gradient."""

    def share(self, tied: Array, axis: int, dtype: Any) -> Array:
        return tied.astype(dtype)


@fault("first-tie-wins", "kink", "convention", "p_norm_grad")
class FirstTieWins(Orders):
    """For order ±inf, the first tied element gets the whole gradient."""

    def share(self, tied: Array, axis: int, dtype: Any) -> Array:
        return (tied & (np.cumsum(tied, axis) == 1)).astype(dtype)


@fault("ties-across-rows", "value", "core", "p_norm_grad")
class TiesAcrossRows(Orders):
    """For order ±inf, the extremes of all rows are counted as one tie."""

    def share(self, tied: Array, axis: int, dtype: Any) -> Array:
        return tied.astype(dtype) / tied.sum()


@fault("nan-at-zero", "kink", "convention", "p_norm_grad dist_grad")
class NanAtZero(Orders):
    """The gradient is NaN at a zero norm, and at a zero element for orders below 1."""

    def flatten_kinks(self, slopes: Array, sizes: Array, norm: Array) -> None:
        pass


@fault("first-out-grad", "value", "core", "p_norm_grad")
class FirstOutGrad(PNorm):
    """Every row is scaled by the first element of out_grad."""

    def spread(self, grads: Array, shape: tuple[int, ...], axis: int) -> Array:
        return super().spread(np.resize(grads.reshape(-1)[:1], grads.shape), shape, axis)


@fault("expanded-square", "precision", "core", "dist")
class ExpandedSquare(Dist):
    """Order 2 is computed as x·x - 2x·y + y·y, which cancels for near-equal operands."""

    def forward(self, x: Array, y: Array, p: float = 2.0) -> Array:
        out = super().forward(x, y, p)
        if p == 2 and np.isfinite(out):
            out[...] = np.sqrt(np.maximum(np.sum(x * x - 2 * x * y + y * y), 0))
        return out


@fault("tiled-broadcast", "value", "core", "dist")
class TiledBroadcast(Dist):
    """y is broadcast by index modulo its size, which is right only for leading axes."""

    def difference(self, x: Array, y: Array) -> Array:
        return super().difference(x, np.resize(y, np.broadcast_shapes(x.shape, y.shape)))


@fault("broadcast-mean", "value", "core", "dist_grad")
class BroadcastMean(Dist):
    """The gradient of a broadcast operand is averaged, not summed."""

    def unbroadcast(self, grads: Array, shape: tuple[int, ...]) -> Array:
        return super().unbroadcast(grads, shape) * (math.prod(shape) / max(grads.size, 1))


@fault("inner-broadcast-unsummed", "value", "core", "dist_grad")
class InnerBroadcastUnsummed(Dist):
    """Missing leading axes are summed over, but axes of size 1 keep only their first term."""

    def unbroadcast(self, grads: Array, shape: tuple[int, ...]) -> Array:
        firsts = tuple(slice(1 if size == 1 else None) for size in shape)
        return super().unbroadcast(grads[(..., *firsts)], shape)


@fault("lone-second-sign", "value", "core", "dist_grad huber_loss_grad")
class LoneSecondSign(Kernel):
    """The second gradient has the wrong sign when it is asked for alone."""

    def call(self, function: Function, given: Arguments) -> Any:
        first, second = function(**given)
        return first, -second if first is None and second is not None else second
