"""p_norm and dist, over one norm of any order."""

import math
from typing import Any

import numpy as np

from ....spec.ops import OPERATORS
from ....spec.shapes import Shape
from .base import Array, Kernel, Wrt


class Orders(Kernel):
    """Reductions take magnitudes, and keep their axis."""

    def reduce(self, sizes: Array, p: float, axis: int) -> Array:
        if not sizes.shape[axis]:
            return self.empty(sizes, p, axis)
        if p == 0:
            return self.count(sizes, axis)
        if math.isinf(p):
            return self.extreme(sizes, p, axis)
        if p == 1:
            return self.sum(sizes, axis)
        if p == 2:
            return self.length(sizes, axis)
        return self.general(sizes, p, axis)

    def empty(self, sizes: Array, p: float, axis: int) -> Array:
        return sizes.sum(axis, keepdims=True)

    def count(self, sizes: Array, axis: int) -> Array:
        return self.sum((sizes != 0).astype(sizes.dtype), axis)

    def extreme(self, sizes: Array, p: float, axis: int) -> Array:
        return (np.max if p > 0 else np.min)(sizes, axis, keepdims=True)

    def general(self, sizes: Array, p: float, axis: int) -> Array:
        scale, order = self.scale(sizes, p, axis), sizes.dtype.type(p)
        total = self.sum(self.power(self.divide(sizes, scale), order), axis)
        return scale * self.power(total, self.exponent(1 / order))

    def scale(self, sizes: Array, p: float, axis: int) -> Array:
        """The magnitude that dominates the sum, or 1 where dividing by it would make a NaN."""
        scale = (np.max if p > 0 else np.min)(sizes, axis, keepdims=True)
        return np.where(np.isfinite(scale) & (scale > 0), scale, 1)

    def exponent(self, value: Array) -> Array:
        """1/p or p-1, as it is used."""
        return value

    def power(self, bases: Array, exponent: Array) -> Array:
        """The powers, which may be written over the bases."""
        # Zeros fill most large tensors, and take the slow path of a vectorised pow.
        zeros = bases == 0
        np.power(bases, exponent, out=bases, where=~zeros)
        np.copyto(bases, np.power(bases.dtype.type(0), exponent), where=zeros)
        return bases

    def slopes(self, values: Array, p: float, axis: int, out: Array) -> Array:
        """The norm's derivative by each value. `out` is the stored norm, or None."""
        if p == 0 or not values.size:
            return np.zeros_like(values)
        signs = self.sign(values)
        if p == 1:
            return signs.astype(values.dtype)
        sizes = self.magnitude(values)
        if math.isinf(p):
            slopes = self.share(sizes == self.extreme(sizes, p, axis), axis, sizes.dtype)
        else:
            if out is None:
                norm = self.reduce(sizes, p, axis)
            else:
                kept = list(sizes.shape)
                kept[axis] = 1
                norm = self.load(out).reshape(kept)
            slopes = self.steepness(sizes, norm, sizes.dtype.type(p))
            self.flatten_kinks(slopes, sizes, norm)
        slopes *= signs
        return slopes

    def share(self, tied: Array, axis: int, dtype: Any) -> Array:
        return self.divide(tied, tied.sum(axis, keepdims=True).astype(dtype))

    def steepness(self, sizes: Array, norm: Array, order: Array) -> Array:
        ratios = self.divide(sizes, norm)
        return ratios if order == 2 else self.power(ratios, self.exponent(order - 1))

    def flatten_kinks(self, slopes: Array, sizes: Array, norm: Array) -> None:
        np.copyto(slopes, 0, where=(sizes == 0) | (norm == 0))


