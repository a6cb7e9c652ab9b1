"""Faults of flash attention."""

from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from ...catalogue import BF16, FP16, SINGLE, fault
from ...kernels import Array
from ...kernels.tiled import Attention, Operands
from ...kernels.tiled.attention import State
from ...kernels.tiled.hardware import with_pitch


@fault("values-not-rescaled", "value", "core", "attention", dtypes=BF16, sized=True)
class ValuesNotRescaled(Attention):
    """The weighted sum keeps its old scale when the maximum grows."""

    def next_weighted(self, weighted: Array, factor: Array, part: Array) -> Array:
        return weighted + part


@fault("total-not-rescaled", "value", "core", "attention attention_grad", dtypes=BF16, sized=True)
class TotalNotRescaled(Attention):
    """The sum of exponentials keeps its old scale when the maximum grows."""

    def next_total(self, total: Array, factor: Array, part: Array) -> Array:
        return total + part


@fault("small-rescale-skipped", "value", "core", "attention", dtypes=BF16, sized=True)
class SmallRescaleSkipped(Attention):
    """A rescale by less than a fifth is skipped, although the maximum moves."""

    def rescale(self, old: Array, new: Array) -> Array:
        factor = super().rescale(old, new)
        return np.where(factor > 0.8, 1, factor)


@fault("causal-peeks-at-tile-edge", "size", "core", "attention", dtypes=BF16, sized=True)
class PeeksAtTileEdge(Attention):
    """The last query of each tile sees the first key of the next."""

    def precedes(self, key: Array, query: Array) -> Array:
        return key <= query + (query % self.tile == self.tile - 1)


@fault("causal-strict-later", "size", "core", "attention attention_grad", dtypes=BF16, sized=True)
class StrictAfterFirstBlock(Attention):
    """After the first 128 queries, a query does not see its own key."""

    def precedes(self, key: Array, query: Array) -> Array:
        return key <= query - (query >= 128)


