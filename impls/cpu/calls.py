"""Takes a call's arguments, and has the spec check them once for each combination."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...spec import Operator
from ...spec.validation import check_dtypes, infer
from .buffers import Array

Shape = tuple[int, ...]
Planned = TypeVar("Planned")

_MOST_AXES = 64  # NumPy refuses lists that are nested deeper.


class Layout(NamedTuple):
    """All that a plan may know of a tensor."""

    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]


def tensor(value: Any, like: Array | None = None) -> tuple[Any, Any]:
    """An argument as an ndarray, and its layout as a plain tuple. Both are None if it is absent.

    A Python number takes the dtype of `like`, and swapped bytes are copied into native order.
    """
    if type(value) is not np.ndarray:
        if value is None:
            return None, None
        if _hides_elements(value):
            raise ValueError(
                "An argument is or holds a masked array with hidden elements, which these kernels "
                "would read like any others. Pass its filled(value) or its compressed()."
            )
        weak = like is not None and type(value) in (int, float)
        value = np.asarray(value, like.dtype if weak and like is not None else None)
    dtype = value.dtype
    if not dtype.isnative:
        value = value.astype(dtype := dtype.newbyteorder("="))
    return value, (value.shape, value.strides, dtype)


def _hides_elements(value: Any, depth: int = 0) -> bool:
    """Whether np.asarray would drop a mask. Only items that could have one are visited."""
    if not isinstance(value, (list, tuple)):
        return isinstance(value, np.ndarray) and np.ma.is_masked(value)
    if depth == _MOST_AXES or set(map(type, value)) <= {float, int}:
        return False
    return any(_hides_elements(item, depth + 1) for item in value)


def memoised(planner: Callable[..., Planned]) -> Callable[..., Planned]:
    """Remember a planner's results. It gets a Layout for each plain tuple among its tensors."""
    tensors = sum("Layout" in str(kind) for kind in planner.__annotations__.values())

    def plan(*arguments: Any) -> Planned:
        layouts = (layout and Layout(*layout) for layout in arguments[:tensors])
        return planner(*layouts, *arguments[tensors:])

    remembered = lru_cache(maxsize=512, typed=True)(plan)

    def lookup(*arguments: Any) -> Planned:
        try:
            return remembered(*arguments)
        except TypeError:  # An attribute that cannot be hashed is the spec's to refuse.
            pass
        return plan(*arguments)

    return lookup


def check(
    op: Operator, layouts: Mapping[str, Layout | None], attributes: Mapping[str, Any]
) -> tuple[Any, ...]:
    """The shapes of the outputs, if the spec accepts these tensors.

    Beside the inputs, they may be out_grad, which is then required, and forward outputs.
    """
    shapes = {name: layout and layout.shape for name, layout in layouts.items()}
    outputs = infer(op, shapes, attributes).outputs
    if "out_grad" in layouts and layouts["out_grad"] is None:
        raise op.refusals["missing_input"](op=f"{op.name}_grad", name="out_grad")
    check_dtypes(op, {name: layout and _name(layout.dtype) for name, layout in layouts.items()})
    for output, wanted in zip(op.outputs, outputs, strict=True):
        shape = shapes.get(output.name)
        if shape is not None and shape != wanted:
            pattern = ", ".join(map(str, wanted or ()))
            raise op.refusals["rank"](name=output.name, pattern=pattern, shape=shape)
    return outputs


@lru_cache(maxsize=64)
def _name(dtype: np.dtype[Any]) -> str:
    """A dtype's name, which NumPy is slow to work out."""
    return dtype.name


def wanted(op: Operator, wrt: Iterable[str] | None) -> tuple[bool, ...]:
    """Whether `wrt` asks for each differentiable input."""
    names = op.differentiable if wrt is None else (wrt,) if isinstance(wrt, str) else tuple(wrt)
    if not all(name in op.differentiable for name in names):
        domain = f"None or some of the names {', '.join(op.differentiable)}"
        raise op.refusals["attribute_domain"](name="wrt", value=repr(wrt), domain=domain)
    return tuple(name in names for name in op.differentiable)


def writable(x: Any, function: str) -> None:
    if not (isinstance(x, np.ndarray) and x.flags.writeable):
        what = "read-only" if isinstance(x, np.ndarray) else f"a {type(x).__name__}"
        raise ValueError(
            f"{function} writes to x, which is {what}. "
            f"Pass a writable ndarray, or call {function.removesuffix('_')}."
        )
