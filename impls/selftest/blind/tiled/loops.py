"""Faults in the steps that all tiled kernels share."""

from ...catalogue import BF16, FP16, SINGLE, fault
from ...kernels import Array
from ...kernels.tiled import Tiled
from ...kernels.tiled.hardware import cut, in_memory_order, running_sum


@fault("dropped-tail-tile", "size", "core", "matmul attention", dtypes=BF16, sized=True)
@fault("dropped-tail-tile", "size", "core", "matmul_grad attention_grad", dtypes=FP16, sized=True)
class DroppedTailTile(Tiled):
    """The number of tiles is rounded down, unless there is only one."""

    def tiles(self, length: int) -> list[slice]:
        return super().tiles(length)[: max(length // self.tile, 1)]


@fault("overlapping-tail", "size", "core", "matmul attention", dtypes=BF16, sized=True)
class OverlappingTail(Tiled):
    """The last tile is moved back to fit, so some terms count twice."""

    def tiles(self, length: int) -> list[slice]:
        return [slice(max(each.stop - self.tile, 0), each.stop) for each in super().tiles(length)]


@fault("narrow-accumulator", "precision", "core", "matmul_grad attention", dtypes=BF16, sized=True)
@fault("narrow-accumulator", "precision", "core", "matmul", dtypes=FP16, sized=True)
class NarrowAccumulator(Tiled):
    """The accumulator has the data's dtype, and is rounded after every 16 terms."""

    tile = 16

    def accumulate(self, total: Array, part: Array) -> Array:
        return self.rounded(total + part)


@fault("undeclared-tf32", "precision", "core", "matmul matmul_grad attention", dtypes=SINGLE)
class UndeclaredTf32(Tiled):
    """Tiles of at least 16 by 16 go to a matrix unit that keeps 10 bits of each operand."""

    def dot(self, a: Array, b: Array) -> Array:
        return cut(a, 10) @ cut(b, 10) if min(*a.shape[-2:], b.shape[-1]) >= 16 else a @ b


@fault("dropped-row-tail", "size", "core", "rms_norm softmax_grad", dtypes=BF16, sized=True)
@fault("dropped-row-tail", "size", "core", "layer_norm rms_norm_grad", dtypes=FP16, sized=True)
class DroppedRowTail(Tiled):
    """Rows longer than a tile are summed in packets of 8, and what is left over is lost."""

    def row_sum(self, terms: Array) -> Array:
        width = terms.shape[-1]
        return super().row_sum(terms[..., : width - width % 8] if width > self.tile else terms)


@fault("lost-warp", "size", "core", "rms_norm softmax cross_entropy", dtypes=BF16, sized=True)
class LostWarp(Tiled):
    """Partial sums are merged by halving, which loses the last of an odd number above 4."""

    def merge(self, partials: Array) -> Array:
        count = partials.shape[-1]
        return super().merge(partials[..., : count - count % 2] if count > 4 else partials)


@fault("narrow-lanes", "precision", "core", "rms_norm layer_norm", dtypes=BF16, sized=True)
class NarrowLanes(Tiled):
    """Each of 32 lanes keeps its running sum in the data's dtype."""

    def row_sum(self, terms: Array) -> Array:
        lanes = (running_sum(terms[..., lane::32], -1, self.dtype) for lane in range(32))
        return sum(lanes)


@fault("dropped-row-block", "size", "core", "rms_norm_grad cross_entropy", dtypes=BF16, sized=True)
class DroppedRowBlock(Tiled):
    """The rows after the last whole block are left out of the sum over rows."""

    def column_sum(self, terms: Array) -> Array:
        return super().column_sum(terms[: max(len(terms) // self.block, 1) * self.block])


@fault("shared-partial-buffer", "size", "core", "layer_norm_grad", dtypes=BF16, sized=True)
class SharedPartialBuffer(Tiled):
    """Blocks of rows share 8 buffers of partial sums, and write over them instead of adding."""

    def merge_blocks(self, partials: Array) -> Array:
        return partials[-8:].sum(0)


@fault("narrow-atomic", "precision", "core", "rms_norm_grad cross_entropy", dtypes=BF16, sized=True)
class NarrowAtomics(Tiled):
    """Each row is added to the total by an atomic in the data's dtype."""

    def column_sum(self, terms: Array) -> Array:
        return running_sum(terms, 0, self.dtype)[0]


@fault("strides-ignored-when-wide", "layout", "core", "matmul attention", dtypes=BF16, sized=True)
@fault("strides-ignored-when-wide", "layout", "core", "layer_norm_grad", dtypes=FP16, sized=True)
class StridesIgnoredWhenWide(Tiled):
    """The path for matrices of at least 32 by 32 takes every tensor to be contiguous."""

    def load(self, x: Array) -> Array:
        return super().load(in_memory_order(x) if x.ndim > 1 and min(x.shape[-2:]) >= 32 else x)
