"""The first seven operators: raw ops, their gradient ops and their symbolic shape rules."""

from typing import Any

import paddle

from ....spec.shapes import Shape
from .errors import translated
from .shapes import Equal, infer

Tensor = Any

_C_ops: Any = paddle._C_ops
_legacy_C_ops: Any = paddle._legacy_C_ops


def _if_allocated(tensor: Tensor) -> Tensor:
    """Paddle gives an unallocated tensor for a result that it leaves out."""
    return tensor if tensor is not None and tensor._is_initialized() else None


@translated
def l1_norm(x: Tensor) -> Tensor:
    return _C_ops.l1_norm(x)


@translated
def l1_norm_(x: Tensor) -> Tensor:
    return _C_ops.l1_norm_(x)


@translated
def l1_norm_grad(x: Tensor, out_grad: Tensor) -> Tensor:
    return _C_ops.l1_norm_grad(x, out_grad)


def l1_norm_shape(x: Shape) -> Shape:
    return infer(_C_ops.l1_norm, [x])[0]


@translated
def p_norm(
    x: Tensor, porder: float, axis: int, epsilon: float, keepdim: bool, asvector: bool
) -> Tensor:
    return _C_ops.p_norm(x, porder, axis, epsilon, keepdim, asvector)


@translated
def p_norm_grad(
    x: Tensor,
    out: Tensor,
    out_grad: Tensor,
    porder: float,
    axis: int,
    epsilon: float,
    keepdim: bool,
    asvector: bool,
) -> Tensor:
    return _C_ops.p_norm_grad(x, out, out_grad, porder, axis, epsilon, keepdim, asvector)


def p_norm_shape(
    x: Shape, porder: float, axis: int, epsilon: float, keepdim: bool, asvector: bool
) -> Shape:
    return infer(_C_ops.p_norm, [x], porder, axis, epsilon, keepdim, asvector)[0]


@translated
def norm(x: Tensor, axis: int, epsilon: float, is_test: bool) -> tuple[Tensor, Tensor]:
    """_C_ops.norm(x, axis, epsilon, is_test)"""
    out, length = _C_ops.norm(x, axis, epsilon, is_test)
    return out, _if_allocated(length) if is_test else length


@translated
def norm_grad(
    x: Tensor, norm: Tensor, out_grad: Tensor, axis: int, epsilon: float, is_test: bool
) -> Tensor:
    return _C_ops.norm_grad(x, norm, out_grad, axis, epsilon, is_test)


def norm_shape(x: Shape, axis: int, epsilon: float, is_test: bool) -> tuple[Shape | None, ...]:
    if is_test:
        return *infer(_C_ops.norm, [x], axis, epsilon, is_test), None
    return infer(_C_ops.norm, [x], axis, epsilon, is_test, results=2)


@translated
def dist(x: Tensor, y: Tensor, p: float) -> Tensor:
    return _C_ops.dist(x, y, p)


@translated
def dist_grad(x: Tensor, y: Tensor, out: Tensor, out_grad: Tensor, p: float) -> tuple[Tensor, ...]:
    return tuple(_C_ops.dist_grad(x, y, out, out_grad, p))


def dist_shape(x: Shape, y: Shape, p: float, equal: Equal) -> Shape:
    return infer(_C_ops.dist, [x, y], p, equal=equal)[0]


@translated
def huber_loss(input: Tensor, label: Tensor, delta: float) -> tuple[Tensor, ...]:
    # The same kernel as _C_ops.huber_loss, which hides the residual that the gradient op takes.
    return tuple(_legacy_C_ops.huber_loss(input, label, "delta", delta))


@translated
def huber_loss_grad(residual: Tensor, out_grad: Tensor, delta: float) -> tuple[Tensor, ...]:
    return tuple(_C_ops.huber_loss_grad(residual, out_grad, delta))


def huber_loss_shape(input: Shape, label: Shape, delta: float, equal: Equal) -> tuple[Shape, ...]:
    return infer(_C_ops.huber_loss, [input, label], delta, results=2, equal=equal)


@translated
def hardtanh(x: Tensor, t_min: float, t_max: float) -> Tensor:
    return _C_ops.hardtanh(x, t_min, t_max)


@translated
def hardtanh_(x: Tensor, t_min: float, t_max: float) -> Tensor:
    return _C_ops.hardtanh_(x, t_min, t_max)


@translated
def hardtanh_grad(x: Tensor, out_grad: Tensor, t_min: float, t_max: float) -> Tensor:
    return _C_ops.hardtanh_grad(x, out_grad, t_min, t_max)


def hardtanh_shape(x: Shape, t_min: float, t_max: float) -> Shape:
    return infer(_C_ops.hardtanh, [x], t_min, t_max)[0]


@translated
def hsigmoid_loss(
    x: Tensor,
    label: Tensor,
    w: Tensor,
    bias: Tensor,
    path: Tensor,
    code: Tensor,
    num_classes: int,
    is_sparse: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """_C_ops.hsigmoid_loss(x, label, w, bias, path, code, num_classes, is_sparse)"""
    out, pre_out, w_out = _C_ops.hsigmoid_loss(
        x, label, w, bias, path, code, num_classes, is_sparse
    )
    return out, pre_out, _if_allocated(w_out)


@translated
def hsigmoid_loss_grad(
    x: Tensor,
    label: Tensor,
    w: Tensor,
    bias: Tensor,
    path: Tensor,
    code: Tensor,
    pre_out: Tensor,
    out_grad: Tensor,
    num_classes: int,
    is_sparse: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    x_grad, w_grad, bias_grad = _C_ops.hsigmoid_loss_grad(
        x, w, label, path, code, bias, pre_out, out_grad, num_classes, is_sparse
    )
    return x_grad, w_grad, _if_allocated(bias_grad) if bias is None else bias_grad


def hsigmoid_loss_shape(
    x: Shape,
    label: Shape,
    w: Shape,
    bias: Shape | None,
    path: Shape | None,
    code: Shape | None,
    num_classes: int,
    is_sparse: bool,
    equal: Equal,
) -> tuple[Shape, ...]:
    return infer(
        _C_ops.hsigmoid_loss,
        [x, label, w, bias, path, code],
        num_classes,
        is_sparse,
        indices=(1, 4, 5),
        results=3,
        equal=equal,
    )
