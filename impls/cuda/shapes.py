"""The shape functions. A dimension is an integer or a symbol's name, and the spec has the rules."""

from collections.abc import Callable
from typing import Any

from ...spec.ops import OPERATORS
from ...spec.shapes import Dim, Shape
from ...spec.validation import output_shapes

Equal = Callable[[Dim, Dim], object] | None


def l1_norm_shape(x: Shape, *, equal: Equal = None) -> Any:
    return output_shapes(OPERATORS["l1_norm"], {"x": x}, {}, equal)


def p_norm_shape(
    x: Shape,
    porder: float = 2.0,
    axis: int = -1,
    epsilon: float = 1e-12,
    keepdim: bool = False,
    asvector: bool = False,
    *,
    equal: Equal = None,
) -> Any:
    attributes = {"porder": porder, "axis": axis, "epsilon": epsilon}
    attributes |= {"keepdim": keepdim, "asvector": asvector}
    return output_shapes(OPERATORS["p_norm"], {"x": x}, attributes, equal)


def norm_shape(
    x: Shape, axis: int = -1, epsilon: float = 1e-10, is_test: bool = False, *, equal: Equal = None
) -> Any:
    attributes = {"axis": axis, "epsilon": epsilon, "is_test": is_test}
    return output_shapes(OPERATORS["norm"], {"x": x}, attributes, equal)


def dist_shape(x: Shape, y: Shape, p: float = 2.0, *, equal: Equal = None) -> Any:
    return output_shapes(OPERATORS["dist"], {"x": x, "y": y}, {"p": p}, equal)


def huber_loss_shape(input: Shape, label: Shape, delta: float = 1.0, *, equal: Equal = None) -> Any:
    return output_shapes(
        OPERATORS["huber_loss"], {"input": input, "label": label}, {"delta": delta}, equal
    )


def hardtanh_shape(
    x: Shape, t_min: float = -1.0, t_max: float = 1.0, *, equal: Equal = None
) -> Any:
    return output_shapes(OPERATORS["hardtanh"], {"x": x}, {"t_min": t_min, "t_max": t_max}, equal)


def hsigmoid_loss_shape(
    x: Shape,
    label: Shape,
    w: Shape,
    bias: Shape | None = None,
    path: Shape | None = None,
    code: Shape | None = None,
    num_classes: int = 2,
    is_sparse: bool = False,
    *,
    equal: Equal = None,
) -> Any:
    shapes = {"x": x, "label": label, "w": w, "bias": bias, "path": path, "code": code}
    attributes = {"num_classes": num_classes, "is_sparse": is_sparse}
    return output_shapes(OPERATORS["hsigmoid_loss"], shapes, attributes, equal)
