"""The shape functions of our CPU and CUDA kernels, for dimensions that are integers or symbols."""

from collections.abc import Callable, Sequence
from typing import Any

from ..spec import Operator
from ..spec.ops.dist import DIST
from ..spec.ops.hardtanh import HARDTANH
from ..spec.ops.hsigmoid_loss import HSIGMOID_LOSS
from ..spec.ops.huber_loss import HUBER_LOSS
from ..spec.ops.l1_norm import L1_NORM
from ..spec.ops.norm import NORM
from ..spec.ops.p_norm import P_NORM
from ..spec.shapes import Dim
from ..spec.validation import output_shapes

Dims = Sequence[Dim]
Equal = Callable[[Dim, Dim], object] | None


def _shapes(op: Operator, arguments: dict[str, Any]) -> Any:
    shapes = {input.name: arguments[input.name] for input in op.inputs}
    attributes = {name: arguments[name] for name in op.defaults}
    return output_shapes(op, shapes, attributes, arguments["equal"])


def l1_norm_shape(x: Dims, *, equal: Equal = None) -> Any:
    return _shapes(L1_NORM, locals())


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
    return _shapes(P_NORM, locals())


def norm_shape(
    x: Dims, axis: int = -1, epsilon: float = 1e-10, is_test: bool = False, *, equal: Equal = None
) -> Any:
    return _shapes(NORM, locals())


def dist_shape(x: Dims, y: Dims, p: float = 2.0, *, equal: Equal = None) -> Any:
    return _shapes(DIST, locals())


def huber_loss_shape(input: Dims, label: Dims, delta: float = 1.0, *, equal: Equal = None) -> Any:
    return _shapes(HUBER_LOSS, locals())


def hardtanh_shape(x: Dims, t_min: float = -1.0, t_max: float = 1.0, *, equal: Equal = None) -> Any:
    return _shapes(HARDTANH, locals())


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
    return _shapes(HSIGMOID_LOSS, locals())
