"""hardtanh and huber_loss."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...spec.dtypes import FORMATS
from ...spec.ops.hardtanh import HARDTANH
from ...spec.ops.huber_loss import HUBER_LOSS
from ...spec.validation import check_out_grad
from .buffers import Array, allocator, is_reused
from .calls import Layout, Shape, check, memoised, tensor, wanted, writable
from .native import maps, sweeps
from .native.compiling import address
from .native.formats import CODES
from .native.records import OPPOSITE, OTHER, RESULT, X, Y
from .tiling import dense, memory_order, planned

_SINGLE = FORMATS["float32"]
_Planned = tuple[Callable[..., object], Callable[[], Array]]


def hardtanh(x: ArrayLike, t_min: float = -1.0, t_max: float = 1.0) -> Array:
    """Each element clipped to [t_min, t_max]."""
    x, layout = tensor(x)
    run, new = _plan_hardtanh(layout, t_min, t_max, False)
    run(x, None, None, out := new())
    return out


def hardtanh_(x: Array, t_min: float = -1.0, t_max: float = 1.0) -> Array:
    """Clip x in place, and return it."""
    array, layout = tensor(x)
    run, _ = _plan_hardtanh(layout, t_min, t_max, True)
    writable(x, "hardtanh_")
    run(array, None, None, array)
    if array.dtype != x.dtype:  # Its bytes are swapped, so a copy was clipped.
        np.copyto(x, array)
    return x


def hardtanh_grad(
    x: ArrayLike, out_grad: ArrayLike, t_min: float = -1.0, t_max: float = 1.0
) -> Array:
    """out_grad where x is strictly between the bounds, and 0 elsewhere."""
    x, layout = tensor(x)
    out_grad, grad_layout = tensor(out_grad, x)
    run, new = _plan_hardtanh_grad(layout, grad_layout, t_min, t_max)
    run(x, None, out_grad, x_grad := new())
    return x_grad


def huber_loss(input: ArrayLike, label: ArrayLike, delta: float = 1.0) -> tuple[Array, Array]:
    """The loss of each element, and the residual label - input."""
    input, layout = tensor(input)
    label, label_layout = tensor(label)
    run, new = _plan_huber_loss(layout, label_layout, delta)
    run(input, label, None, out := new(), residual := new())
    return out, residual


def huber_loss_grad(
    input: ArrayLike,
    label: ArrayLike,
    out_grad: ArrayLike,
    delta: float = 1.0,
    *,
    wrt: Iterable[str] | None = None,
    residual: ArrayLike | None = None,
) -> tuple[Array | None, Array | None]:
    """The gradients of input and label. The forward pass's `residual` saves reading both."""
    input, layout = tensor(input)
    label, label_layout = tensor(label)
    out_grad, grad_layout = tensor(out_grad, input)
    residual, known = tensor(residual)
    (run, new), reuses = _plan_huber_loss_grad(layout, label_layout, grad_layout, known, delta)
    for_input, for_label = (True, True) if wrt is None else wanted(HUBER_LOSS, wrt)
    input_grad, label_grad = new() if for_input else None, new() if for_label else None
    run(residual if reuses else input, None if reuses else label, out_grad, label_grad, input_grad)
    return input_grad, label_grad


@lru_cache(maxsize=64)
def zeros(shape: Shape, dtype: np.dtype[Any]) -> Callable[[], Array]:
    """A function that returns a new array of zeros."""
    size = math.prod(shape)
    if not is_reused(size * dtype.itemsize):
        return partial(np.zeros, shape, dtype)
    run, _ = _plan(maps.ZERO, Layout((size,), (dtype.itemsize,), dtype), {}, [RESULT], 0.0, 0.0)
    new = allocator(shape, dtype)

    def cleared() -> Array:
        run(None, None, None, array := new())
        return array

    return cleared


def _plan(
    kind: int,
    lead: Layout,
    given: Mapping[int, Layout],
    results: Iterable[int],
    lower: float,
    upper: float,
) -> _Planned:
    shape, _, dtype = lead
    order = memory_order(lead)
    fresh = dense(shape, order, dtype.itemsize)
    strides = dict.fromkeys(results, fresh) | {slot: given[slot].strides for slot in given}
    single = dtype.itemsize < 8 and all(_SINGLE.round(bound) == bound for bound in (lower, upper))
    loop = address(maps.specialised(kind, CODES[dtype.char], single))
    fields = {"map_kind": kind, "map_loop": loop, "lower": lower, "upper": upper}
    run = planned(sweeps.map_panel, dtype, shape, order, order, strides, len(strides), **fields)
    return run, allocator(shape, dtype, fresh)


@memoised
def _plan_hardtanh(x: Layout, t_min: float, t_max: float, in_place: bool) -> _Planned:
    check(HARDTANH, {"x": x}, {"t_min": t_min, "t_max": t_max})
    # Adding 0.0 makes -0.0 into 0.0, with which it shares a plan.
    lower, upper = (FORMATS[x.dtype.name].round(float(bound)) + 0.0 for bound in (t_min, t_max))
    return _plan(maps.CLIP, x, {X: x, RESULT: x} if in_place else {X: x}, [RESULT], lower, upper)


def _single_below(bound: float) -> float:
    """The largest float32 that is at most `bound`. A float32 exceeds both or neither."""
    nearest = np.float32(_SINGLE.round(bound))
    with np.errstate(over="ignore", under="ignore"):
        return float(np.nextafter(nearest, -np.inf) if float(nearest) > bound else nearest)


@memoised
def _plan_hardtanh_grad(x: Layout, out_grad: Layout, t_min: float, t_max: float) -> _Planned:
    check(HARDTANH, {"x": x, "out_grad": out_grad}, {"t_min": t_min, "t_max": t_max})
    check_out_grad(HARDTANH, out_grad.shape, x.shape)
    lower, upper = float(t_min), float(t_max)
    if x.dtype.itemsize < 8:
        lower, upper = _single_below(lower), -_single_below(-upper)
    return _plan(maps.CLIP_SLOPE, x, {X: x, OTHER: out_grad}, [RESULT], lower, upper)


@memoised
def _plan_huber_loss(input: Layout, label: Layout, delta: float) -> _Planned:
    check(HUBER_LOSS, {"input": input, "label": label}, {"delta": delta})
    given = {X: input, Y: label}
    return _plan(maps.HUBER, input, given, [RESULT, OPPOSITE], float(delta) / 2, float(delta))


@memoised
def _plan_huber_loss_grad(
    input: Layout, label: Layout, out_grad: Layout, residual: Layout | None, delta: float
) -> tuple[_Planned, bool]:
    layouts = {"input": input, "label": label, "out_grad": out_grad, "residual": residual}
    check(HUBER_LOSS, layouts, {"delta": delta})
    check_out_grad(HUBER_LOSS, out_grad.shape, input.shape)
    kind, given = maps.PAIR_SLOPE, {X: input, Y: label, OTHER: out_grad}
    if residual and input.dtype.itemsize >= 4:  # A 16-bit residual has lost bits that we keep.
        kind, given = maps.HUBER_SLOPE, {X: residual, OTHER: out_grad}
    plan = _plan(kind, given[X], given, [RESULT, OPPOSITE], -float(delta), float(delta))
    return plan, kind == maps.HUBER_SLOPE
