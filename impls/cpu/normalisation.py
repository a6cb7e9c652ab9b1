"""rms_norm and layer_norm."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from ...spec.ops import OPERATORS
from ...spec.validation import check_out_grad
from .buffers import Array, allocator
from .calls import Layout, check, memoised, tensor, wanted
from .elementwise import zeros
from .native import moment_loops, moments, staging, sweeps
from .native.compiling import address
from .native.flags import flag_fields
from .native.formats import CODES, FLOAT32
from .native.records import OTHER, RESULT, WEIGHT, X
from .slices import planned_slices
from .tiling import dense, memory_order, runner

_UNUSED = (None,) * (WEIGHT - RESULT - 1)  # The operands between the result and the weight.


def rms_norm(x: ArrayLike, weight: ArrayLike, eps: float = 1e-6) -> Array:
    """x over its root mean square along the last axis, times weight."""
    x, layout = tensor(x)
    weight, weight_layout = tensor(weight)
    plan = _plan(layout, weight_layout, None, None, "rms_norm", eps, False)
    plan.run(x, None, None, out := plan.new(), *_UNUSED, weight)
    return out


def rms_norm_grad(
    x: ArrayLike,
    weight: ArrayLike,
    out_grad: ArrayLike,
    eps: float = 1e-6,
    *,
    wrt: Iterable[str] | None = None,
) -> tuple[Array | None, ...]:
    """The gradients of x and weight."""
    return _gradients("rms_norm", x, weight, None, out_grad, eps, wrt)


def layer_norm(
    x: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None, eps: float = 1e-5
) -> Array:
    """x less its mean, over its standard deviation along the last axis, times weight, plus bias."""
    x, layout = tensor(x)
    weight, weight_layout = tensor(weight)
    bias, bias_layout = tensor(bias)
    plan = _plan(layout, weight_layout, bias_layout, None, "layer_norm", eps, False)
    plan.run(x, None, None, out := plan.new(), *_UNUSED, weight, bias)
    return out


def layer_norm_grad(
    x: ArrayLike,
    weight: ArrayLike,
    out_grad: ArrayLike,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
    *,
    wrt: Iterable[str] | None = None,
) -> tuple[Array | None, ...]:
    """The gradients of x, weight and bias."""
    return _gradients("layer_norm", x, weight, bias, out_grad, eps, wrt)


def _gradients(
    name: str, x: Any, weight: Any, bias: Any, out_grad: Any, eps: float, wrt: Iterable[str] | None
) -> tuple[Array | None, ...]:
    x, layout = tensor(x)
    weight, weight_layout = tensor(weight)
    bias, bias_layout = tensor(bias)
    out_grad, grad_layout = tensor(out_grad, x)
    plan = _plan(layout, weight_layout, bias_layout, grad_layout, name, eps, True)
    asked = None if wrt is None else wanted(OPERATORS[name], wrt)
    x_grad, sums = plan.new(), [new and new() for new in plan.new_sums]
    plan.run(x, None, out_grad, x_grad, *_UNUSED, weight, None, *sums)
    if asked is None:
        return x_grad, *sums
    return tuple(one if kept else None for one, kept in zip((x_grad, *sums), asked, strict=True))


class _Plan(NamedTuple):
    run: Callable[..., object]
    new: Callable[[], Array]  # The output, or x's gradient.
    new_sums: list[Any]  # The same for the gradients of weight and bias. None stands for no bias.


@memoised
def _plan(
    x: Layout,
    weight: Layout,
    bias: Layout | None,
    out_grad: Layout,
    name: str,
    eps: float,
    backward: bool,
) -> _Plan:
    op, centred = OPERATORS[name], name == "layer_norm"
    parameters = {"weight": weight, "bias": bias} if centred else {"weight": weight}
    check(op, {"x": x, **parameters} | ({"out_grad": out_grad} if backward else {}), {"eps": eps})
    shape, _, dtype = x
    order, format = memory_order(x), CODES[dtype.char]
    fresh = dense(shape, order, dtype.itemsize)
    strides, new = {X: x.strides, RESULT: fresh}, allocator(shape, dtype, fresh)
    if backward:
        check_out_grad(op, out_grad.shape, shape)
        strides[OTHER] = out_grad.strides
    if not math.prod(shape):
        sums = [one and zeros(one.shape, one.dtype) for one in parameters.values()]
        return _Plan(lambda *_: None, new, sums)

    # An epsilon far from 1 can make float32's underflow show even in float16.
    fields = dict(flag_fields(format if not eps or 2.0**-100 < eps < 2.0**100 else FLOAT32))
    for key, one in parameters.items():
        if one:
            fields[f"{key}_format"], fields[f"{key}_step"] = CODES[one.dtype.char], one.strides[0]
            fields[f"{key}_copy"] = address(staging.copier(one.dtype.itemsize))
    plan, table = planned_slices(
        dtype,
        shape,
        order,
        len(shape) - 1,
        strides,
        cost=len(strides),
        cache="column sums" if backward else "none",
        sideways=False,
        centred=centred,
        epsilon=float(eps),
        inverse_columns=1 / shape[-1],
        map_loop=address(moments.tile_loop),
        fast_loop=address(moment_loops.specialised(format, centred, backward)),
        any_loop=address(moments.careful_row),
        fold=address(moments.fold) if backward else 0,
        plain_run=address(sweeps.run),
        **fields,
    )
    plan.plain_task, plan.task = plan.task, address(moments.task)
    sums = [one and allocator(one.shape, one.dtype) for one in parameters.values()]
    return _Plan(runner(moments.run, plan, plan.tasks > 1, table), new, sums)
