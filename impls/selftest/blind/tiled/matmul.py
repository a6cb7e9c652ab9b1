"""Faults of a tiled matmul."""

import math

import numpy as np

from ...catalogue import BF16, FP16, SINGLE, fault
from ...kernels import Array
from ...kernels.tiled import Matmul
from ...kernels.tiled.hardware import with_pitch


@fault("stale-tail", "size", "core", "matmul", dtypes=BF16, sized=True)
class StaleTail(Matmul):
    """The unused part of the last tile still holds the tile before it."""

    def fetch(self, a: Array, b: Array, tile: slice) -> tuple[Array, Array]:
        if not tile.start:
            return super().fetch(a, b, tile)
        held = np.r_[tile, tile.stop - self.tile : tile.start]
        return a[..., held], b[..., held, :]


@fault("pipeline-not-drained", "size", "core", "matmul matmul_grad", dtypes=BF16, sized=True)
class PipelineNotDrained(Matmul):
    """With more than four tiles, the last one of b is read before it arrives."""

    def fetch(self, a: Array, b: Array, tile: slice) -> tuple[Array, Array]:
        lag = 4 * self.tile
        if tile.stop < a.shape[-1] or tile.start < lag:
            return super().fetch(a, b, tile)
        return a[..., tile], b[..., tile.start - lag : tile.stop - lag, :]


@fault("split-k-remainder", "size", "core", "matmul", dtypes=BF16, sized=True)
class SplitRemainder(Matmul):
    """A K of 512 or more is split four ways, and the remainder is lost."""

    def tiles(self, length: int) -> list[slice]:
        return super().tiles(length - length % 4 if length >= 512 else length)


@fault("split-k-overwrites", "size", "core", "matmul", dtypes=FP16, sized=True)
class SplitOverwrites(Matmul):
    """With K over 1,024 and over 8 times M and N, the second half's sum replaces the first's."""

    def product(self, a: Array, b: Array) -> Array:
        depth = a.shape[-1]
        start = depth // 2 if depth > max(1024, 8 * a.shape[-2], 8 * b.shape[-1]) else 0
        return super().product(a[..., start:], b[..., start:, :])


@fault("accumulator-not-cleared", "size", "core", "matmul", dtypes=BF16, sized=True)
class AccumulatorNotCleared(Matmul):
    """Four persistent programs take 64 rows at a time, and keep their last corner element."""

    def product(self, a: Array, b: Array) -> Array:
        out = super().product(a, b)
        later = out[..., 256::64, :1]
        later += out[..., ::64, :1][..., : later.shape[-2], :]
        return out


