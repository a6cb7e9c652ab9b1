"""The steps that tiled kernels share. Whatever a GPU would do in parallel is one NumPy call."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ..base import Arguments, Array, Function, Steps


class Tiled(Steps):
    """`tile` is the step along the axis that is reduced, and `block` the rows of one program.

    During a call, `given` holds its arguments and `dtype` the dtype of the first.
    """

    constants: ClassVar[Mapping[str, object]] = {"VALIDATES": False}
    tile = 256
    block = 32

    def call(self, function: Function, given: Arguments) -> Any:
        self.given, self.dtype = given, given[self.op.inputs[0].name].dtype
        try:
            return function(**given)
        finally:
            self.given = {}

    def load(self, x: Array) -> Array:
        return np.array(x, np.promote_types(self.dtype, np.float32), order="C")

    def store(self, values: Array, dtype: Any) -> Array:
        return np.array(values, dtype, order="C")

    def rounded(self, values: Array) -> Array:
        """The values after a trip through the data's dtype."""
        return values.astype(self.dtype).astype(values.dtype)

    def tiles(self, length: int) -> list[slice]:
        return [slice(at, min(at + self.tile, length)) for at in range(0, length, self.tile)]

    def dot(self, a: Array, b: Array) -> Array:
        return a @ b

    def accumulate(self, total: Array, part: Array) -> Array:
        return total + part

    def exp(self, values: Array) -> Array:
        return np.exp(values)

    def row_sum(self, terms: Array) -> Array:
        """Each row's sum, as a column."""
        return self.merge(np.add.reduceat(terms, np.arange(0, terms.shape[-1], self.tile), -1))

    def merge(self, partials: Array) -> Array:
        """Add up the tiles of each row."""
        return partials.sum(-1, keepdims=True)

    def column_sum(self, terms: Array) -> Array:
        """The sum of all rows."""
        return self.merge_blocks(np.add.reduceat(terms, np.arange(0, len(terms), self.block), 0))

    def merge_blocks(self, partials: Array) -> Array:
        return partials.sum(0)
