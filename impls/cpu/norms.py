"""l1_norm, p_norm and norm."""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from ...spec.ops.l1_norm import L1_NORM
from ...spec.ops.norm import NORM
from ...spec.ops.p_norm import P_NORM
from ...spec.validation import check_out_grad
from .buffers import Array, allocator
from .calls import Layout, Shape, check, memoised, tensor, writable
from .elementwise import zeros
from .native import loops, p_norms, terms, unit_vectors
from .native.compiling import address
from .native.records import OTHER, OUT, OUT_GRAD, RESULT, TOTAL, X
from .orders import Order, loop
from .tiling import dense, memory_order, planned

_Planned = tuple[Callable[..., object], Callable[[], Array]]


def l1_norm(x: ArrayLike) -> Array:
    """The sum of the magnitudes of all elements, as a 0-d array."""
    x, layout = tensor(x)
    run, new = _plan_l1_norm(layout)
    run(x, None, None, None, None, None, None, out := new())
    return out


def l1_norm_(x: Array) -> Array:
    """Store the sum in x's first element, and return a 0-d view of that. An empty x has none."""
    out = l1_norm(x)
    writable(x, "l1_norm_")
    if not x.size:
        return out
    first = x[(0,) * x.ndim + (...,)]
    first[...] = out
    return first


def l1_norm_grad(x: ArrayLike, out_grad: ArrayLike) -> Array:
    """out_grad · sign(x)."""
    x, layout = tensor(x)
    out_grad, grad_layout = tensor(out_grad, x)
    run, new = _plan_l1_norm_grad(layout, grad_layout)
    run(x, None, None, x_grad := new(), None, out_grad)
    return x_grad


def p_norm(
    x: ArrayLike,
    porder: float = 2.0,
    axis: int = -1,
    epsilon: float = 1e-12,
    keepdim: bool = False,
    asvector: bool = False,
) -> Array:
    """The norm along one axis or, with asvector, of all elements. epsilon changes nothing."""
    x, layout = tensor(x)
    run, new = _plan_p_norm(layout, porder, axis, epsilon, keepdim, asvector)
    run(x, None, None, None, None, None, None, out := new())
    return out


def p_norm_grad(
    x: ArrayLike,
    out_grad: ArrayLike,
    porder: float = 2.0,
    axis: int = -1,
    epsilon: float = 1e-12,
    keepdim: bool = False,
    asvector: bool = False,
    *,
    out: ArrayLike | None = None,
) -> Array:
    """The gradient of x. The forward pass's `out` saves a sweep wherever it is precise enough."""
    x, layout = tensor(x)
    out_grad, grad_layout = tensor(out_grad, x)
    out, known = tensor(out)
    (run, new), reuses = _plan_p_norm_grad(
        layout, grad_layout, known, porder, axis, epsilon, keepdim, asvector
    )
    run(x, None, None, x_grad := new(), None, out_grad, out if reuses else None)
    return x_grad


def norm(
    x: ArrayLike, axis: int = -1, epsilon: float = 1e-10, is_test: bool = False
) -> tuple[Array, Array | None]:
    """x over its length along an axis, and that length, which is None with is_test."""
    x, layout = tensor(x)
    (run, new), new_length = _plan_norm(layout, axis, epsilon, is_test)
    length = None if is_test else new_length()
    run(x, None, None, out := new(), None, None, None, length)
    return out, length


def norm_grad(
    x: ArrayLike,
    out_grad: ArrayLike,
    axis: int = -1,
    epsilon: float = 1e-10,
    is_test: bool = False,
) -> Array:
    """The gradient of x, through the first output."""
    x, layout = tensor(x)
    out_grad, grad_layout = tensor(out_grad, x)
    run, new = _plan_norm_grad(layout, grad_layout, axis, epsilon, is_test)
    run(x, None, out_grad, x_grad := new())
    return x_grad


def _reduced_axes(x: Layout, axis: int | None) -> list[int]:
    rank = len(x.shape)
    return list(range(rank)) if axis is None or not rank else [int(axis) % rank]


def _spread(strides: Shape, x: Layout, reduced: list[int]) -> Shape:
    """The strides of a tensor with an element for each slice, along each of x's axes."""
    rank = len(x.shape)
    if len(strides) == rank:
        return tuple(0 if axis in reduced else strides[axis] for axis in range(rank))
    kept = iter(strides)
    return tuple(0 if axis in reduced else next(kept) for axis in range(rank))


def _totals(x: Layout, reduced: list[int], shape: Shape) -> tuple[Shape, Callable[[], Array]]:
    """A result with an element for each slice, in x's order: its spread strides and allocator."""
    kept = tuple(1 if axis in reduced else size for axis, size in enumerate(x.shape))
    strides = dense(kept, memory_order(x), x.dtype.itemsize)
    if len(shape) < len(kept):
        strides = tuple(step for axis, step in enumerate(strides) if axis not in reduced)
    return _spread(strides, x, reduced), allocator(shape, x.dtype, strides)


