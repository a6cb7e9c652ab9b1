"""hsigmoid_loss, with the default tree and with custom ones."""

import math
from dataclasses import dataclass

from ....spec.ops.hsigmoid_loss import HSIGMOID_LOSS
from ..call import Array, Call, Wanted
from ..grouping import Groups, group
from ..launching import copy, run_frame, run_items
from ..plans import planned
from ..sums import sum_rows
from ..tensor import FLOAT64, INT64, Tensor
from ..tiling import Frame
from . import hsigmoid_kernels as kernels


@dataclass(frozen=True)
class _Paths:
    nodes: Tensor
    bits: Tensor
    lengths: Tensor


def _column(tensor: Tensor) -> Tensor:
    """[N] or [N, 1] as [N]."""
    return tensor.view(tensor.shape[:1], tensor.strides[:1])


def _trace(call: Call) -> _Paths:
    """Every sample's path. The device checks the indices, and sends back one word."""
    shape, custom = call.outputs[1], call.has("path")
    paths = _Paths(call.empty(shape, INT64), call.empty(shape, INT64), call.empty(shape[:1], INT64))
    invalid = call.queue.flag()
    label = None if custom else _column(call.tensor("label"))
    path, code = (call.tensor(name) if custom else None for name in ("path", "code"))
    args = kernels.TraceArgs(
        label, path, code, paths.nodes, paths.bits, paths.lengths, invalid,
        custom=int(custom),
        width=shape[1],
        rows=call.tensor("w").shape[0],
        classes=0 if custom else int(call.attributes["num_classes"]),
    )  # fmt: skip
    run_items(call.queue, kernels.TRACE, INT64, shape[0], args)
    if call.queue.is_set(invalid):
        call.check_indices("label", *["path"] * custom)
    return paths


def _terms(call: Call, paths: _Paths, pre_out: Tensor | None) -> Tensor:
    """Each entry's loss, or with no `pre_out` to fill, the slope of that loss."""
    x, w = call.tensor("x"), call.tensor("w")
    bias = _column(call.tensor("bias")) if call.has("bias") else None
    terms = call.empty(paths.nodes.shape, FLOAT64)
    args = kernels.LogitArgs(
        x, w, bias, pre_out, paths.nodes, paths.bits, terms,
        rows=w.shape[0], has_bias=int(bias is not None), backward=int(pre_out is None),
    )  # fmt: skip
    frame = Frame(terms.shape[0], terms.shape[1], x.shape[1])
    run_frame(call.queue, kernels.LOGITS, call.dtype, frame, args)
    return terms


@planned
def hsigmoid_loss(
    x: Array,
    label: Array,
    w: Array,
    bias: Array = None,
    path: Array = None,
    code: Array = None,
    num_classes: int = 2,
    is_sparse: bool = False,
) -> tuple[Array, Array, Array]:
    """Each sample's loss [N, 1], the softplus of each logit [N, L], and w itself."""
    arrays = {"x": x, "label": label, "w": w, "bias": bias, "path": path, "code": code}
    call = Call(HSIGMOID_LOSS, arrays, num_classes=num_classes, is_sparse=is_sparse)
    paths = _trace(call)
    out, pre_out = call.empty(call.outputs[0]), call.empty(call.outputs[1])
    sum_rows(call.queue, _terms(call, paths, pre_out), _column(out))
    return call.result(out), call.result(pre_out), w


@planned
def hsigmoid_loss_grad(
    x: Array,
    label: Array,
    w: Array,
    out_grad: Array,
    bias: Array = None,
    path: Array = None,
    code: Array = None,
    num_classes: int = 2,
    is_sparse: bool = False,
    *,
    wrt: Wanted = None,
) -> tuple[Array, Array, Array]:
    """The gradients of x, w and bias, with None for one that is absent or that `wrt` leaves out.

    With `is_sparse`, w's is (rows, values): the nodes that were visited, in order, and their rows.
    """
    arrays = {"x": x, "label": label, "w": w, "bias": bias, "path": path, "code": code}
    arrays["out_grad"] = out_grad
    call = Call(HSIGMOID_LOSS, arrays, num_classes=num_classes, is_sparse=is_sparse)
    wants_x, wants_w, wants_bias = call.wanted(wrt)
    paths = _trace(call)
    g = _column(call.out_grad())
    slopes = _terms(call, paths, None)
    x_grad = call.result(_input_gradient(call, paths, slopes, g)) if wants_x else None
    if not (wants_w or wants_bias):
        return x_grad, None, None

    rows, features = call.tensor("w").shape
    groups = group(call.queue, paths.nodes.view((paths.nodes.size,)), rows)
    starts = groups.starts() if wants_bias or not is_sparse else None
    w_grad = bias_grad = None
    if wants_w and is_sparse:
        listed = groups.distinct()
        listed = copy(call.queue, listed, call.empty(listed.shape, INT64))
        values = call.empty((listed.size, features))
        _table_gradient(call, groups, groups.starts(listed), slopes, g, call.tensor("x"), values)
        w_grad = call.result(listed), call.result(values)
    elif wants_w:
        values = call.empty((rows, features))
        _table_gradient(call, groups, starts, slopes, g, call.tensor("x"), values)
        w_grad = call.result(values)
    if wants_bias:
        values = call.empty(call.tensor("bias").shape)
        _table_gradient(call, groups, starts, slopes, g, None, values.view((rows, 1)))
        bias_grad = call.result(values)
    return x_grad, w_grad, bias_grad


def _input_gradient(call: Call, paths: _Paths, slopes: Tensor, g: Tensor) -> Tensor:
    grad = call.empty(call.tensor("x").shape)
    args = kernels.InputGradArgs(call.tensor("w"), g, grad, paths.nodes, paths.lengths, slopes)
    frame = Frame(grad.shape[0], grad.shape[1], slopes.shape[1], leading=True)
    run_frame(call.queue, kernels.INPUT_GRADIENT, call.dtype, frame, args)
    return grad


def _table_gradient(
    call: Call,
    groups: Groups,
    starts: Tensor | None,
    slopes: Tensor,
    g: Tensor,
    x: Tensor | None,
    grad: Tensor,
) -> None:
    samples, width = slopes.shape
    rows, columns = grad.shape
    flat = slopes.view((slopes.size,))
    args = kernels.TableGradArgs(
        x, g, grad, groups.entries, starts, flat, int(x is not None), width
    )
    # Every sample visits the root and few visit a leaf, so tiles suit a length between the two.
    typical = math.isqrt(samples * (slopes.size // max(rows, 1) + 1))
    frame = Frame(rows, columns, typical, leading=columns > 1)
    run_frame(call.queue, kernels.TABLE_GRADIENT, call.dtype, frame, args)
