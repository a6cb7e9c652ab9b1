"""l1_norm and norm."""

from typing import Any

from ....spec.ops import OPERATORS
from ....spec.shapes import Shape
from .base import Array, Kernel


class L1Norm(Kernel):
    op = OPERATORS["l1_norm"]

    def forward(self, x: Array) -> Array:
        self.check({"x": x})
        return self.store(self.sum(self.magnitude(self.load(x).reshape(-1)), 0), x.dtype, ())

    def gradient(self, x: Array, out_grad: Array) -> Array:
        self.check({"x": x, "out_grad": out_grad})
        slopes = self.sign(self.load(x))
        return self.store(slopes * self.load_grad(out_grad).reshape(1), x.dtype, x.shape)

    def shape(self, x: Shape) -> Any:
        return self.rule({"x": x})

    def in_place(self, x: Array) -> Array:
        total = self.forward(x)
        if not x.size:
            return total
        first = self.first(x)
        first[...] = total
        return first

    def first(self, x: Array) -> Array:
        """A 0-d view of the first element."""
        return x[(0,) * x.ndim + (...,)]


class Norm(Kernel):
    op = OPERATORS["norm"]

    def forward(
        self, x: Array, axis: int = -1, epsilon: float = 1e-10, is_test: bool = False
    ) -> tuple[Array, Array]:
        _, kept = self.check({"x": x}, axis=axis, epsilon=epsilon, is_test=is_test)
        values = self.load(x)
        length = self.length(values, axis, self.attribute(epsilon))
        out = self.store(self.divide(values, length), x.dtype, x.shape)
        return out, None if is_test else self.store(length, x.dtype, kept)

    def gradient(self, x: Array, out_grad: Array, axis: int = -1, epsilon: float = 1e-10) -> Array:
        return self.gradient_from_outputs(x, None, out_grad, axis, epsilon)

    def gradient_from_outputs(
        self, x: Array, norm: Array, out_grad: Array, axis: int = -1, epsilon: float = 1e-10
    ) -> Array:
        self.check({"x": x, "out_grad": out_grad}, axis=axis, epsilon=epsilon)
        values = self.load(x)
        if norm is None:
            length = self.length(values, axis, self.attribute(epsilon))
        else:
            length = self.load(norm)
        return self.store(
            self.project(values, self.load_grad(out_grad), length, axis), x.dtype, x.shape
        )

    def shape(self, x: Shape, axis: int = -1, is_test: bool = False) -> Any:
        return self.rule({"x": x}, axis=axis, is_test=is_test)

    def project(self, values: Array, grads: Array, length: Array, axis: int) -> Array:
        """The part of `grads` across `values`, over the length."""
        values *= self.divide(self.sum(values * grads, axis), length * length)
        grads -= values
        return self.divide(grads, length)
