"""The shape functions of our CPU and CUDA kernels, for dimensions that are integers or symbols."""

from collections.abc import Callable, Sequence
from typing import Any

from ..spec.ops import OPERATORS
from ..spec.shapes import Dim
from ..spec.validation import output_shapes

Dims = Sequence[Dim]
Equal = Callable[[Dim, Dim], object] | None


def _shapes(operator: str, arguments: dict[str, Any]) -> Any:
    op = OPERATORS[operator]
    shapes = {input.name: arguments[input.name] for input in op.inputs}
    attributes = {name: arguments[name] for name in op.defaults}
    return output_shapes(op, shapes, attributes, arguments["equal"])


def l1_norm_shape(x: Dims, *, equal: Equal = None) -> Any:
    return _shapes("l1_norm", locals())


def p_norm_shape(
    x: Dims,
    porder: float = 2.0,
    axis: int = -1,
    epsilon: float = 1e-12,
    keepdim: bool = False,
    asvector: bool = False,
    *,
    equal: Equal = None,
) -> Any:
    return _shapes("p_norm", locals())


def norm_shape(
    x: Dims, axis: int = -1, epsilon: float = 1e-10, is_test: bool = False, *, equal: Equal = None
) -> Any:
    return _shapes("norm", locals())


def dist_shape(x: Dims, y: Dims, p: float = 2.0, *, equal: Equal = None) -> Any:
    return _shapes("dist", locals())


def huber_loss_shape(input: Dims, label: Dims, delta: float = 1.0, *, equal: Equal = None) -> Any:
    return _shapes("huber_loss", locals())


def hardtanh_shape(x: Dims, t_min: float = -1.0, t_max: float = 1.0, *, equal: Equal = None) -> Any:
    return _shapes("hardtanh", locals())


def hsigmoid_loss_shape(
    x: Dims,
    label: Dims,
    w: Dims,
    bias: Dims | None = None,
    path: Dims | None = None,
    code: Dims | None = None,
    num_classes: int = 2,
    is_sparse: bool = False,
    *,
    equal: Equal = None,
) -> Any:
    return _shapes("hsigmoid_loss", locals())


def softmax_shape(x: Dims, axis: int = -1, *, equal: Equal = None) -> Any:
    return _shapes("softmax", locals())


def rms_norm_shape(x: Dims, weight: Dims, eps: float = 1e-6, *, equal: Equal = None) -> Any:
    return _shapes("rms_norm", locals())


def layer_norm_shape(
    x: Dims, weight: Dims, bias: Dims | None = None, eps: float = 1e-5, *, equal: Equal = None
) -> Any:
    return _shapes("layer_norm", locals())


def swiglu_shape(gate: Dims, up: Dims, *, equal: Equal = None) -> Any:
    return _shapes("swiglu", locals())


def cross_entropy_shape(
    logits: Dims,
    target: Dims,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    *,
    equal: Equal = None,
) -> Any:
    return _shapes("cross_entropy", locals())
