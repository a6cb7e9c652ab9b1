"""attention, as flash attention computes it: an online softmax over tiles of keys."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .....spec.ops import OPERATORS
from ..base import Array
from .softmax import Exponentials

# Each query's running maximum, its sum of exponentials, and its weighted sum of values.
State = tuple[Array, Array, Array]


@dataclass(frozen=True)
class Operands:
    """A call's loaded arguments, with one head of keys and values for each head of queries."""

    q: Array
    k: Array
    v: Array
    mask: Array
    causal: bool
    scale: float
    window: int | None
    softcap: float

    @property
    def queries(self) -> int:
        return int(self.q.shape[2])

    @property
    def keys(self) -> int:
        return int(self.k.shape[2])


class Attention(Exponentials):
    op = OPERATORS["attention"]
    tile = 64

    def forward(
        self,
        q: Array,
        k: Array,
        v: Array,
        mask: Array = None,
        causal: bool = False,
        scale: float | None = None,
        window: int | None = None,
        softcap: float = 0.0,
    ) -> Array:
        call = self.operands(q, k, v, mask, causal, scale, window, softcap)
        return self.store(self.attend(call)[0], q.dtype)

    def gradient(
        self,
        q: Array,
        k: Array,
        v: Array,
        out_grad: Array,
        mask: Array = None,
        causal: bool = False,
        scale: float | None = None,
        window: int | None = None,
        softcap: float = 0.0,
    ) -> tuple[Array, ...]:
        call = self.operands(q, k, v, mask, causal, scale, window, softcap)
        flow = self.load(out_grad)
        out, log_total = self.attend(call)
        delta = self.delta(self.rounded(out), flow)
        d_q, d_k, d_v = (np.zeros_like(each) for each in (call.q, call.k, call.v))
        for tile in self.tiles(call.keys):
            weights = self.weights(call, tile, log_total)
            d_weights = self.dot(flow, call.v[:, :, tile].swapaxes(2, 3))
            d_scores = self.operand(weights * (d_weights - delta) * self.cap_slope(call, tile))
            d_v[:, :, tile] = self.over_queries(self.operand(weights), flow, tile)
            d_k[:, :, tile] = self.over_queries(d_scores, call.q, tile) * call.scale
            d_q = self.accumulate(d_q, self.dot(d_scores, call.k[:, :, tile]) * call.scale)
        d_k, d_v = (self.fold_heads(each, k.shape[1]) for each in (d_k, d_v))
        return tuple(self.store(each, q.dtype) for each in (d_q, d_k, d_v))

    def operands(self, q: Array, k: Array, v: Array, *others: Any) -> Operands:
        mask, causal, scale, window, softcap = others
        k, v = (self.spread_heads(self.load(each), q.shape[1]) for each in (k, v))
        scale = self.default_scale(q.shape[3]) if scale is None else scale
        return Operands(self.load(q), k, v, mask, causal, scale, window, softcap)

    def default_scale(self, width: int) -> float:
        return float(width**-0.5)

    def spread_heads(self, x: Array, heads: int) -> Array:
        return np.repeat(x, heads // x.shape[1], 1)

    def fold_heads(self, x: Array, groups: int) -> Array:
        return x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:]).sum(2)

    def attend(self, call: Operands) -> tuple[Array, Array]:
        """The result, and the logarithm of each query's sum of exponentials."""
        top, total, weighted = self.state(call)
        total = np.where(total == 0, 1, total)
        return weighted / total, self.shift(top) + np.log(total)

    def state(self, call: Operands) -> State:
        return self.sweep(call, self.tiles(call.keys))

    def sweep(self, call: Operands, tiles: list[slice]) -> State:
        total, weighted = np.zeros_like(call.q[..., :1]), np.zeros_like(call.q)
        top = total + self.lowest
        for tile in tiles:
            scores = self.scores(call, tile)
            old, top = top, np.maximum(top, scores.max(-1, keepdims=True))
            powers, factor = self.exp(scores - self.shift(top)), self.rescale(old, top)
            total = self.next_total(total, factor, powers.sum(-1, keepdims=True))
            part = self.dot(self.operand(powers), self.values(call, tile))
            weighted = self.next_weighted(weighted, factor, part)
        return top, total, weighted

    def split(self, call: Operands, ways: int) -> list[State]:
        """The states of programs that each take a run of the tiles, as in flash decoding."""
        tiles = self.tiles(call.keys)
        each = -(-len(tiles) // ways)
        return [self.sweep(call, tiles[at : at + each]) for at in range(0, len(tiles), each)]

    def joined(self, states: list[State]) -> State:
        tops, totals, weighted = map(np.stack, zip(*states, strict=True))
        factors = self.rescale(tops, tops.max(0))
        return tops.max(0), (totals * factors).sum(0), (weighted * factors).sum(0)

    def scores(self, call: Operands, tile: slice) -> Array:
        return np.where(self.visible(call, tile), self.products(call, tile), -np.inf)

    def products(self, call: Operands, tile: slice) -> Array:
        products = self.dot(call.q, call.k[:, :, tile].swapaxes(2, 3)) * call.scale
        return call.softcap * np.tanh(products / call.softcap) if call.softcap else products

    def cap_slope(self, call: Operands, tile: slice) -> Array:
        return 1 - (self.products(call, tile) / call.softcap) ** 2 if call.softcap else 1

    def visible(self, call: Operands, tile: slice) -> Array:
        seen = True if call.mask is None else call.mask[..., tile]
        query, key = np.ogrid[: call.queries, tile]
        if call.window:
            seen = seen & self.is_near(key, query, call.window)
        return seen & self.precedes(key, query) if call.causal else seen

    def is_near(self, key: Array, query: Array, window: int) -> Array:
        return abs(query - key) < window

    def precedes(self, key: Array, query: Array) -> Array:
        return key <= query

    def values(self, call: Operands, tile: slice) -> Array:
        return call.v[:, :, tile]

    def operand(self, values: Array) -> Array:
        """A matrix unit takes its operands in the data's dtype."""
        return self.rounded(values)

    def next_total(self, total: Array, factor: Array, part: Array) -> Array:
        return total * factor + part

    def next_weighted(self, weighted: Array, factor: Array, part: Array) -> Array:
        return self.accumulate(weighted * factor, part)

    def delta(self, out: Array, flow: Array) -> Array:
        return (out * flow).sum(-1, keepdims=True)

    def weights(self, call: Operands, tile: slice, log_total: Array) -> Array:
        """The softmax, recomputed in the backward pass."""
        return self.exp(self.scores(call, tile) - log_total)

    def over_queries(self, by_key: Array, by_feature: Array, tile: slice) -> Array:
        """A tile of the keys' gradient or the values', summed over the queries."""
        return self.dot(by_key.swapaxes(2, 3), by_feature)
