"""hardtanh and huber_loss."""

from typing import Any

import numpy as np

from ....spec.ops import OPERATORS
from ....spec.shapes import Shape
from .base import Array, Equal, Kernel, Wrt


class Hardtanh(Kernel):
    op = OPERATORS["hardtanh"]

    def forward(self, x: Array, t_min: float = -1.0, t_max: float = 1.0) -> Array:
        self.check({"x": x}, t_min=t_min, t_max=t_max)
        values = self.clip(self.load(x), self.attribute(t_min), self.attribute(t_max))
        return self.store(values, x.dtype, x.shape)

    def gradient(self, x: Array, out_grad: Array, t_min: float = -1.0, t_max: float = 1.0) -> Array:
        self.check({"x": x, "out_grad": out_grad}, t_min=t_min, t_max=t_max)
        slopes = self.slopes(self.load(x), self.attribute(t_min), self.attribute(t_max))
        grads = self.load_grad(out_grad).reshape(slopes.shape)
        grads *= slopes
        return self.store(grads, x.dtype, x.shape)

    def shape(self, x: Shape) -> Any:
        return self.rule({"x": x})

    def in_place(self, x: Array, t_min: float = -1.0, t_max: float = 1.0) -> Array:
        self.write(x, self.forward(x, t_min, t_max))
        return x

    def clip(self, values: Array, low: float, high: float) -> Array:
        np.copyto(values, low, where=values < low)
        np.copyto(values, high, where=values > high)
        return values

    def slopes(self, values: Array, low: float, high: float) -> Array:
        return (low < values) & (values < high)

    def write(self, x: Array, out: Array) -> None:
        x[...] = out


class HuberLoss(Kernel):
    op = OPERATORS["huber_loss"]

    def forward(self, input: Array, label: Array, delta: float = 1.0) -> tuple[Array, Array]:
        self.check({"input": input, "label": label}, delta=delta)
        values = self.residual(input, label)
        residual = self.store(values, input.dtype, input.shape)
        losses = self.loss(self.magnitude(values), self.attribute(delta))
        return self.store(losses, input.dtype, input.shape), residual

    def gradient(
        self, input: Array, label: Array, out_grad: Array, delta: float = 1.0, wrt: Wrt = None
    ) -> tuple[Array, Array]:
        return self.gradient_from_outputs(input, label, None, out_grad, delta, wrt)

    def gradient_from_outputs(
        self,
        input: Array,
        label: Array,
        residual: Array,
        out_grad: Array,
        delta: float = 1.0,
        wrt: Wrt = None,
    ) -> tuple[Array, Array]:
        self.check({"input": input, "label": label, "out_grad": out_grad}, delta=delta)
        values = self.residual(input, label) if residual is None else self.load(residual)
        grads = self.slopes(values, self.attribute(delta))
        grads *= self.load_grad(out_grad).reshape(grads.shape)
        d_input = d_label = None
        if self.wants("label", wrt):
            d_label = self.store(grads, label.dtype, label.shape)
        if self.wants("input", wrt):
            d_input = self.store(np.negative(grads, out=grads), input.dtype, input.shape)
        return d_input, d_label

    def shape(self, input: Shape, label: Shape, equal: Equal = None) -> Any:
        return self.rule({"input": input, "label": label}, equal)

    def residual(self, input: Array, label: Array) -> Array:
        values = self.load(label)
        values -= self.load(input)
        return values

    def loss(self, sizes: Array, delta: float) -> Array:
        losses = sizes - delta / 2
        losses *= delta
        np.copyto(losses, 0.5 * sizes * sizes, where=sizes <= delta)
        return losses

    def slopes(self, residuals: Array, delta: float) -> Array:
        return np.clip(residuals, -delta, delta, out=residuals)
