"""Calling a plug-in's shape function."""

import numbers
from typing import Any

from ...spec import Operator
from ...spec.shapes import Dim, Equalities
from ..model.case import Case
from ..model.protocol import Reply
from .bindings import Binding
from .texts import text_of


class UnequalError(ValueError):
    """What `equal` raises for two different integers. A shape function may let it pass."""


def call_shape_function(op: Operator, binding: Binding, case: Case) -> Reply:
    equalities = Equalities()

    def equal(a: Any, b: Any) -> None:
        left, right = _dim(a), _dim(b)
        if left is None or right is None:
            raise TypeError(f"equal takes two dimensions, but got {a!r} and {b!r}")
        if not equalities.add(left, right):
            raise UnequalError(f"dimensions {left} and {right} cannot be equal")

    absent = dict.fromkeys(input.name for input in op.inputs)
    offered = {**absent, **op.ignored_attributes, **case.attributes, **case.symbols}
    returned = binding(offered | {"equal": equal})
    shapes = [returned] if _is_shape(returned) else returned
    if not (
        isinstance(shapes, tuple | list)
        and len(shapes) <= len(op.outputs)
        and _is_shape(shapes[0])
        and all(shape is None or _is_shape(shape) for shape in shapes)
    ):
        return Reply("returned", malformed=f"{text_of(returned, repr)[:80]}, not shapes")
    plain: Any = tuple(None if shape is None else tuple(map(_dim, shape)) for shape in shapes)
    return Reply("returned", shapes=plain, equalities=tuple(equalities.pairs))


def _dim(value: Any) -> Dim | None:
    if isinstance(value, numbers.Integral):
        return int(value)
    return "".join(value)[:80] if isinstance(value, str) else None


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple | list) and all(_dim(dim) is not None for dim in value)
