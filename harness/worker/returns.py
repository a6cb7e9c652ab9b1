"""Reading what a plug-in's function returned, which may be anything."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference.axes import Axes
from ...spec import Operator
from ...spec.dtypes import STORAGE
from ..model.case import dtype_name
from ..model.protocol import Reply, Request, Result
from . import buffers
from .arrays import Arrays
from .arrays.numpy_arrays import NumpyArrays
from .texts import text_of

_NUMPY = NumpyArrays()


def unpacked(
    arrays: Arrays, op: Operator, request: Request, returned: Any
) -> tuple[Sequence[str], Sequence[Any], Reply]:
    """The names of a function's results, what it returned for each, and the reply with them."""
    slots = op.differentiable if request.role == "gradient" else [o.name for o in op.outputs]
    items, malformed = split(arrays, returned, len(slots))
    expected = [*request.axes, *[None] * len(items)]
    results = tuple(
        _result(arrays, _densified(arrays, op, name, item, request), axes)
        for name, item, axes in zip(slots, items, expected, strict=False)
    )
    return slots, items, Reply("returned", results=results, malformed=malformed)


def split(arrays: Arrays, returned: Any, count: int) -> tuple[Sequence[Any], str]:
    """What a function returned as a list of at most `count` results, or else what is amiss."""
    several = isinstance(returned, tuple) or (
        isinstance(returned, list) and any(map(arrays.is_tensor, returned))
    )
    items = list(returned) if several else [returned]
    if not 1 <= len(items) <= count:
        return (
            [],
            f"{len(items)} results, where {count} {'is' if count == 1 else 'are'} specified",
        )
    return items, ""


def _read(arrays: Arrays, item: Any) -> NDArray[Any] | None:
    for kind in (arrays, _NUMPY):
        if kind.is_tensor(item):
            return kind.read(item)
    return None


def _result(arrays: Arrays, item: Any, axes: Axes | None) -> Result | str | None:
    if item is None:
        return None
    if type(item) is float or (type(item) is int and abs(item) < 1 << 62):
        return buffers.packed(np.array(item, np.float64), axes, python_number=True)
    try:
        values = _read(arrays, item)
    except Exception as error:
        return f"a tensor that cannot be read ({text_of(error)[:80]})"
    if values is None:
        return f"{type(item).__name__} {text_of(item, repr)[:80]}"
    is_number = values.dtype.kind in "fiub" and values.itemsize <= 8
    if not is_number and dtype_name(values.dtype) not in STORAGE:
        return Result(values.shape, values.dtype.name, None)
    span = arrays.extent(item) if arrays.is_tensor(item) else None
    dense = span is not None and span[1] - span[0] <= values.nbytes
    return buffers.packed(values, axes, span=span, dense=dense)


def _densified(arrays: Arrays, op: Operator, name: str, item: Any, request: Request) -> Any:
    """A gradient given as (rows, values), as the dense one that it stands for."""
    flag = next((input.sparse_when for input in op.inputs if input.name == name), None)
    if not (flag and request.case.attributes[flag] and isinstance(item, tuple | list)):
        return item
    if len(item) != 2 or name not in request.case.tensors:
        return item
    rows, values = (
        np.asarray(item[0]) if type(item[0]) is list else _read(arrays, item[0]),
        _read(arrays, item[1]),
    )
    shape = request.case.tensors[name].shape
    if rows is None or values is None or values.shape != (*rows.shape, *shape[1:]):
        return item
    if rows.size and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= shape[0]):
        return item
    distinct, inverse = np.unique(rows.astype(np.int64), return_inverse=True)
    sums = np.zeros((len(distinct), *shape[1:]))
    np.add.at(sums, inverse, values.astype(np.float64))
    dense = np.zeros(shape, values.dtype)
    dense[distinct] = sums
    return dense