def _order(x: Layout, p: float, axis: int | None) -> Order:
    length = math.prod(x.shape[at] for at in _reduced_axes(x, axis))
    return Order.of(p, x.dtype, math.prod(x.shape) and length)


def _forward(x: Layout, p: float, axis: int | None, shape: Shape) -> _Planned:
    reduced, order = _reduced_axes(x, axis), _order(x, p, axis)
    totals, new = _totals(x, reduced, shape)
    strides = {X: x.strides, TOTAL: totals}
    layout = (x.dtype, x.shape, memory_order(x), reduced, strides)
    return planned(p_norms.forward, *layout, order.cost, **order.fields(False)), new


def _backward(
    x: Layout, out_grad: Layout, out: Layout | None, p: float, axis: int | None
) -> tuple[_Planned, bool]:
    reduced, order = _reduced_axes(x, axis), _order(x, p, axis)
    if not order.p:
        return (lambda *_: None, zeros(x.shape, x.dtype)), False
    fresh = dense(x.shape, memory_order(x), x.dtype.itemsize)
    strides = {X: x.strides, RESULT: fresh, OUT_GRAD: _spread(out_grad.strides, x, reduced)}
    if out and order.trusts_out:
        strides[OUT] = _spread(out.strides, x, reduced)
    layout = (x.dtype, x.shape, memory_order(x), reduced, strides)
    run = planned(p_norms.backward, *layout, order.cost + 1, **order.fields(True))
    return (run, allocator(x.shape, x.dtype, fresh)), OUT in strides


@memoised
def _plan_l1_norm(x: Layout) -> _Planned:
    check(L1_NORM, {"x": x}, {})
    return _forward(x, 1.0, None, ())


@memoised
def _plan_l1_norm_grad(x: Layout, out_grad: Layout) -> _Planned:
    check(L1_NORM, {"x": x, "out_grad": out_grad}, {})
    check_out_grad(L1_NORM, out_grad.shape, ())
    return _backward(x, out_grad, None, 1.0, None)[0]


@memoised
def _plan_p_norm(x: Layout, *values: Any) -> _Planned:
    attributes = dict(zip(P_NORM.defaults, values, strict=True))
    (shape,) = check(P_NORM, {"x": x}, attributes)
    axis = None if attributes["asvector"] else attributes["axis"]
    return _forward(x, attributes["porder"], axis, shape)


@memoised
def _plan_p_norm_grad(
    x: Layout, out_grad: Layout, out: Layout | None, *values: Any
) -> tuple[_Planned, bool]:
    attributes = dict(zip(P_NORM.defaults, values, strict=True))
    (shape,) = check(P_NORM, {"x": x, "out_grad": out_grad, "out": out}, attributes)
    check_out_grad(P_NORM, out_grad.shape, shape)
    axis = None if attributes["asvector"] else attributes["axis"]
    return _backward(x, out_grad, out, attributes["porder"], axis)


def _normalising(
    program: Callable[[int], int],
    kinds: tuple[int, int],
    x: Layout,
    axis: int,
    epsilon: float,
    strides: dict[int, Shape],
) -> _Planned:
    fresh = dense(x.shape, memory_order(x), x.dtype.itemsize)
    strides = strides | {X: x.strides, RESULT: fresh}
    fields: dict[str, Any] = {"reduce_kind": kinds[0], "reduce_loop": loop(kinds[0], x.dtype)}
    fields |= {"map_kind": kinds[1], "map_loop": loop(kinds[1], x.dtype)}
    if x.dtype.itemsize == 8:
        fields |= {"measure": address(unit_vectors.measure), "any_loop": address(loops.any_loop)}
    layout = (x.dtype, x.shape, memory_order(x), _reduced_axes(x, axis), strides)
    run = planned(program, *layout, 2, epsilon=float(epsilon), **fields)
    return run, allocator(x.shape, x.dtype, fresh)


@memoised
def _plan_norm(
    x: Layout, axis: int, epsilon: float, is_test: bool
) -> tuple[_Planned, Callable[[], Array]]:
    _, shape = check(NORM, {"x": x}, {"axis": axis, "epsilon": epsilon, "is_test": is_test})
    totals, new_length = _totals(x, _reduced_axes(x, axis), shape or ())
    kinds = terms.SQUARE, terms.LINEAR
    return _normalising(unit_vectors.forward, kinds, x, axis, epsilon, {TOTAL: totals}), new_length


@memoised
def _plan_norm_grad(
    x: Layout, out_grad: Layout, axis: int, epsilon: float, is_test: bool
) -> _Planned:
    attributes = {"axis": axis, "epsilon": epsilon, "is_test": is_test}
    check(NORM, {"x": x, "out_grad": out_grad}, attributes)
    check_out_grad(NORM, out_grad.shape, x.shape)
    kinds = terms.MOMENTS, terms.PROJECTION
    return _normalising(unit_vectors.backward, kinds, x, axis, epsilon, {OTHER: out_grad.strides})
