"""Buffers for kernels that do not allocate their own results."""

import math
import pkgutil
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...spec import Operator
from ...spec.validation import output_dtypes
from ..model.case import Case, dtype_name, numpy_dtype
from . import buffers
from .arrays import Arrays, Inexpressible
from .arrays.numpy_arrays import NumpyArrays
from .buffers import Watched

# It guesses shapes for invalid calls too. impls is reached by name, and never imported directly.
_OUTPUT_SIZES = "opconform.impls.c_abi.sizes:output_sizes"


class Allocations:
    """Poisoned, guarded tensors, so that an unwritten element and an overrun both show."""

    def __init__(self) -> None:
        self.arrays: Arrays = NumpyArrays()
        self.made: list[Watched] = []

    def __call__(self, shape: tuple[int, ...], dtype: Any, room: int = 0) -> Any:
        """A row-major tensor, with memory for at least `room` elements."""
        dtype = np.dtype(dtype)
        buffer, geometry = buffers.guarded(tuple(shape), dtype, None)
        if room > math.prod(shape):
            buffer = buffers.guarded((room,), dtype, None)[0]
        buffer.view(np.uint8).fill(buffers.POISON)
        placed = self.arrays.place(buffer, geometry)
        self.made.append(Watched(placed, geometry).remember(self.arrays))
        return placed.tensor

    def for_outputs(self, op: Operator, case: Case, names: list[str]) -> Mapping[str, Any]:
        """A buffer for each named output, or None where the call has no such output."""
        layouts, room = output_layouts(op, case) if names else ({}, 0)
        try:
            return {name: (own := layouts[name]) and self(*own, room) for name in names}
        except MemoryError as error:
            raise Inexpressible("there is not enough memory for its outputs") from error


def output_layouts(op: Operator, case: Case) -> tuple[dict[str, Any], int]:
    """Each output's shape and dtype, or None, and the least room to leave for an invalid call."""
    shapes = {input.name: case.shapes.get(input.name) for input in op.inputs}
    sizes, room = pkgutil.resolve_name(_OUTPUT_SIZES)(op, shapes, case.attributes)
    given = {name: dtype_name(array.values.dtype) for name, array in case.inputs.items()}
    dtypes = output_dtypes(op, case.dtype, given, case.attributes)
    return {
        name: None if shape is None else (shape, numpy_dtype(dtype))
        for (name, shape), dtype in zip(sizes.items(), dtypes, strict=True)
    }, room
