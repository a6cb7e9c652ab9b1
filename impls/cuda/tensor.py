"""A tensor as the kernels see it: a place in one of a call's buffers, a shape and strides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

Ints = tuple[int, ...]
DType = np.dtype[Any]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)


@lru_cache(maxsize=4096)
def dense_strides(shape: Ints) -> Ints:
    """The strides of a C-contiguous tensor, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(slots=True)
class Tensor:
    """A view that starts `offset` bytes into the call's buffer number `buffer`.

    It holds no address, so a launch that was planned with it serves later calls too. Strides count
    elements, and may be negative or 0.
    """

    buffer: int
    offset: int
    shape: Ints
    strides: Ints
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def transposed(self) -> bool:
        """Whether this is a matrix in Fortran's order and not in C's."""
        shape = self.shape
        return len(shape) == 2 and self.strides == (1, shape[0]) and min(shape) > 1

    @property
    def three_strides(self) -> Ints:
        """The strides as a kernel gets them, with zeros for the leading axes that are absent."""
        return (0, 0, 0, *self.strides)[-3:]

    def view(self, shape: Ints, strides: Ints | None = None, offset: int = 0) -> "Tensor":
        """The same memory in another shape, which is C-contiguous unless strides are given."""
        start = self.offset + offset * self.dtype.itemsize
        strides = dense_strides(shape) if strides is None else strides
        return Tensor(self.buffer, start, shape, strides, self.dtype)

    def broadcast(self, shape: Ints) -> "Tensor":
        if shape == self.shape:
            return self
        own = (0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True))
        return self.view(shape, (0,) * (len(shape) - len(self.shape)) + tuple(own))

    def permute(self, axes: Sequence[int]) -> "Tensor":
        shape = tuple(self.shape[axis] for axis in axes)
        return self.view(shape, tuple(self.strides[axis] for axis in axes))

    def insert_axis(self, axis: int) -> "Tensor":
        shape, strides = self.shape, self.strides
        return self.view((*shape[:axis], 1, *shape[axis:]), (*strides[:axis], 0, *strides[axis:]))

    def span(self) -> tuple["Tensor", int]:
        """The flat memory from the lowest element to the highest, and the first one's place."""
        if not self.size:
            return self.view((0,)), 0
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        first = -sum(reach for reach in reaches if reach < 0)
        return self.view((sum(map(abs, reaches)) + 1,), offset=-first), first


class Layout(NamedTuple):
    """What a launch plan depends on in a device array. Strides count bytes if `in_bytes`."""

    shape: Ints
    strides: Ints | None
    in_bytes: bool
    dtype: Any  # NumPy's, or PyTorch's, which is converted only when a plan is recorded.
    writable: bool

    def tensor(self, buffer: int, address: int) -> Tensor:
        """The array as a tensor. Raises ValueError if a kernel could not address its elements."""
        dtype, shape = self.dtype, tuple(map(int, self.shape))
        if not isinstance(dtype, np.dtype):
            dtype = np.dtype(str(dtype).removeprefix("torch."))
        if not dtype.isnative:
            raise ValueError("A device array must have the machine's byte order.")
        strides, unit = dense_strides(shape), dtype.itemsize if self.in_bytes else 1
        if (given := self.strides) is not None:
            if any(stride % unit for n, stride in zip(shape, given, strict=True) if n > 1):
                raise ValueError(f"Strides {given} are not whole {dtype} elements. Copy the array.")
            strides = tuple(int(stride) // unit for stride in given)
        if address % dtype.alignment and 0 not in shape:
            raise ValueError(f"Address {address:#x} is not aligned for {dtype}. Copy the array.")
        return Tensor(buffer, 0, shape, strides, dtype)


# A device array's address, its stream, and the fields of its Layout as a plain tuple, which is
# quicker to make on every call.
Description = tuple[int, int, tuple[Any, ...]]
