"""Faults in how work is cut up: unrolled loops, tiles, split reductions and grids."""

import math
from typing import Any

import numpy as np

from ..catalogue import SINGLE, fault
from ..kernels import Array, Dist, Hardtanh, HuberLoss, Kernel, Norm, Orders, PNorm
from .steps import by_block, is_last, part


@fault("unrolled-typo", "size", "core", "dist", sized=True)
class UnrolledTypo(Kernel):
    """The loop over 64 terms at a time loads its third vector of 16 again for the fourth."""

    def sum(self, terms: Array, axis: int) -> Array:
        whole = terms.size // 64 * 64
        vectors = terms[:whole].reshape(-1, 4, 16)
        vectors[:, 3] = vectors[:, 2]
        return super().sum(terms, axis)


@fault("signed-remainder", "size", "core", "l1_norm", sized=True)
class SignedRemainder(Kernel):
    """The scalar loop after the vectors of 32 leaves out the abs."""

    def magnitude(self, values: Array) -> Array:
        super().magnitude(values[: values.size // 32 * 32 or None])
        return values


@fault("remainder-default-delta", "size", "core", "huber_loss_grad", sized=True)
class RemainderDefaultDelta(HuberLoss):
    """The scalar loop after the vectors of 16 is not given delta."""

    def slopes(self, residuals: Array, delta: float) -> Array:
        flat, whole = residuals.reshape(-1), residuals.size // 16 * 16 or residuals.size
        super().slopes(flat[:whole], delta)
        super().slopes(flat[whole:], 1.0)
        return residuals


@fault("nan-lost-in-vectors", "nonfinite", "core", "hardtanh", sized=True)
class NanLostInVectors(Hardtanh):
    """The loop over 64 elements at a time turns NaN into t_max; the scalar loop keeps it."""

    def clip(self, values: Array, low: float, high: float) -> Array:
        body = values.reshape(-1)[: values.size // 64 * 64]
        np.fmin(body, high, out=body)
        return super().clip(values, low, high)


@fault("remainder-closed", "kink", "convention", "hardtanh_grad", sized=True)
class RemainderClosed(Hardtanh):
    """The scalar loop after the vectors of 16 passes the gradient at the bounds."""

    def slopes(self, values: Array, low: float, high: float) -> Array:
        slopes, whole = super().slopes(values, low, high), values.size // 16 * 16 or values.size
        rest = values.reshape(-1)[whole:]
        slopes.reshape(-1)[whole:] = (low <= rest) & (rest <= high)
        return slopes


@fault("halving-warps", "size", "core", "norm_grad", sized=True)
class HalvingWarps(Kernel):
    """A row that fits one block is summed by halving its warps, as if they were a power of two."""

    def sum(self, terms: Array, axis: int) -> Array:
        warps = -(-terms.shape[axis] // 32)
        if 0 < warps <= 32:
            terms = part(terms, axis, 0, 32 << (warps.bit_length() - 1))
        return super().sum(terms, axis)


@fault("one-block-a-row", "size", "core", "norm_grad", sized=True)
class OneBlockARow(Kernel):
    """With several rows, each gets a single block of at most 16,384 lanes."""

    def sum(self, terms: Array, axis: int) -> Array:
        several = terms.size > terms.shape[axis] and is_last(terms, axis)
        return super().sum(part(terms, axis, 0, 16384) if several else terms, axis)


@fault("column-tile-uncleared", "size", "core", "p_norm", sized=True)
class ColumnTileUncleared(Kernel):
    """On a leading axis, the accumulators are not cleared for a last, partial tile of 64."""

    def sum(self, terms: Array, axis: int) -> Array:
        total, inner = super().sum(terms, axis), math.prod(terms.shape[axis + 1 :])
        if inner > 64 and (rest := inner % 64):
            columns = total.reshape(-1, inner)
            columns[:, -rest:] += columns[:, -rest - 64 : -64]
        return total


@fault("split-partials-transposed", "size", "core", "p_norm", sized=True)
class SplitPartialsTransposed(Kernel):
    """Columns over 2,048 long are split; partials are stored by split and read by column."""

    def sum(self, terms: Array, axis: int) -> Array:
        if is_last(terms, axis) or terms.shape[axis] <= 2048 or not terms.size:
            return super().sum(terms, axis)
        partials = np.moveaxis(by_block(np.add, terms, axis, 2048), axis, 0)
        totals = partials.reshape(-1, len(partials)).sum(1)
        return totals.reshape(part(terms, axis, 0, 1).shape)


@fault("thread-remainder", "size", "core", "dist", sized=True)
class ThreadRemainder(Kernel):
    """Above 32,768 terms, each of eight threads takes n // 8 and nobody the rest."""

    def sum(self, terms: Array, axis: int) -> Array:
        count = terms.shape[axis]
        return super().sum(part(terms, axis, 0, count // 8 * 8) if count > 32768 else terms, axis)


@fault("inclusive-chunk-end", "size", "core", "l1_norm", sized=True)
class InclusiveChunkEnd(Kernel):
    """Each chunk of 10,000 terms also adds the first of the next."""

    def sum(self, terms: Array, axis: int) -> Array:
        return super().sum(terms, axis) + super().sum(part(terms, axis, 10000, None, 10000), axis)


@fault("online-scale", "size", "core", "p_norm", sized=True)
class OnlineScale(Orders):
    """When a block of 512 raises the running maximum, the sum so far is not rescaled."""

    def general(self, sizes: Array, p: float, axis: int) -> Array:
        if p > 0 and sizes.shape[axis] > 512:
            running = np.maximum.accumulate(by_block(np.maximum, sizes, axis, 512), axis)
            growth = np.where(running > 0, part(running, axis, -1) / running, 1)
            growth = np.where(np.isfinite(growth), growth, 1)
            sizes = sizes * part(np.repeat(growth, 512, axis), axis, 0, sizes.shape[axis])
        return super().general(sizes, p, axis)


@fault("epsilon-in-each-block", "size", "core", "norm", sized=True)
class EpsilonInEachBlock(Norm):
    """Each block of 1,024 starts its partial sum at epsilon."""

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        return super().length(values, axis, epsilon * max(-(-values.shape[axis] // 1024), 1))


@fault("ties-within-blocks", "kink", "convention", "dist_grad", sized=True)
class TiesWithinBlocks(Orders):
    """Ties are counted within each block of 256, not across them."""

    def share(self, tied: Array, axis: int, dtype: Any) -> Array:
        counts = np.maximum(by_block(np.add, tied.astype(dtype), axis, 256), 1)
        return tied / part(np.repeat(counts, 256, axis), axis, 0, tied.shape[axis])


@fault("minima-merged-by-maximum", "size", "core", "dist", sized=True)
class MinimaMergedByMaximum(Orders):
    """Order -inf shares the second pass of order inf, over blocks of 4,096."""

    def extreme(self, sizes: Array, p: float, axis: int) -> Array:
        partials = by_block(np.maximum if p > 0 else np.minimum, sizes, axis, 4096)
        return super().extreme(partials, math.inf, axis)


@fault("unmasked-scalar", "size", "core", "dist", sized=True)
class UnmaskedScalar(Dist):
    """Against a y of one element, the masked lanes of x's last vector of 16 count as 0 - y."""

    def difference(self, x: Array, y: Array) -> Array:
        if y.size == 1 and x.size > 16:
            x, y = np.pad(x.reshape(-1), (0, -x.size % 16)), y.reshape(1)
        return super().difference(x, y)


@fault("leftover-rows", "size", "core", "norm", sized=True)
class LeftoverRows(Norm):
    """Rows go in groups of eight, and those after the last group reuse its last length."""

    def length(self, values: Array, axis: int, epsilon: float = 0.0) -> Array:
        length = super().length(values, axis, epsilon)
        if is_last(values, axis) and (whole := length.size // 8 * 8):
            length.reshape(-1)[whole:] = length.reshape(-1)[whole - 1]
        return length


@fault("column-limit", "size", "core", "norm_grad", sized=True)
class ColumnLimit(Norm):
    """The positions after the axis are spread over a grid dimension that stops at 65,535."""

    def project(self, values: Array, grads: Array, length: Array, axis: int) -> Array:
        result = super().project(values, grads, length, axis)
        if result.size:
            result.reshape(-1, math.prod(values.shape[axis % values.ndim + 1 :]))[:, 65535:] = 0
        return result


@fault("stride-loop-assigns", "size", "core", "l1_norm", dtypes=SINGLE, sized=True)
class StrideLoopAssigns(Kernel):
    """The grid-stride loop of 2^22 threads has = for +=, so each keeps only its last term."""

    def sum(self, terms: Array, axis: int) -> Array:
        return super().sum(part(terms, axis, -(1 << 22)), axis)


@fault("byte-counters", "size", "core", "p_norm", sized=True)
class ByteCounters(Orders):
    """Order 0 counts in 16 lanes of one byte, which wrap at 256."""

    def count(self, sizes: Array, axis: int) -> Array:
        count, total = super().count, np.zeros_like(part(sizes, axis, 0, 1))
        for lane in range(min(sizes.shape[axis], 16)):
            total += count(part(sizes, axis, lane, None, 16), axis) % 256
        return total


@fault("row-by-reciprocal", "size", "core", "p_norm_grad", sized=True)
class RowByReciprocal(PNorm):
    """An element's row is its offset times a float32 1 / width, one too low for some widths."""

    def spread(self, grads: Array, shape: tuple[int, ...], axis: int) -> Array:
        if axis != len(shape) - 1 or grads.size < 2 or not shape[axis]:
            return super().spread(grads, shape, axis)
        offsets = np.arange(math.prod(shape), dtype=np.float32)
        rows = (offsets * np.float32(1 / shape[axis])).astype(np.int32)
        return np.take(grads, rows, mode="clip").reshape(shape)


@fault("parallel-default-bounds", "size", "core", "hardtanh_", sized=True)
class ParallelDefaultBounds(Hardtanh):
    """The threaded path, taken above 2^17 elements, is launched without the bounds."""

    def clip(self, values: Array, low: float, high: float) -> Array:
        return super().clip(values, *((-1.0, 1.0) if values.size > 1 << 17 else (low, high)))


@fault("ragged-corner", "layout", "core", "huber_loss", sized=True)
class RaggedCorner(Kernel):
    """A transposed matrix is copied in tiles of 32 × 32 and two edges, but not their corner."""

    def load(self, x: Array) -> Array:
        values = super().load(x)
        if x.ndim == 2 and x.flags.f_contiguous and min(x.shape) > 32:
            values[x.shape[0] // 32 * 32 :, x.shape[1] // 32 * 32 :] = 0
        return values
