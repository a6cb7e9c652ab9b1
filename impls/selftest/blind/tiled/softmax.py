"""Faults of tiled softmax and cross_entropy."""

import numpy as np

from ...catalogue import BF16, FP16, SINGLE, fault
from ...kernels import Array
from ...kernels.tiled import CrossEntropy, Exponentials, Softmax
from ...kernels.tiled.hardware import running_sum


@fault("padded-with-zeros", "size", "core", "softmax cross_entropy", dtypes=BF16, sized=True)
class PaddedWithZeros(Exponentials):
    """The last of several tiles is padded with 0, and not with -inf."""

    def padded(self, rows: Array) -> Array:
        self.padding = 0.0 if rows.shape[1] > self.tile else -np.inf
        return super().padded(rows)


@fault("sum-not-rescaled", "value", "core", "softmax cross_entropy_grad", dtypes=BF16, sized=True)
@fault("sum-not-rescaled", "value", "core", "cross_entropy", dtypes=FP16, sized=True)
class SumNotRescaled(Exponentials):
    """The running sum keeps its old scale when the maximum grows."""

    def rescale(self, old: Array, new: Array) -> Array:
        return np.ones_like(old)


@fault("masked-tile", "nonfinite", "core", "softmax cross_entropy", dtypes=BF16, sized=True)
class MaskedTile(Exponentials):
    """Each tile is shifted by its own maximum, which gives NaN for a tile that is all masked."""

    def tops(self, tiles: Array) -> Array:
        return tiles.max(2)

    def shift(self, top: Array) -> Array:
        return top


@fault("maximum-of-first-tile", "range", "core", "softmax cross_entropy", dtypes=FP16, sized=True)
class MaximumOfFirstTile(Exponentials):
    """The shift is the first tile's maximum, so a much larger logit after it overflows."""

    def tops(self, tiles: Array) -> Array:
        tops = super().tops(tiles)
        return np.where(tops[:, :1] == -np.inf, tops, tops[:, :1])


@fault("maximum-from-zero", "range", "core", "softmax attention", dtypes=BF16)
class MaximumFromZero(Exponentials):
    """The running maximum starts at 0, so a row of very negative logits underflows."""

    lowest = 0.0


@fault("narrow-total", "precision", "core", "softmax", dtypes=BF16, sized=True)
class NarrowTotal(Exponentials):
    """The sum of exponentials has the data's dtype, and takes 8 at a time."""

    tile = 8

    def merge(self, partials: Array) -> Array:
        return running_sum(partials, -1, self.dtype)


@fault("short-log2-e", "precision", "core", "softmax attention", dtypes=SINGLE)
class ShortLog2E(Exponentials):
    """exp x is 2 to the power 1.4427 x."""

    def exp(self, values: Array) -> Array:
        return np.exp2(values * 1.4427)


@fault("clamped-exponent", "nonfinite", "core", "softmax", dtypes=BF16)
class ClampedExponent(Exponentials):
    """The argument of exp is kept above -20, so a masked element gets some weight."""

    def exp(self, values: Array) -> Array:
        return np.exp(np.maximum(values, -20))