class PNorm(Orders):
    op = OPERATORS["p_norm"]

    def forward(
        self,
        x: Array,
        porder: float = 2.0,
        axis: int = -1,
        epsilon: float = 1e-12,
        keepdim: bool = False,
        asvector: bool = False,
    ) -> Array:
        (shape,) = self.check(
            {"x": x}, porder=porder, axis=axis, epsilon=epsilon, keepdim=keepdim, asvector=asvector
        )
        values, axis = self.lines(self.load(x), axis, asvector)
        norm = self.reduce(self.magnitude(values), self.attribute(porder), axis)
        return self.store(norm, x.dtype, shape)

    def gradient(
        self,
        x: Array,
        out_grad: Array,
        porder: float = 2.0,
        axis: int = -1,
        keepdim: bool = False,
        asvector: bool = False,
    ) -> Array:
        return self.gradient_from_outputs(x, None, out_grad, porder, axis, keepdim, asvector)

    def gradient_from_outputs(
        self,
        x: Array,
        out: Array,
        out_grad: Array,
        porder: float = 2.0,
        axis: int = -1,
        keepdim: bool = False,
        asvector: bool = False,
    ) -> Array:
        tensors = {"x": x, "out_grad": out_grad}
        self.check(tensors, porder=porder, axis=axis, keepdim=keepdim, asvector=asvector)
        values, axis = self.lines(self.load(x), axis, asvector)
        slopes = self.slopes(values, self.attribute(porder), axis, out)
        slopes *= self.spread(self.load_grad(out_grad), values.shape, axis)
        return self.store(slopes, x.dtype, x.shape)

    def shape(self, x: Shape, axis: int = -1, keepdim: bool = False, asvector: bool = False) -> Any:
        return self.rule({"x": x}, axis=axis, keepdim=keepdim, asvector=asvector)

    def lines(self, values: Array, axis: int, asvector: bool) -> tuple[Array, int]:
        """The values, and the one axis of them to reduce."""
        return (values.reshape(-1), 0) if asvector else (values, axis % values.ndim)

    def spread(self, grads: Array, shape: tuple[int, ...], axis: int) -> Array:
        """out_grad, ready to broadcast along the reduced axis."""
        return grads.reshape((*shape[:axis], 1, *shape[axis + 1 :]))


class Dist(Orders):
    op = OPERATORS["dist"]

    def forward(self, x: Array, y: Array, p: float = 2.0) -> Array:
        self.check({"x": x, "y": y}, p=p)
        sizes = self.magnitude(self.difference(x, y).reshape(-1))
        return self.store(self.reduce(sizes, self.attribute(p), 0), x.dtype, ())

    def gradient(
        self, x: Array, y: Array, out_grad: Array, p: float = 2.0, wrt: Wrt = None
    ) -> tuple[Array, Array]:
        return self.gradient_from_outputs(x, y, None, out_grad, p, wrt)

    def gradient_from_outputs(
        self, x: Array, y: Array, out: Array, out_grad: Array, p: float = 2.0, wrt: Wrt = None
    ) -> tuple[Array, Array]:
        self.check({"x": x, "y": y, "out_grad": out_grad}, p=p)
        values = self.difference(x, y)
        slopes = self.slopes(values.reshape(-1), self.attribute(p), 0, out).reshape(values.shape)
        slopes *= self.load_grad(out_grad).reshape(1)
        dx = dy = None
        if self.wants("x", wrt):
            dx = self.store(self.unbroadcast(slopes, x.shape), x.dtype, x.shape)
        if self.wants("y", wrt):
            np.negative(slopes, out=slopes)
            dy = self.store(self.unbroadcast(slopes, y.shape), y.dtype, y.shape)
        return dx, dy

    def shape(self, x: Shape, y: Shape) -> Any:
        return self.rule({"x": x, "y": y})

    def difference(self, x: Array, y: Array) -> Array:
        return self.load(x) - self.load(y)

    def unbroadcast(self, grads: Array, shape: tuple[int, ...]) -> Array:
        """Sum over each axis along which an operand of this shape was repeated."""
        for axis, size in enumerate((1,) * (grads.ndim - len(shape)) + shape):
            if size != grads.shape[axis]:
                grads = self.sum(grads, axis)
        return grads
