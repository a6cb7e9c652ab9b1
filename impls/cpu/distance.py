"""dist. Neither x - y nor a broadcast operand is ever held in memory."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ...spec.ops.dist import DIST
from ...spec.validation import check_out_grad
from .buffers import Array, allocator
from .calls import Layout, Shape, check, memoised, tensor, wanted
from .elementwise import zeros
from .native import p_norms
from .native.records import OPPOSITE, RESULT, TOTAL, X, Y
from .orders import Order
from .tiling import dense, memory_order, planned

_Gradients = tuple[Array | None, Array | None]


def dist(x: ArrayLike, y: ArrayLike, p: float = 2.0) -> Array:
    """The p-norm of x - y over all elements, with broadcasting, as a 0-d array."""
    x, layout = tensor(x)
    y, y_layout = tensor(y)
    run, new = _plan_dist(layout, y_layout, p)
    run(x, y, None, None, None, None, None, out := new())
    return out


def dist_grad(
    x: ArrayLike,
    y: ArrayLike,
    out_grad: ArrayLike,
    p: float = 2.0,
    *,
    wrt: Iterable[str] | None = None,
    out: ArrayLike | None = None,
) -> _Gradients:
    """The gradients of x and y. The forward pass's `out` saves a sweep, if it is precise enough."""
    x, layout = tensor(x)
    y, y_layout = tensor(y)
    out_grad, grad_layout = tensor(out_grad, x)
    out, known = tensor(out)
    asked = (True, True) if wrt is None else wanted(DIST, wrt)
    return _plan_dist_grad(layout, y_layout, grad_layout, known, p, asked)(x, y, out_grad, out)


@dataclass(frozen=True)
class _Pair:
    """Two operands in the space that they broadcast to."""

    x: Layout
    y: Layout
    p: float

    @cached_property
    def shape(self) -> Shape:
        shapes = zip(self.padded(self.x), self.padded(self.y), strict=True)
        return tuple(right if left == 1 else left for left, right in shapes)

    @cached_property
    def order(self) -> Order:
        return Order.of(self.p, self.x.dtype, math.prod(self.shape), paired=True)

    @cached_property
    def axes(self) -> list[int]:
        """The memory order of the larger operand."""
        lead = max(self.x, self.y, key=lambda operand: math.prod(operand.shape))
        return memory_order(Layout(self.shape, self.spread(lead, lead.strides), lead.dtype))

    def padded(self, operand: Layout) -> Shape:
        rank = max(len(self.x.shape), len(self.y.shape))
        return (1,) * (rank - len(operand.shape)) + operand.shape

    def summed(self, operand: Layout) -> list[int]:
        """The axes along which an operand is broadcast."""
        return [axis for axis, size in enumerate(self.padded(operand)) if size != self.shape[axis]]

    def spread(self, operand: Layout, strides: Shape) -> Shape:
        """The strides of something shaped like an operand, along every axis."""
        strides = (0,) * (len(self.shape) - len(strides)) + strides
        sizes = self.padded(operand)
        return tuple(0 if size == 1 else step for size, step in zip(sizes, strides, strict=True))

    def fresh(self, operand: Layout) -> Shape:
        """The strides of an operand's gradient."""
        strides = dense(self.padded(operand), self.axes, operand.dtype.itemsize)
        return strides[len(strides) - len(operand.shape) :]

    def plan(
        self,
        program: Callable[[int], int],
        reduced: list[int],
        gradients: dict[int, Layout],
        sign: float = 1.0,
    ) -> Callable[..., object]:
        strides = {slot: self.spread(like, self.fresh(like)) for slot, like in gradients.items()}
        strides[X], strides[Y] = (self.spread(one, one.strides) for one in (self.x, self.y))
        fields = self.order.fields(gradient=program is not p_norms.forward)
        layout = (self.x.dtype, self.shape, self.axes, reduced, strides)
        return planned(program, *layout, self.order.cost + len(gradients), sign=sign, **fields)


@memoised
def _plan_dist(x: Layout, y: Layout, p: float) -> tuple[Callable[..., object], Callable[[], Array]]:
    check(DIST, {"x": x, "y": y}, {"p": p})
    pair = _Pair(x, y, p)
    return pair.plan(p_norms.forward, pair.axes, {}), allocator((), x.dtype)


@memoised
def _plan_dist_grad(
    x: Layout, y: Layout, out_grad: Layout, out: Layout | None, p: float, asked: tuple[bool, bool]
) -> Callable[..., _Gradients]:
    check(DIST, {"x": x, "y": y, "out_grad": out_grad, "out": out}, {"p": p})
    check_out_grad(DIST, out_grad.shape, ())
    pair = _Pair(x, y, p)
    constant = not (pair.order.p and math.prod(pair.shape))
    new_x, new_y = (
        (
            zeros(one.shape, one.dtype)
            if constant
            else allocator(one.shape, one.dtype, pair.fresh(one))
        )
        if is_asked
        else lambda: None
        for one, is_asked in zip((x, y), asked, strict=True)
    )
    if constant:
        return lambda *_: (new_x(), new_y())

    reuses = pair.order.trusts_out
    operands = {
        slot: one for slot, one, on in zip((RESULT, OPPOSITE), (x, y), asked, strict=True) if on
    }
    full = {slot: one for slot, one in operands.items() if not pair.summed(one)}
    if len(full) == len(operands):
        run = pair.plan(p_norms.backward, pair.axes, full)

        def elementwise(x: Array, y: Array, out_grad: Array, out: Array | None) -> _Gradients:
            x_grad, y_grad = new_x(), new_y()
            run(x, y, None, x_grad, y_grad, out_grad, out if reuses else None)
            return x_grad, y_grad

        return elementwise

    prepare = pair.plan(p_norms.backward, pair.axes, {})
    sum_x, sum_y = (
        pair.plan(p_norms.spread, pair.summed(one), full | {TOTAL: one}, sign)
        if slot in operands and slot not in full
        else None
        for slot, one, sign in ((RESULT, x, 1.0), (OPPOSITE, y, -1.0))
    )

    def summing(x: Array, y: Array, out_grad: Array, out: Array | None) -> _Gradients:
        x_grad, y_grad, constants = new_x(), new_y(), np.empty(5)
        prepare(x, y, None, None, None, out_grad, out if reuses else None, None, constants)
        if sum_x:
            sum_x(x, y, None, None, None if sum_y else y_grad, None, None, x_grad, constants)
        if sum_y:
            sum_y(x, y, None, None if sum_x else x_grad, None, None, None, y_grad, constants)
        return x_grad, y_grad

    return summing
