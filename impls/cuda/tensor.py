"""A tensor as the kernels see it: an address, a shape and strides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

Ints = tuple[int, ...]
DType = np.dtype[Any]

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
INT64 = np.dtype(np.int64)


@lru_cache(maxsize=4096)
def dense_strides(shape: Ints) -> Ints:
    """The strides of a C-contiguous tensor, in elements."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(slots=True)
class Tensor:
    """Device memory that `owner` keeps alive. Strides count elements, and may be negative or 0."""

    address: int
    shape: Ints
    strides: Ints
    dtype: DType
    owner: Any = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def transposed(self) -> bool:
        """Whether this is a matrix in Fortran's order and not in C's."""
        shape = self.shape
        return len(shape) == 2 and self.strides == (1, shape[0]) and min(shape) > 1

    def view(self, shape: Ints, strides: Ints | None = None, offset: int = 0) -> "Tensor":
        """The same memory in another shape, which is C-contiguous unless strides are given."""
        address = self.address + offset * self.dtype.itemsize
        strides = dense_strides(shape) if strides is None else strides
        return Tensor(address, shape, strides, self.dtype, self.owner)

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


def from_interface(interface: dict[str, Any], owner: Any) -> Tensor:
    """The tensor that an array interface describes, whether CUDA's or NumPy's."""
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    address, size = int(interface["data"][0] or 0), dtype.itemsize
    if interface.get("mask") is not None or not dtype.isnative:
        raise ValueError("A device array must have no mask, and the machine's byte order.")
    strides = dense_strides(shape)
    if (given := interface.get("strides")) is not None:
        if any(stride % size for n, stride in zip(shape, given, strict=True) if n > 1):
            raise ValueError(f"Strides {given} are not whole {dtype} elements. Copy the array.")
        strides = tuple(int(stride) // size for stride in given)
    if address % dtype.alignment and 0 not in shape:
        raise ValueError(f"Address {address:#x} is not aligned for {dtype}. Copy the array.")
    return Tensor(address, shape, strides, dtype, owner)
