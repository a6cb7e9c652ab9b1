"""softmax and cross_entropy."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...spec.ops import OPERATORS
from ...spec.validation import check_indices, check_out_grad
from .buffers import Array, allocator
from .calls import Layout, check, memoised, tensor
from .native import softmax_columns, softmax_rows, softmaxes, sweeps
from .native.compiling import address
from .native.formats import CODES
from .native.records import OTHER, OUT_GRAD, RESULT, RowPlan, X, Y
from .native.softmax_rows import EXPONENTIALS, PROJECT, RESCALE
from .native.softmaxes import LOSSES, TARGET
from .native.vectors import LANES
from .slices import planned_slices
from .tiling import dense, memory_order, runner

_COST = 4  # The work for an element, in multiples of a plain sum's.


def softmax(x: ArrayLike, axis: int = -1) -> Array:
    """The exponentials of x over their sum along an axis."""
    x, layout = tensor(x)
    run, new, _ = _plan_softmax(layout, None, None, axis, False)
    run(x, None, None, out := new())
    return out


def softmax_grad(
    x: ArrayLike, out_grad: ArrayLike, axis: int = -1, *, out: ArrayLike | None = None
) -> Array:
    """The gradient of x. The forward pass's `out` saves the exponentials, except in float16."""
    x, layout = tensor(x)
    out_grad, grad_layout = tensor(out_grad, x)
    out, known = tensor(out)
    run, new, reuses = _plan_softmax(layout, grad_layout, known, axis, True)
    run(x, out if reuses else None, out_grad, x_grad := new())
    return x_grad


def cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Array:
    """The loss of each row of logits against its class, or the sum or mean of those not ignored."""
    logits, layout = tensor(logits)
    target, target_layout = tensor(target)
    plan = _plan_loss(layout, target_layout, None, False, ignore_index, label_smoothing, reduction)
    if plan.run(logits, None, None, None, None, None, target, plan.new_work(), out := plan.new()):
        plan.refuse(logits, target)
    return out


def cross_entropy_grad(
    logits: ArrayLike,
    target: ArrayLike,
    out_grad: ArrayLike,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Array:
    """The gradient of the logits, which is 0 in each ignored row."""
    logits, layout = tensor(logits)
    target, target_layout = tensor(target)
    out_grad, grad_layout = tensor(out_grad, logits)
    plan = _plan_loss(
        layout, target_layout, grad_layout, True, ignore_index, label_smoothing, reduction
    )
    if plan.run(logits, None, None, grad := plan.new(), None, out_grad, target, plan.new_work()):
        plan.refuse(logits, target)
    return grad


def _loop(step: int, plan: RowPlan) -> int:
    loops = softmax_columns if plan.by_column else softmax_rows
    return address(loops.specialised(step, plan.format))


@memoised
def _plan_softmax(
    x: Layout, out_grad: Layout, out: Layout | None, axis: int, backward: bool
) -> tuple[Callable[..., object], Callable[[], Array], bool]:
    op = OPERATORS["softmax"]
    check(op, {"x": x} | ({"out_grad": out_grad, "out": out} if backward else {}), {"axis": axis})
    shape, _, dtype = x
    fresh = dense(shape, memory_order(x), dtype.itemsize)
    strides, new = {X: x.strides, RESULT: fresh}, allocator(shape, dtype, fresh)
    if backward:
        check_out_grad(op, out_grad.shape, shape)
        strides[OTHER] = out_grad.strides
    if out and dtype != np.float16:  # Its small probabilities have underflowed.
        strides[Y] = out.strides
    if not math.prod(shape):
        return lambda *_: None, new, False
    along = int(axis) % max(len(shape), 1)
    layout = (dtype, shape, memory_order(x), along, strides)
    plan, table = planned_slices(*layout, _COST, "tile" if backward else "result", True)
    plan.map_loop, plan.exponentials = address(softmaxes.softmax), _loop(EXPONENTIALS, plan)
    if backward:
        plan.project, plan.any_loop = _loop(PROJECT, plan), address(softmaxes.careful_gradient)
    else:
        plan.rescale = _loop(RESCALE, plan)
    return runner(sweeps.run, plan, plan.tasks > 1, table), new, Y in strides


class _LossPlan(NamedTuple):
    run: Callable[..., int]  # It returns 1 if a target is no class.
    new: Callable[[], Array]  # The output, or the gradient.
    new_work: Callable[[], Array]
    attributes: dict[str, Any]

    def refuse(self, logits: Array, target: Array) -> None:
        shapes, values = {"logits": logits.shape, "target": target.shape}, target.tolist()
        check_indices(OPERATORS["cross_entropy"], shapes, self.attributes, {"target": values})
        raise RuntimeError("target was changed by another thread during the call")


@memoised
def _plan_loss(
    logits: Layout, target: Layout, out_grad: Layout, backward: bool, *values: Any
) -> _LossPlan:
    op = OPERATORS["cross_entropy"]
    attributes = dict(zip(("ignore_index", "label_smoothing", "reduction"), values, strict=True))
    layouts = {"logits": logits, "target": target} | ({"out_grad": out_grad} if backward else {})
    (shape,) = check(op, layouts, attributes)
    (samples, classes), dtype, order = logits.shape, logits.dtype, memory_order(logits)
    strides = {X: logits.strides, TARGET: (target.strides[0], 0), LOSSES: (8, 0)}
    new = allocator(shape, dtype)
    if backward:
        check_out_grad(op, out_grad.shape, shape)
        strides[OUT_GRAD] = (out_grad.strides[0] if shape else 0, 0)
        strides[RESULT] = dense(logits.shape, order, dtype.itemsize)
        new = allocator(logits.shape, dtype, strides[RESULT])

    plan, table = RowPlan(format=CODES[dtype.char]), None
    if samples and classes:
        layout = (dtype, logits.shape, order, 1, strides)
        plan, table = planned_slices(*layout, _COST, "result" if backward else "none", True)
        program = softmaxes.loss_gradients if backward else softmaxes.losses
        plan.plain_run, plan.map_loop = address(sweeps.run), address(program)
        plan.exponentials = _loop(EXPONENTIALS, plan)
        if backward:
            plan.rescale, plan.any_loop = _loop(RESCALE, plan), address(softmaxes.careful_gradient)
    plan.samples, plan.columns = samples, classes
    plan.target_size, plan.target_step = target.dtype.itemsize, target.strides[0]
    plan.ignore_index = int(attributes["ignore_index"])
    plan.smoothing = float(attributes["label_smoothing"])
    plan.reduction = softmaxes.REDUCTIONS[attributes["reduction"]]
    run = runner(softmaxes.run_cross_entropy, plan, plan.tasks > 1, table)
    new_work = allocator((1 if backward else samples + LANES,), np.dtype(np.float64))
    return _LossPlan(run, new, new_work, attributes)
