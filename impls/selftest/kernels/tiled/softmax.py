"""softmax and cross_entropy, which keep a running maximum over the tiles of a row."""

import math

import numpy as np

from .....spec.ops import OPERATORS
from ..base import Array
from .base import Tiled


class Exponentials(Tiled):
    """`lowest` starts the running maximum, and `padding` fills the last tile."""

    lowest = padding = -math.inf

    def shift(self, top: Array) -> Array:
        """What to subtract from a row, all of which may be masked so far."""
        return np.where(top == -np.inf, 0, top)

    def rescale(self, old: Array, new: Array) -> Array:
        """The factor that brings a sum from an old maximum to a new one."""
        return self.exp(old - self.shift(new))

    def padded(self, rows: Array) -> Array:
        """Rows as [row, tile, lane]. A short row is padded to a power of two, as in Triton."""
        width = min(self.tile, 1 << (rows.shape[1] - 1).bit_length())
        count = max(-(-rows.shape[1] // width), 1)
        tiles = np.full((len(rows), count * width), self.padding, rows.dtype)
        tiles[:, : rows.shape[1]] = rows
        return tiles.reshape(len(rows), count, width)

    def tops(self, tiles: Array) -> Array:
        """The running maximum after each tile."""
        return np.maximum.accumulate(tiles.max(2, initial=self.lowest), 1)

    def statistics(self, rows: Array) -> tuple[Array, Array]:
        """Each row's shift, and its sum of shifted exponentials, as columns."""
        tiles = self.padded(rows)
        tops = self.tops(tiles)
        partials = self.exp(tiles - self.shift(tops)[..., None]).sum(2)
        top = tops.max(1, keepdims=True)
        return self.shift(top), self.merge(partials * self.rescale(tops, top))

    def probabilities(self, rows: Array) -> Array:
        top, total = self.statistics(rows)
        return self.exp(rows - top) / total


class Softmax(Exponentials):
    op = OPERATORS["softmax"]

    def forward(self, x: Array, axis: int = -1) -> Array:
        return self.put_back(self.probabilities(self.rows(x, axis)), x, axis)

    def gradient(self, x: Array, out_grad: Array, axis: int = -1) -> Array:
        out = self.rounded(self.probabilities(self.rows(x, axis)))
        flow = self.rows(out_grad, axis)
        return self.put_back(out * (flow - self.expected(out, flow)), x, axis)

    def expected(self, out: Array, flow: Array) -> Array:
        return self.row_sum(out * flow)

    def rows(self, x: Array, axis: int) -> Array:
        moved = self.load(np.moveaxis(np.atleast_1d(x), axis, -1))
        return moved.reshape(math.prod(moved.shape[:-1]), moved.shape[-1])

    def put_back(self, rows: Array, x: Array, axis: int) -> Array:
        shape = np.moveaxis(np.atleast_1d(x), axis, -1).shape
        return self.store(np.moveaxis(rows.reshape(shape), -1, axis).reshape(x.shape), x.dtype)


class CrossEntropy(Exponentials):
    op = OPERATORS["cross_entropy"]

    def forward(
        self,
        logits: Array,
        target: Array,
        ignore_index: int = -100,
        label_smoothing: float = 0.0,
        reduction: str = "mean",
    ) -> Array:
        rows, counted = self.load(logits), self.counted(target, ignore_index)
        top, total = self.statistics(rows)
        losses = np.log(total) - self.picked(rows - top, np.where(counted, target, 0))
        if label_smoothing:
            uniform = np.log(total) - self.row_mean(rows - top)
            losses = (1 - label_smoothing) * losses + label_smoothing * uniform
        losses = np.where(counted, losses[:, 0], 0)
        return self.store(self.reduced(losses, counted, reduction), logits.dtype)

    def gradient(
        self,
        logits: Array,
        target: Array,
        out_grad: Array,
        ignore_index: int = -100,
        label_smoothing: float = 0.0,
        reduction: str = "mean",
    ) -> Array:
        rows, counted = self.load(logits), self.counted(target, ignore_index)
        excess = self.probabilities(rows) - self.wanted(rows, target, label_smoothing)
        flow = self.flow(self.load(out_grad).reshape(-1), counted, reduction)
        return self.store(excess * flow[:, None], logits.dtype)

    def counted(self, target: Array, ignore_index: int) -> Array:
        return target != ignore_index

    def count(self, counted: Array) -> int:
        return int(counted.sum())

    def picked(self, rows: Array, target: Array) -> Array:
        return np.take_along_axis(rows, target[:, None], 1)

    def row_mean(self, rows: Array) -> Array:
        return self.row_sum(rows) / rows.shape[1]

    def reduced(self, losses: Array, counted: Array, reduction: str) -> Array:
        if reduction == "none":
            return losses
        return self.column_sum(losses) / (self.count(counted) if reduction == "mean" else 1)

    def one_hot(self, classes: Array, target: Array) -> Array:
        return classes == target

    def wanted(self, rows: Array, target: Array, smoothing: float) -> Array:
        """The target distribution."""
        hot = self.one_hot(np.arange(rows.shape[1]), target[:, None]).astype(rows.dtype)
        return hot * (1 - smoothing) + smoothing / rows.shape[1]

    def flow(self, out_grad: Array, counted: Array, reduction: str) -> Array:
        """The gradient of each row's loss."""
        return np.where(counted, out_grad / (self.count(counted) if reduction == "mean" else 1), 0)
