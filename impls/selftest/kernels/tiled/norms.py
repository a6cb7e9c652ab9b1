"""rms_norm and layer_norm. A row is summed in tiles, and a weight's gradient in blocks of rows."""

import math

import numpy as np

from .....spec.ops import OPERATORS
from ..base import Array
from .base import Tiled


class Normalisation(Tiled):
    def rows(self, x: Array) -> Array:
        return self.load(x).reshape(math.prod(x.shape[:-1]), x.shape[-1])

    def mean(self, terms: Array) -> Array:
        return self.row_sum(terms) / terms.shape[1]

    def centred(self, rows: Array) -> Array:
        return rows

    def variance(self, rows: Array, centred: Array) -> Array:
        return self.mean(centred * centred)

    def inverse_root(self, variance: Array, eps: float) -> Array:
        return 1 / np.sqrt(variance + eps)

    def normalised(self, x: Array, eps: float) -> tuple[Array, Array]:
        """The rows at unit scale, and the factor that brought each there."""
        rows = self.rows(x)
        centred = self.centred(rows)
        factor = self.inverse_root(self.variance(rows, centred), eps)
        return centred * factor, factor

    def weighted(self, rows: Array, weight: Array) -> Array:
        return rows * self.load(weight)

    def projection(self, unit: Array, flow: Array, weight: Array) -> Array:
        """The part of the gradient that the normalisation takes away."""
        return unit * self.mean(unit * self.weighted(flow, weight))

    def backward(self, x: Array, weight: Array, flow: Array, eps: float) -> tuple[Array, Array]:
        unit, factor = self.normalised(x, eps)
        d_x = (self.weighted(flow, weight) - self.projection(unit, flow, weight)) * factor
        d_weight = self.column_sum(unit * flow)
        return self.store(d_x.reshape(x.shape), x.dtype), self.store(d_weight, weight.dtype)


class RmsNorm(Normalisation):
    op = OPERATORS["rms_norm"]

    def forward(self, x: Array, weight: Array, eps: float = 1e-6) -> Array:
        out = self.weighted(self.normalised(x, eps)[0], weight)
        return self.store(out.reshape(x.shape), x.dtype)

    def gradient(
        self, x: Array, weight: Array, out_grad: Array, eps: float = 1e-6
    ) -> tuple[Array, Array]:
        return self.backward(x, weight, self.rows(out_grad), eps)


class LayerNorm(Normalisation):
    op = OPERATORS["layer_norm"]

    def forward(self, x: Array, weight: Array, bias: Array = None, eps: float = 1e-5) -> Array:
        out = self.weighted(self.normalised(x, eps)[0], weight)
        out = out if bias is None else self.biased(out, bias)
        return self.store(out.reshape(x.shape), x.dtype)

    def gradient(
        self, x: Array, weight: Array, out_grad: Array, bias: Array = None, eps: float = 1e-5
    ) -> tuple[Array, Array, Array]:
        flow = self.rows(out_grad)
        d_bias = None if bias is None else self.store(self.bias_gradient(flow), bias.dtype)
        return *self.backward(x, weight, flow, eps), d_bias

    def centred(self, rows: Array) -> Array:
        return rows - self.mean(rows)

    def biased(self, rows: Array, bias: Array) -> Array:
        return rows + self.load(bias)

    def projection(self, unit: Array, flow: Array, weight: Array) -> Array:
        return super().projection(unit, flow, weight) + self.mean(self.weighted(flow, weight))

    def bias_gradient(self, flow: Array) -> Array:
        return self.column_sum(flow)
