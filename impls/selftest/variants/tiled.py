"""Other right ways to compute the tiled operators, each of which some GPU kernel takes."""

import functools
import importlib
import math
from types import SimpleNamespace

import numpy as np

from ..catalogue import BF16, FP16, HALF, SINGLE, Variant, combined
from ..kernels import Array
from ..kernels.tiled import (
    Attention,
    CrossEntropy,
    Exponentials,
    LayerNorm,
    Matmul,
    Normalisation,
    Operands,
    Tiled,
)
from ..kernels.tiled.attention import State
from ..kernels.tiled.hardware import cut, running_sum, truncated


class OtherTiles(Tiled):
    tile, block = 128, 4


class OneTile(Tiled):
    tile = block = 1 << 40


class LastTileFirst(Tiled):
    def tiles(self, length: int) -> list[slice]:
        return super().tiles(length)[::-1]


class RunningSums(Tiled):
    def row_sum(self, terms: Array) -> Array:
        return running_sum(terms, -1, terms.dtype)

    def column_sum(self, terms: Array) -> Array:
        return running_sum(terms, 0, terms.dtype)[0]


class RunningExponentials(Exponentials):
    def statistics(self, rows: Array) -> tuple[Array, Array]:
        top = self.shift(rows.max(1, keepdims=True, initial=self.lowest))
        return top, self.row_sum(self.exp(rows - top))