@fault("stored-before-last-maximum", "value", "core", "softmax", dtypes=BF16, sized=True)
class StoredBeforeLastMaximum(Softmax):
    """Exponentials are stored under the maximum so far, and only divided afterwards."""

    def probabilities(self, rows: Array) -> Array:
        tops = self.shift(self.tops(self.padded(rows)))[:, np.arange(rows.shape[1]) // self.tile]
        return self.exp(rows - tops) / self.statistics(rows)[1]


@fault("long-inner-axis", "attribute", "core", "softmax", dtypes=FP16, sized=True)
class LongInnerAxis(Softmax):
    """Along any axis but the last, only the first 128 elements are summed."""

    def statistics(self, rows: Array) -> tuple[Array, Array]:
        is_last = self.given["axis"] in (-1, self.given["x"].ndim - 1)
        return super().statistics(rows if is_last else rows[:, :128])


@fault("sum-for-each-tile", "size", "core", "softmax_grad", dtypes=BF16, sized=True)
class SumForEachTile(Softmax):
    """Each tile of 1,024 subtracts its own sum of out · out_grad, and not the row's."""

    def expected(self, out: Array, flow: Array) -> Array:
        sums = np.add.reduceat(out * flow, np.arange(0, out.shape[1], 1024), 1)
        return sums[:, np.arange(out.shape[1]) // 1024]


@fault("target-at-tile-start", "size", "core", "cross_entropy", dtypes=BF16, sized=True)
class TargetAtTileStart(CrossEntropy):
    """A later tile looks for the target with start < target, and so misses its first class."""

    def picked(self, rows: Array, target: Array) -> Array:
        missed = (target > 0) & (target % self.tile == 0)
        return np.where(missed[:, None], 0, super().picked(rows, target))


@fault("16-bit-target", "size", "core", "cross_entropy", dtypes=BF16, sized=True)
class ShortTarget(CrossEntropy):
    """The target keeps 15 bits, which is too few for a vocabulary of over 32,768."""

    def picked(self, rows: Array, target: Array) -> Array:
        return super().picked(rows, target & 0x7FFF)


@fault("ignored-rows-count", "attribute", "core", "cross_entropy cross_entropy_grad", dtypes=BF16)
class IgnoredRowsCount(CrossEntropy):
    """The mean divides by all rows, ignored or not."""

    def count(self, counted: Array) -> int:
        return len(counted)


@fault("only-negative-ignored", "attribute", "core", "cross_entropy", dtypes=FP16)
class OnlyNegativeIgnored(CrossEntropy):
    """A row is ignored if its target is negative, whatever ignore_index says."""

    def counted(self, target: Array, ignore_index: int) -> Array:
        return target >= 0


@fault("smoothing-of-first-tile", "size", "core", "cross_entropy", dtypes=FP16, sized=True)
class SmoothingOfFirstTile(CrossEntropy):
    """Label smoothing takes the mean of the first tile's logits."""

    def row_mean(self, rows: Array) -> Array:
        return super().row_mean(rows[:, : self.tile])


@fault("mean-of-chunk-means", "size", "core", "cross_entropy_grad", dtypes=BF16, sized=True)
class MeanOfChunkMeans(CrossEntropy):
    """Rows come in chunks of 128, and each chunk's mean counts equally."""

    def flow(self, out_grad: Array, counted: Array, reduction: str) -> Array:
        if reduction != "mean":
            return super().flow(out_grad, counted, reduction)
        counts = np.add.reduceat(counted.astype(out_grad.dtype), np.arange(0, len(counted), 128))
        shares = out_grad / (counts * len(counts))
        return np.where(counted, shares[np.arange(len(counted)) // 128], 0)


@fault("target-in-every-tile", "size", "core", "cross_entropy_grad", dtypes=BF16, sized=True)
class TargetInEveryTile(CrossEntropy):
    """The target is compared with the lane, so every tile has one."""

    def one_hot(self, classes: Array, target: Array) -> Array:
        return classes % self.tile == target % self.tile


@fault("smoothing-not-spread", "attribute", "core", "cross_entropy_grad", dtypes=BF16, sized=True)
class SmoothingNotSpread(CrossEntropy):
    """After the first tile, the gradient lacks label smoothing's share for each class."""

    def wanted(self, rows: Array, target: Array, smoothing: float) -> Array:
        wanted = super().wanted(rows, target, smoothing)
        wanted[:, self.tile :] -= smoothing / rows.shape[1]
        return wanted


@fault("first-rows-flow", "layout", "core", "cross_entropy_grad", dtypes=FP16)
class FirstRowsFlow(CrossEntropy):
    """out_grad is read as one number, even with no reduction."""

    def flow(self, out_grad: Array, counted: Array, reduction: str) -> Array:
        return super().flow(out_grad[:1], counted, reduction)


@fault("small-probabilities-cut", "precision", "core", "cross_entropy_grad", dtypes=BF16)
class SmallProbabilitiesCut(CrossEntropy):
    """Probabilities under 1/4096 are left out of the gradient."""

    def probabilities(self, rows: Array) -> Array:
        probabilities = super().probabilities(rows)
        return np.where(probabilities < 2.0**-12, 0, probabilities)