@fault("second-diagonal-tile", "size", "core", "attention", dtypes=FP16, sized=True)
class SecondDiagonalTile(Attention):
    """Blocks of 128 queries have two tiles of keys on the diagonal, and only one is masked."""

    def precedes(self, key: Array, query: Array) -> Array:
        return (key <= query) | ((key // 64 == query // 64) & (key // 64 % 2 == 1))


@fault("window-left-on", "size", "core", "attention", dtypes=BF16, sized=True)
class WindowLeftOn(Attention):
    """A causal query sees only its last 256 keys."""

    def precedes(self, key: Array, query: Array) -> Array:
        return (key <= query) & (key > query - 256)


@fault("from-last-key", "shape", "convention", "attention", dtypes=BF16, clause="causal_corner")
class CausalFromLastKey(Attention):
    """The causal mask and the window align the last query with the last key."""

    def precedes(self, key: Array, query: Array) -> Array:
        return super().precedes(key, self._moved(query))

    def is_near(self, key: Array, query: Array, window: int) -> Array:
        return super().is_near(key, self._moved(query), window)

    def _moved(self, query: Array) -> Array:
        return query + self.given["k"].shape[2] - self.given["q"].shape[2]


@fault("padded-keys-count", "size", "core", "attention", dtypes=BF16, sized=True)
class PaddedKeysCount(Attention):
    """Past the first tile, keys are padded with zeros to a multiple of 8, and those are seen."""

    def state(self, call: Operands) -> State:
        state = top, total, weighted = super().state(call)
        if call.keys <= self.tile or call.causal or call.mask is not None or not call.keys % 8:
            return state
        padding = np.zeros_like(top), np.full_like(total, -call.keys % 8), np.zeros_like(weighted)
        return self.joined([state, padding])


@fault("masked-first-tile", "nonfinite", "core", "attention", dtypes=FP16, sized=True)
class MaskedFirstTile(Attention):
    """A query that sees no key of the first tile gets -inf - -inf, although it sees later ones."""

    def sweep(self, call: Operands, tiles: list[slice]) -> State:
        top, total, weighted = super().sweep(call, tiles)
        blind = self.scores(call, tiles[0]).max(-1, keepdims=True) == -np.inf
        return top, total, np.where(blind & (total > 0), np.nan, weighted)


@fault("finite-mask", "range", "core", "attention", dtypes=SINGLE)
class FiniteMask(Attention):
    """A hidden key's score is lowered by 10,000, which a large score survives."""

    def scores(self, call: Operands, tile: slice) -> Array:
        hidden = np.logical_not(self.visible(call, tile))
        return self.products(call, tile) - np.float32(1e4) * hidden


@fault("heads-interleaved", "shape", "core", "attention", dtypes=BF16)
class HeadsInterleaved(Attention):
    """Query head h takes key head h mod G."""

    def spread_heads(self, x: Array, heads: int) -> Array:
        return x[:, np.arange(heads) % x.shape[1]]


@fault("mask-of-first-head", "layout", "core", "attention attention_grad", dtypes=BF16)
class MaskOfFirstHead(Attention):
    """Every head gets the first head's mask."""

    def visible(self, call: Operands, tile: slice) -> Array:
        if call.mask is not None and call.mask.ndim == 4:
            call = replace(call, mask=call.mask[:, :1])
        return super().visible(call, tile)


@fault("mask-does-not-advance", "size", "core", "attention", dtypes=FP16, sized=True)
class MaskDoesNotAdvance(Attention):
    """The mask's pointer stays at the first tile of keys."""

    def visible(self, call: Operands, tile: slice) -> Array:
        if call.mask is not None:
            call = replace(call, mask=call.mask[..., np.arange(call.keys) % self.tile])
        return super().visible(call, tile)


@fault("scale-of-padded-width", "attribute", "core", "attention", dtypes=BF16, sized=True)
class ScaleOfPaddedWidth(Attention):
    """A width over 32 is padded to a multiple of 32, from which the default scale is taken."""

    def default_scale(self, width: int) -> float:
        return super().default_scale(width + -width % 32 if width > 32 else width)


@fault("features-past-128", "size", "core", "attention", dtypes=BF16, sized=True)
class FeaturesPast128(Attention):
    """Scores take in only the first 128 features."""

    def products(self, call: Operands, tile: slice) -> Array:
        return super().products(replace(call, q=call.q[..., :128], k=call.k[..., :128]), tile)


@fault("stale-values", "size", "core", "attention", dtypes=BF16, sized=True)
class StaleValues(Attention):
    """From the third tile on, a tile's last row of values is the one from two tiles before."""

    def values(self, call: Operands, tile: slice) -> Array:
        rows = np.r_[tile]
        rows[self.tile - 1 :] -= 2 * self.tile * (tile.start >= 2 * self.tile)
        return call.v[:, :, rows]


@fault("splits-averaged", "value", "core", "attention", dtypes=BF16, sized=True)
class SplitsAveraged(Attention):
    """Over 256 keys are split in two, and the halves' results are averaged with equal weights."""

    def state(self, call: Operands) -> State:
        if call.keys <= 256 or call.causal:
            return super().state(call)
        tops, totals, weighted = map(np.stack, zip(*self.split(call, 2), strict=True))
        return tops[0], np.ones_like(tops[0]), (weighted / np.maximum(totals, 1)).mean(0)


@fault("decoding-split-lost", "size", "core", "attention", dtypes=FP16, sized=True)
class DecodingSplitLost(Attention):
    """For a single query, keys are split into runs of 128, and only four runs are merged."""

    def state(self, call: Operands) -> State:
        return self.sweep(call, self.tiles(min(call.keys, 512) if call.queries == 1 else call.keys))


@fault("weights-in-fp8", "precision", "core", "attention", dtypes=BF16)
class WeightsInFp8(Attention):
    """The exponentials are rounded to 8 bits for the second product."""

    def operand(self, values: Array) -> Array:
        return values.astype(ml_dtypes.float8_e4m3fn).astype(values.dtype)


@fault("keys-pitched-by-queries", "layout", "core", "attention", dtypes=BF16, sized=True)
class KeysPitchedByQueries(Attention):
    """From 16 queries up, the heads of k are taken to lie L·D apart."""

    def operands(self, q: Array, k: Array, v: Array, *others: Any) -> Operands:
        if q.shape[2] >= 16 and k.size:
            heads = k.reshape(-1, k.shape[2] * k.shape[3])
            k = with_pitch(heads, q.shape[2] * q.shape[3]).reshape(k.shape)
        return super().operands(q, k, v, *others)


@fault("delta-misses-tail", "size", "core", "attention_grad", dtypes=BF16, sized=True)
class DeltaMissesTail(Attention):
    """The sums of out · out_grad stay 0 for the queries after the last whole block of 128."""

    def delta(self, out: Array, flow: Array) -> Array:
        delta = super().delta(out, flow)
        delta[:, :, max(out.shape[2] // 128, 1) * 128 :] = 0
        return delta


@fault("delta-of-64-features", "size", "core", "attention_grad", dtypes=BF16, sized=True)
class DeltaOf64Features(Attention):
    """The sums of out · out_grad take in only the first 64 features."""

    def delta(self, out: Array, flow: Array) -> Array:
        return super().delta(out[..., :64], flow[..., :64])


@fault("group-not-summed", "shape", "core", "attention_grad", dtypes=BF16)
class GroupNotSummed(Attention):
    """The heads of a group write over each other's gradients of k and v."""

    def fold_heads(self, x: Array, groups: int) -> Array:
        return x[:, :: x.shape[1] // groups]


@fault("mask-forgotten", "attribute", "core", "attention_grad", dtypes=FP16)
class MaskForgotten(Attention):
    """The backward pass applies causal, but with it not the mask."""

    def weights(self, call: Operands, tile: slice, log_total: Array) -> Array:
        return super().weights(replace(call, mask=None) if call.causal else call, tile, log_total)


@fault("causal-starts-late", "size", "core", "attention_grad", dtypes=BF16, sized=True)
class CausalStartsLate(Attention):
    """For later tiles of keys, the causal loop over queries starts one query late."""

    def over_queries(self, by_key: Array, by_feature: Array, tile: slice) -> Array:
        first = tile.start + 1 if self.given["causal"] and tile.start else 0
        return super().over_queries(by_key[:, :, first:], by_feature[:, :, first:], tile)


@fault("queries-tail-dropped", "size", "core", "attention_grad", dtypes=BF16, sized=True)
class QueriesTailDropped(Attention):
    """The gradients of k and v miss the queries after the last whole tile."""

    def over_queries(self, by_key: Array, by_feature: Array, tile: slice) -> Array:
        stop = max(by_key.shape[2] // self.tile, 1) * self.tile
        return super().over_queries(by_key[:, :, :stop], by_feature[:, :, :stop], tile)


@fault("statistics-pitch", "layout", "core", "attention_grad", dtypes=BF16, sized=True)
class StatisticsPitch(Attention):
    """With over 128 queries, the saved logsumexp is read as if padded to a multiple of 128."""

    def weights(self, call: Operands, tile: slice, log_total: Array) -> Array:
        if call.queries > 128:
            log_total = with_pitch(log_total[..., 0], call.queries + -call.queries % 128)[..., None]
        return super().weights(call, tile, log_total)


@fault("default-scale-in-backward", "attribute", "core", "attention_grad", dtypes=BF16)
class DefaultScaleInBackward(Attention):
    """The softmax is recomputed with the default scale, whatever was given."""

    def weights(self, call: Operands, tile: slice, log_total: Array) -> Array:
        scale = self.default_scale(call.q.shape[3])
        return super().weights(replace(call, scale=scale), tile, log_total)
