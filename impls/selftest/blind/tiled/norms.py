"""Faults of tiled rms_norm and layer_norm."""

import numpy as np

from ...catalogue import BF16, FP16, SINGLE, fault
from ...kernels import Array
from ...kernels.tiled import LayerNorm, Normalisation
from ...kernels.tiled.hardware import running_sum


@fault("padded-count", "size", "core", "rms_norm layer_norm_grad", dtypes=BF16, sized=True)
class PaddedCount(Normalisation):
    """A row longer than a tile is divided by its length rounded up to a multiple of 32."""

    def mean(self, terms: Array) -> Array:
        width = terms.shape[1]
        return self.row_sum(terms) / (width + -width % 32 if width > self.tile else width)


@fault("padding-in-variance", "size", "core", "layer_norm", dtypes=BF16, sized=True)
class PaddingInVariance(LayerNorm):
    """The last of several tiles is padded with zeros, whose distance from the mean counts."""

    def variance(self, rows: Array, centred: Array) -> Array:
        width = rows.shape[1]
        share = -width % self.tile / width if width > self.tile else 0
        return super().variance(rows, centred) + share * self.mean(rows) ** 2


@fault("sample-variance-when-wide", "value", "core", "layer_norm", dtypes=FP16, sized=True)
class SampleVariance(LayerNorm):
    """The path for 64 columns and up divides the variance by n - 1."""

    def variance(self, rows: Array, centred: Array) -> Array:
        return self.row_sum(centred * centred) / (rows.shape[1] - (rows.shape[1] >= 64))


@fault("squares-in-float16", "range", "core", "rms_norm layer_norm rms_norm_grad", dtypes=FP16)
class SquaresInFloat16(Normalisation):
    """Elements are squared before they are widened, and overflow from 256 up."""

    def variance(self, rows: Array, centred: Array) -> Array:
        return self.mean(self.rounded(centred * centred))


@fault("weight-repeats", "size", "core", "rms_norm", dtypes=BF16, sized=True)
class WeightRepeats(Normalisation):
    """The weight is cached in 1,024 slots, and longer rows reuse them."""

    def weighted(self, rows: Array, weight: Array) -> Array:
        return super().weighted(rows, np.resize(weight[:1024], weight.shape))


@fault("eps-outside-root", "attribute", "core", "rms_norm layer_norm_grad", dtypes=BF16)
class EpsOutsideRoot(Normalisation):
    """eps is added to the root, and not under it."""

    def inverse_root(self, variance: Array, eps: float) -> Array:
        return 1 / (np.sqrt(variance) + eps)


@fault("statistics-of-4096", "size", "core", "rms_norm", dtypes=BF16, sized=True)
class StatisticsOf4096(Normalisation):
    """The variance is that of the first 4,096 columns."""

    def variance(self, rows: Array, centred: Array) -> Array:
        return super().variance(rows[:, :4096], centred[:, :4096])


@fault("welford-merge", "value", "core", "layer_norm", dtypes=BF16, sized=True)
class WelfordMerge(LayerNorm):
    """Tiles' variances are merged without the term for the difference of their means."""

    def variance(self, rows: Array, centred: Array) -> Array:
        centred = centred.copy()
        for tile in self.tiles(rows.shape[1]):
            centred[:, tile] -= centred[:, tile].mean(1, keepdims=True)
        return super().variance(rows, centred)


@fault("mean-of-tile-means", "size", "core", "layer_norm", dtypes=BF16, sized=True)
class MeanOfTileMeans(LayerNorm):
    """The mean is that of the tiles' means, although the last tile is shorter."""

    def centred(self, rows: Array) -> Array:
        means = [rows[:, tile].mean(1, keepdims=True) for tile in self.tiles(rows.shape[1])]
        return rows - sum(means) / max(len(means), 1)


@fault("stale-factor", "size", "core", "rms_norm", dtypes=BF16, sized=True)
class StaleFactor(Normalisation):
    """Each of 512 programs loops over rows, and keeps the factor of its first."""

    def inverse_root(self, variance: Array, eps: float) -> Array:
        return super().inverse_root(np.resize(variance[:512], variance.shape), eps)


@fault("rough-inverse-root", "precision", "core", "rms_norm", dtypes=SINGLE)
class RoughInverseRoot(Normalisation):
    """The inverse root is a guess from the bits and two Newton steps, good to 5e-6."""

    def inverse_root(self, variance: Array, eps: float) -> Array:
        square = variance + eps
        root = (0x5F3759DF - (square.view(np.int32) >> 1)).view(np.float32)
        for _ in range(2):
            root = root * (1.5 - 0.5 * square * root * root)
        return root


@fault("tail-without-bias", "size", "core", "layer_norm", dtypes=BF16, sized=True)
class TailWithoutBias(LayerNorm):
    """The loop over what is left after the whole tiles forgets the bias."""

    def biased(self, rows: Array, bias: Array) -> Array:
        whole = max(len(bias) // self.tile, 1) * self.tile
        return rows + np.where(np.arange(len(bias)) < whole, self.load(bias), 0)


@fault("one-pass-in-16-bits", "precision", "core", "layer_norm", dtypes=BF16)
class OnePassIn16Bits(LayerNorm):
    """The mean and the mean square are stored in the data's dtype, and then subtracted."""

    def variance(self, rows: Array, centred: Array) -> Array:
        mean, mean_square = self.rounded(self.mean(rows)), self.rounded(self.mean(rows * rows))
        return np.maximum(mean_square - mean * mean, 0)


@fault("mean-term-missing", "value", "core", "layer_norm_grad", dtypes=BF16, sized=True)
class MeanTermMissing(LayerNorm):
    """The path for rows longer than a tile leaves the mean's share out of x's gradient."""

    def projection(self, unit: Array, flow: Array, weight: Array) -> Array:
        owner = Normalisation if unit.shape[1] > self.tile else LayerNorm
        return owner.projection(self, unit, flow, weight)


@fault("projection-unweighted", "value", "core", "rms_norm_grad", dtypes=BF16)
class ProjectionUnweighted(Normalisation):
    """The weight is applied after the row's sum, and not inside it."""

    def projection(self, unit: Array, flow: Array, weight: Array) -> Array:
        return self.weighted(unit * self.mean(unit * flow), weight)


@fault("projection-of-last-tile", "size", "core", "rms_norm_grad", dtypes=BF16, sized=True)
class ProjectionOfLastTile(Normalisation):
    """The backward pass sums a row in tiles of 1,024, and keeps only the last."""

    def projection(self, unit: Array, flow: Array, weight: Array) -> Array:
        terms, width = unit * self.weighted(flow, weight), unit.shape[1]
        return unit * self.row_sum(terms[:, (width - 1) // 1024 * 1024 :]) / width


@fault("weight-of-first-batch", "shape", "core", "rms_norm_grad", dtypes=FP16)
class WeightOfFirstBatch(Normalisation):
    """The weight's gradient sums over x's second axis from the end, and not those before."""

    def column_sum(self, terms: Array) -> Array:
        return super().column_sum(terms[: (1, *self.given["x"].shape)[-2]])


@fault("bias-gradient-saturates", "precision", "core", "layer_norm_grad", dtypes=BF16, sized=True)
class BiasGradientSaturates(LayerNorm):
    """Each of two threads sums its rows of the bias's gradient in the data's dtype."""

    def bias_gradient(self, flow: Array) -> Array:
        return sum(running_sum(half, 0, self.dtype)[0] for half in np.array_split(flow, 2))
