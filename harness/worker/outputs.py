"""Buffers for kernels that do not allocate their own results."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ...spec import Operator
from ...spec.validation import output_dtypes
from ..model.case import Case, dtype_name, numpy_dtype
from . import buffers
from .arrays import Arrays, Inexpressible
from .buffers import Watched
from .output_sizes import output_sizes

# A tensor's shape and dtype, or None where the call has no such tensor.
_Typed = tuple[tuple[int, ...], np.dtype[Any]] | None


class Allocations:
    """Poisoned, guarded tensors, so that an unwritten element and an overrun both show."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.made: dict[str, Watched] = {}

    def for_outputs(self, op: Operator, case: Case, names: Collection[str]) -> dict[str, Any]:
        forms, room = output_forms(op, case) if names else ({}, 0)
        return {name: self._buffer(name, forms[name], room) for name in names}

    def for_gradients(self, op: Operator, case: Case, names: Collection[str]) -> dict[str, Any]:
        """By the name of each input. One whose gradient is not wanted gets None."""
        forms = {
            name: (array.shape, array.values.dtype)
            for name, array in case.inputs.items()
            if name in (case.wrt or op.differentiable)
        }
        return {name: self._buffer(f"{name}_grad", forms.get(name)) for name in names}

    def _buffer(self, name: str, form: _Typed, room: int = 0) -> Any:
        """A row-major tensor, with memory for at least `room` elements."""
        if form is None:
            return None
        shape, dtype = form
        try:
            buffer, geometry = buffers.guarded(shape, dtype, None)
            if room > math.prod(shape):
                buffer = buffers.guarded((room,), dtype, None)[0]
            buffer.view(np.uint8).fill(buffers.POISON)
            placed = self.arrays.place(buffer, geometry)
        except Exception as error:  # It must not pass for the kernel's refusal, or its fault.
            raise Inexpressible(f"{name} cannot be allocated ({error})") from error
        self.made[name] = Watched(placed, geometry).remember(self.arrays)
        return placed.tensor


def output_forms(op: Operator, case: Case) -> tuple[dict[str, _Typed], int]:
    """Each output's form, and the least room to leave for the answer to an invalid call."""
    shapes = dict.fromkeys(input.name for input in op.inputs)
    shapes |= {name: array.shape for name, array in case.inputs.items()}
    sizes, room = output_sizes(op, shapes, case.attributes)
    given = {name: dtype_name(array.values.dtype) for name, array in case.inputs.items()}
    # A kernel goes by its first input's dtype, which in an invalid call may not be the case's.
    leading = (given[i.name] for i in op.inputs if i.dtypes == (None,) and i.name in given)
    dtypes = output_dtypes(op, next(leading, case.dtype), given, case.attributes)
    return {
        name: None if shape is None else (tuple(max(n, 0) for n in shape), numpy_dtype(dtype))
        for (name, shape), dtype in zip(sizes.items(), dtypes, strict=True)
    }, room