def _quarters(length: int) -> list[slice]:
    """At most four runs of whole tiles of 16."""
    step = 16 * max(-(-length // 64), 1)
    return [slice(at, at + step) for at in range(0, length or 1, step)]


class SplitK(Matmul):
    def product(self, a: Array, b: Array) -> Array:
        return sum(self.partial(a[..., run] @ b[..., run, :]) for run in _quarters(a.shape[-1]))

    def partial(self, sums: Array) -> Array:
        return sums


class StoredSplitK(SplitK):
    def partial(self, sums: Array) -> Array:
        return self.rounded(sums)


class SplitKeys(Attention):
    def state(self, call: Operands) -> State:
        return self.joined(self.split(call, 4))


class StoredSplitKeys(Attention):
    """Each split's result goes through memory in the data's dtype, beside its logsumexp."""

    def state(self, call: Operands) -> State:
        return self.joined(
            [
                (top, total, self.rounded(weighted / np.maximum(total, 1)) * total)
                for top, total, weighted in self.split(call, 4)
            ]
        )


class StoredRowBlocks(Normalisation):
    def column_sum(self, terms: Array) -> Array:
        return sum(self.rounded(terms[run].sum(0)) for run in _quarters(len(terms)))


class Exp2(Exponentials):
    def exp(self, values: Array) -> Array:
        return np.exp2(values * math.log2(math.e))


class ByLogsumexp(CrossEntropy):
    """The backward pass starts from each row's logsumexp, which the forward pass saved."""

    def probabilities(self, rows: Array) -> Array:
        top, total = self.statistics(rows)
        return self.exp(rows - (top + np.log(total)))


class ScaledQueries(Attention):
    """q is scaled and rounded once, before the loop over keys."""

    def products(self, call: Operands, tile: slice) -> Array:
        products = self.dot(self.rounded(call.q * call.scale), call.k[:, :, tile].swapaxes(2, 3))
        return call.softcap * np.tanh(products / call.softcap) if call.softcap else products


class OnePass(LayerNorm):
    def variance(self, rows: Array, centred: Array) -> Array:
        return np.maximum(self.mean(rows * rows) - self.mean(rows) ** 2, 0)


class Welford(LayerNorm):
    """Each tile's own variance, plus that of the tiles' means."""

    def variance(self, rows: Array, centred: Array) -> Array:
        starts = np.arange(0, rows.shape[1], self.tile)
        counts = np.diff(starts, append=rows.shape[1])
        means = np.add.reduceat(rows, starts, 1) / counts.astype(rows.dtype)
        spread = np.repeat(means, counts, 1)
        return self.mean((rows - spread) ** 2) + self.mean((spread - self.mean(rows)) ** 2)


class RoundedBeforeWeight(Normalisation):
    """As Llama's reference code: statistics in float32, and a cast before the weight."""

    def normalised(self, x: Array, eps: float) -> tuple[Array, Array]:
        unit, factor = super().normalised(x, eps)
        return self.rounded(unit), factor


class UnfusedNorm(RoundedBeforeWeight):
    def mean(self, terms: Array) -> Array:
        return self.rounded(super().mean(self.rounded(terms)))

    def centred(self, rows: Array) -> Array:
        return self.rounded(super().centred(rows))

    def inverse_root(self, variance: Array, eps: float) -> Array:
        return self.rounded(1 / np.sqrt(self.rounded(variance + eps)))

    def weighted(self, rows: Array, weight: Array) -> Array:
        return self.rounded(super().weighted(rows, weight))


class UnfusedExponentials(OneTile, Exponentials):
    def exp(self, values: Array) -> Array:
        return self.rounded(np.exp(self.rounded(values)))

    def merge(self, partials: Array) -> Array:
        return self.rounded(super().merge(partials))


class UnfusedAttention(Attention):
    def dot(self, a: Array, b: Array) -> Array:
        return self.rounded(a @ b)


class Fused(Tiled):
    def rounded(self, values: Array) -> Array:
        return values


class MatrixUnit(Tiled):
    """Each instruction adds 16 exact products to the accumulator, and truncates the sum.

    A sum of more than `deepest` terms is split among programs.
    """

    deepest = 1 << 15

    def dot(self, a: Array, b: Array) -> Array:
        splits = a.shape[-1] // self.deepest
        if splits < 2:
            return self.instructions(a, b)
        end = splits * self.deepest
        lefts = a[..., :end].reshape(*a.shape[:-1], splits, self.deepest).swapaxes(-2, -3)
        rights = b[..., :end, :].reshape(*b.shape[:-2], splits, self.deepest, b.shape[-1])
        rest = self.instructions(a[..., end:], b[..., end:, :])
        return self.instructions(lefts, rights).sum(-3) + rest

    def instructions(self, a: Array, b: Array) -> Array:
        total = a[..., :0] @ b[..., :0, :]
        a, b = a.astype(np.float64), b.astype(np.float64)
        for at in range(0, a.shape[-1], 16):
            total = truncated(total + a[..., at : at + 16] @ b[..., at : at + 16, :])
        return total


class Tf32(Tiled):
    def dot(self, a: Array, b: Array) -> Array:
        return cut(a, 10) @ cut(b, 10)


class MatrixUnitMatmul(Matmul):
    """One accumulator runs through the whole of K."""

    tile = 1 << 40


def _build(swaps: tuple[type[Tiled], ...], ops: str, **constants: object) -> object:
    return SimpleNamespace(**combined(ops.split(), swaps), **Tiled.constants, **constants)


def _variant(
    name: str,
    summary: str,
    ops: str,
    *swaps: type[Tiled],
    dtypes: tuple[str, ...] = SINGLE + HALF,
    precision: tuple[str, ...] = (),
) -> Variant:
    build = functools.partial(_build, swaps, ops, DTYPES=dtypes, PRECISION=precision)
    return Variant(name, summary, ops.split(), build, "tiled")


_PRODUCTS = "matmul attention"
_NORMS = "rms_norm layer_norm"
_SOFTMAXES = "softmax cross_entropy"
_ALL = f"{_PRODUCTS} {_NORMS} {_SOFTMAXES}"

# fmt: off
VARIANTS = (
    _variant("tiled", "Tiles of 32 to 256, online softmaxes and float32 accumulators.", _ALL),
    _variant("other-tiles", "Tiles of 128, from the last to the first, and powers of 2.",
             _ALL, OtherTiles, LastTileFirst, Exp2, ByLogsumexp, dtypes=FP16),
    _variant("one-tile", "Whole rows at once.",
             f"attention {_NORMS} {_SOFTMAXES}", OneTile, dtypes=BF16),
    _variant("running-sums", "One thread sums each row or column, from first to last.",
             f"{_NORMS} {_SOFTMAXES}", RunningSums, RunningExponentials, dtypes=SINGLE),
    _variant("split", "The reduction is split four ways, and joined in float32.",
             _PRODUCTS, SplitK, SplitKeys, dtypes=SINGLE),
    _variant("split-stored", "The reduction is split four ways, and each part stored in 16 bits.",
             f"{_PRODUCTS} {_NORMS}", StoredSplitK, StoredSplitKeys, StoredRowBlocks, dtypes=BF16),
    _variant("scaled-queries", "q is scaled and rounded before the product.",
             "attention", ScaledQueries, dtypes=BF16),
    _variant("one-pass", "The variance is the mean square less the squared mean, in float32.",
             "layer_norm", OnePass),
    _variant("welford", "The tiles' means and variances are merged.",
             "layer_norm", Welford, dtypes=SINGLE),
    _variant("cast-before-weight", "The normalised row is rounded before it is weighted.",
             _NORMS, RoundedBeforeWeight, dtypes=HALF),
    _variant("unfused", "Each step is stored in bfloat16, as by separate kernels.",
             f"attention {_NORMS} {_SOFTMAXES}", UnfusedNorm, UnfusedExponentials, UnfusedAttention,
             dtypes=BF16),
    _variant("fused", 'Nothing is rounded but the result, with PRECISION = "fused".',
             "matmul rms_norm", Fused, dtypes=BF16, precision=("fused",)),
    _variant("matrix-unit", "Sums that are truncated after every 16 products.",
             _PRODUCTS, MatrixUnit, MatrixUnitMatmul, dtypes=SINGLE + FP16),
    _variant("tf32", 'Operands cut to 10 bits, with PRECISION = "tf32".',
             _PRODUCTS, Tf32, dtypes=SINGLE, precision=("tf32",)),
    Variant("pytorch", "PyTorch's own CPU kernels.", _ALL.split(),
            functools.partial(importlib.import_module, f"{__package__}.pytorch"), "tiled", "torch"),
)
# fmt: on
