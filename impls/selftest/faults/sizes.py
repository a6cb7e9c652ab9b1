"""Faults that need a tensor of some size: tails, blocks, grids and narrow indices."""

from typing import Any

import numpy as np

from ..catalogue import SINGLE, fault
from ..kernels import Array, HsigmoidLoss, Kernel, Orders, PNorm


def _first(terms: Array, count: int, axis: int) -> Array:
    return terms[(slice(None),) * (axis % terms.ndim) + (slice(count),)]


@fault("dropped-tail", "size", "core", "l1_norm norm_grad hsigmoid_loss", sized=True)
class DroppedTail(Kernel):
    """The vector loop, taken from 16 terms on, leaves out what does not fill eight lanes."""

    def sum(self, terms: Array, axis: int) -> Array:
        count = terms.shape[axis]
        return super().sum(_first(terms, count if count < 16 else count // 8 * 8, axis), axis)


@fault("overlapping-tail", "size", "core", "p_norm dist_grad", sized=True)
class OverlappingTail(Kernel):
    """From 32 terms on, the last vector load overlaps the one before, unmasked."""

    def sum(self, terms: Array, axis: int) -> Array:
        count, total = terms.shape[axis], super().sum(terms, axis)
        if count < 32 or count % 16 == 0:
            return total
        return total + super().sum(np.take(terms, range(count - 16, count // 16 * 16), axis), axis)


@fault("odd-block-lost", "size", "core", "dist norm", sized=True)
class OddBlockLost(Kernel):
    """The tree over blocks of 1,024 terms loses the last of an odd number."""

    def sum(self, terms: Array, axis: int) -> Array:
        blocks = -(-terms.shape[axis] // 1024)
        if blocks > 1 and blocks % 2:
            terms = _first(terms, (blocks - 1) * 1024, axis)
        return super().sum(terms, axis)


@fault("full-block-skipped", "size", "core", "l1_norm", sized=True)
class FullBlockSkipped(Kernel):
    """The last block has n % 256 terms, so it is skipped when it is full."""

    def sum(self, terms: Array, axis: int) -> Array:
        count = terms.shape[axis]
        return super().sum(terms if count % 256 else _first(terms, count - 256, axis), axis)


@fault("capped-partials", "size", "core", "l1_norm p_norm", sized=True)
class CappedPartials(Kernel):
    """The second pass adds at most 1,024 partial sums of 256 terms."""

    def sum(self, terms: Array, axis: int) -> Array:
        return super().sum(_first(terms, 1024 * 256, axis), axis)


@fault("zero-filled-lanes", "size", "core", "p_norm dist", sized=True)
class ZeroFilledLanes(Orders):
    """From eight elements on, the last vector is padded with zeros, spoiling negative orders."""

    def reduce(self, sizes: Array, p: float, axis: int) -> Array:
        if p < 0 and sizes.shape[axis] > 8 and sizes.shape[axis] % 8:
            sizes = np.insert(sizes, 0, 0, axis)
        return super().reduce(sizes, p, axis)


@fault("nan-lost-between-blocks", "nonfinite", "core", "p_norm", sized=True)
class NanLostBetweenBlocks(Orders):
    """For order ±inf, a NaN past the first 128 elements is lost when blocks are merged."""

    def extreme(self, sizes: Array, p: float, axis: int) -> Array:
        head = super().extreme(_first(sizes, 128, axis), p, axis)
        whole = (np.fmax if p > 0 else np.fmin).reduce(sizes, axis, keepdims=True)
        return np.where(np.isnan(head), head, whole)


@fault("unwritten-tail", "size", "core", "hardtanh huber_loss_grad l1_norm_grad", sized=True)
class UnwrittenTail(Kernel):
    """The number of 128-element blocks is rounded down, so the end of the result stays zero."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        result = super().store(values, dtype, shape)
        result.reshape(-1)[max(result.size // 128, 1) * 128 :] = 0
        return result


@fault("grid-limit", "size", "core", "huber_loss hardtanh_grad", dtypes=SINGLE, sized=True)
class GridLimit(Kernel):
    """At most 65,535 blocks of 256 threads are launched, with no grid-stride loop."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        result = super().store(values, dtype, shape)
        result.reshape(-1)[65535 * 256 :] = 0
        return result


@fault("row-limit", "size", "core", "p_norm norm hsigmoid_loss hsigmoid_loss_grad", sized=True)
class RowLimit(Kernel):
    """Rows are spread over a grid dimension that stops at 65,535."""

    def store(self, values: Array, dtype: Any, shape: tuple[int, ...]) -> Array:
        result = super().store(values, dtype, shape)
        if values.ndim > 1:
            result.reshape(values.shape)[65535:] = 0
        return result


@fault("16-bit-row", "size", "core", "p_norm_grad", sized=True)
class ShortRow(PNorm):
    """The row number that indexes out_grad wraps at 2^16."""

    def spread(self, grads: Array, shape: tuple[int, ...], axis: int) -> Array:
        return super().spread(np.resize(grads.reshape(-1)[:65536], grads.size), shape, axis)


@fault("float32-offset", "size", "core", "l1_norm hardtanh dist_grad", dtypes=SINGLE, sized=True)
class FloatOffset(Kernel):
    """Offsets pass through float32, so odd ones past 2^24 read the element before."""

    def load(self, x: Array) -> Array:
        values = super().load(x)
        flat = values.reshape(-1)
        offsets = np.arange(1 << 24, flat.size).astype(np.float32).astype(np.int64)
        flat[1 << 24 :] = flat[np.minimum(offsets, flat.size - 1)]
        return values


@fault("16-bit-node", "size", "core", "hsigmoid_loss", sized=True)
class ShortNode(HsigmoidLoss):
    """The default tree keeps its node numbers in 16 bits."""

    def default_tree(self, label: Array, num_classes: int) -> tuple[Array, Array, Array]:
        live, nodes, bits = super().default_tree(label, num_classes)
        return live, nodes & 0xFFFF, bits


@fault("float32-label", "size", "core", "hsigmoid_loss", dtypes=SINGLE, sized=True)
class FloatLabel(HsigmoidLoss):
    """label + num_classes is formed in float32, and loses its last bit past 2^24."""

    def default_tree(self, label: Array, num_classes: int) -> tuple[Array, Array, Array]:
        codes = (label + num_classes).astype(np.float32).astype(np.int64)
        return super().default_tree(np.clip(codes - num_classes, 0, num_classes - 1), num_classes)


@fault("depth-limit", "size", "core", "hsigmoid_loss_grad", sized=True)
class DepthLimit(HsigmoidLoss):
    """The default tree's paths are held in an array of eight nodes."""

    def default_tree(self, label: Array, num_classes: int) -> tuple[Array, Array, Array]:
        live, nodes, bits = super().default_tree(label, num_classes)
        live[:, 8:] = False
        return live, nodes, bits


@fault("rank-limit", "shape", "core", "hardtanh huber_loss_grad")
class RankLimit(Kernel):
    """The indexer has four dimensions, and reads index 0 of any before them."""

    def load(self, x: Array) -> Array:
        values = super().load(x)
        if values.size:
            values[...] = values[(0,) * (values.ndim - 4)]
        return values


@fault("16-bit-count", "size", "core", "p_norm dist", sized=True)
class SixteenBitCount(Orders):
    """Order 0 counts the non-zero elements in 16 bits."""

    def count(self, sizes: Array, axis: int) -> Array:
        return super().count(sizes, axis) % (1 << 16)