@fault("short-swizzle-group", "size", "core", "matmul", dtypes=FP16, sized=True)
class ShortSwizzleGroup(Matmul):
    """Tiles of 64 rows are ordered in groups of 4. A short last group misses columns past 64."""

    def product(self, a: Array, b: Array) -> Array:
        out = super().product(a, b)
        groups, left = divmod(-(-out.shape[-2] // 64), 4)
        if groups and left:
            out[..., groups * 256 :, 64:] = 0
        return out


@fault("corner-tile", "size", "core", "matmul matmul_grad", dtypes=BF16, sized=True)
class CornerTile(Matmul):
    """Both edges of a grid of 128 by 128 tiles are handled, but not the corner where they meet."""

    def product(self, a: Array, b: Array) -> Array:
        out = super().product(a, b)
        rows, columns = (size - size % 128 for size in out.shape[-2:])
        if rows and columns:
            out[..., rows:, columns:] = 0
        return out


@fault("columns-masked-by-m", "size", "core", "matmul", dtypes=BF16, sized=True)
class ColumnsMaskedByM(Matmul):
    """The tiled path, for 64 rows and up, compares column numbers with M."""

    def product(self, a: Array, b: Array) -> Array:
        out = super().product(a, b)
        if out.shape[-2] >= 64:
            out[..., out.shape[-2] :] = 0
        return out


@fault("batch-stride-of-a", "layout", "core", "matmul", dtypes=FP16, sized=True)
class BatchStrideOfA(Matmul):
    """From 16 rows and columns up, b's batches are taken to lie M·K apart, as a's do."""

    def product(self, a: Array, b: Array) -> Array:
        if min(a.shape[-2], *b.shape[-2:]) >= 16:
            flat = b.reshape(math.prod(b.shape[:-2]), b.shape[-2] * b.shape[-1])
            b = with_pitch(flat, a.shape[-2] * a.shape[-1]).reshape(b.shape)
        return super().product(a, b)


@fault("aligned-pitch", "layout", "core", "matmul", dtypes=BF16, sized=True)
class AlignedPitch(Matmul):
    """Where K is over 64 and a multiple of 4, a's rows are taken to start at multiples of 8."""

    def product(self, a: Array, b: Array) -> Array:
        depth = a.shape[-1]
        return super().product(with_pitch(a, depth + 4) if depth > 64 and depth % 8 == 4 else a, b)


@fault("last-row-misses-a-tile", "size", "core", "matmul", dtypes=BF16, sized=True)
class LastRowMissesATile(Matmul):
    """A barrier is missing, so the last of every 128 rows loses its second tile of K."""

    def fetch(self, a: Array, b: Array, tile: slice) -> tuple[Array, Array]:
        left, right = super().fetch(a, b, tile)
        if tile.start == self.tile:
            left = left.copy()
            left[..., 127::128, :] = 0
        return left, right


@fault("16-bit-offsets", "size", "core", "matmul", dtypes=FP16, sized=True)
class ShortOffsets(Matmul):
    """Offsets into b wrap at 65,536."""

    def product(self, a: Array, b: Array) -> Array:
        return super().product(a, np.resize(b.ravel()[: 1 << 16], b.shape))


@fault("through-float16", "range", "core", "matmul", dtypes=BF16)
class ThroughFloat16(Matmul):
    """Operands in bfloat16 are converted to float16 for the matrix unit."""

    def load(self, x: Array) -> Array:
        return super().load(super().load(x).astype(np.float16))


@fault("aligned-path-short", "size", "core", "matmul", dtypes=BF16, sized=True)
class AlignedPathShort(Matmul):
    """The path with no masks, for M, N and K that are all multiples of 64, stops a tile early."""

    def product(self, a: Array, b: Array) -> Array:
        if any(size % 64 for size in (*a.shape[-2:], b.shape[-1])):
            return super().product(a, b)
        return super().product(a[..., : -self.tile], b[..., : -self.tile, :])


@fault("single-row-path", "size", "core", "matmul", dtypes=BF16, sized=True)
class SingleRowPath(Matmul):
    """The path for one row, as in decoding, leaves out the columns after the last whole 64."""

    def product(self, a: Array, b: Array) -> Array:
        out = super().product(a, b)
        if a.shape[-2] == 1 and min(b.shape[-2:]) >= 64:
            out[..., b.shape[-1] // 64 * 64 :] = 0
        return out


@fault("tail-masked-on-one-side", "nonfinite", "core", "matmul", dtypes=SINGLE, sized=True)
class TailMaskedOnOneSide(Matmul):
    """Past K only b is zeroed. A row of a runs on into the next, whose NaN it then takes."""

    def product(self, a: Array, b: Array) -> Array:
        out = super().product(a, b)
        if a.shape[-1] > self.tile:
            out[..., :-1, :] += (a[..., 1:, : -a.shape[-1] % self.tile] * 0).sum(-1, keepdims=True)
        return out


@fault("broadcast-not-summed", "shape", "core", "matmul_grad", dtypes=BF16)
class BroadcastNotSummed(Matmul):
    """Batches write over the gradient of a matrix that they share."""

    def unbroadcast(self, gradient: Array, shape: tuple[int, ...]) -> Array:
        if len(shape) == 2 and gradient.size:
            return gradient.reshape(-1, *shape)[-1]
        return super().unbroadcast(gradient, shape)


@fault("square-not-transposed", "value", "core", "matmul_grad", dtypes=FP16, sized=True)
class SquareNotTransposed(Matmul):
    """Whether to transpose is guessed from the shape, wrongly for squares of 16 and up."""

    def transposed(self, matrices: Array) -> Array:
        is_square = matrices.shape[-1] == matrices.shape[-2] >= 16
        return matrices if is_square else super().transposed(matrices)
