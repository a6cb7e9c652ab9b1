"""Steps that faults of several topics build on."""

from typing import Any

import numpy as np

from ..kernels import Arguments, Array, Function, Kernel


class Aware(Kernel):
    """Lets any step see the arguments of the call that it serves."""

    given: Arguments

    def call(self, function: Function, given: Arguments) -> Any:
        self.given = given
        try:
            return function(**given)
        finally:
            self.given = {}


def part(values: Array, axis: int, start: int, stop: int | None = None, step: int = 1) -> Array:
    """A view of a range along one axis."""
    return values[(slice(None),) * (axis % values.ndim) + (slice(start, stop, step),)]


def by_block(merge: np.ufunc, values: Array, axis: int, block: int) -> Array:
    """One partial result for each block along a non-empty axis."""
    return merge.reduceat(values, np.arange(0, values.shape[axis], block), axis)


def is_last(values: Array, axis: int) -> bool:
    return bool(axis % values.ndim == values.ndim - 1)
