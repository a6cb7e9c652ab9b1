"""Pointer mistakes, kept inside the buffer that holds the tensor so that they never crash."""

import contextlib
import ctypes
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .kernels import Array


def address(x: Array) -> int:
    """Where the first element is."""
    return int(x.ctypes.data)


def surroundings(x: Array) -> tuple[Array, int]:
    """The whole buffer behind a non-empty x as flat elements, and where x starts in it."""
    low, high = byte_bounds(x)
    owner: Any = x
    while owner is not None:
        # Some links of the chain, such as as_strided's, have no memory of their own.
        with contextlib.suppress(TypeError, ValueError, BufferError):
            held = owner if isinstance(owner, np.ndarray) else np.frombuffer(owner, np.uint8)
            start, stop = byte_bounds(held)
            if held.flags.forc and start <= low and high <= stop:
                low, high = start, stop
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    low += (address(x) - low) % x.itemsize
    count = (high - low) // x.itemsize
    memory = (ctypes.c_char * (count * x.itemsize)).from_address(low)
    return np.frombuffer(memory, x.dtype), (address(x) - low) // x.itemsize


def read(x: Array, strides: tuple[int, ...], shift: int = 0) -> Array:
    """What a kernel sees that takes x to have these strides, in bytes, and start `shift` later."""
    x = np.asarray(x)
    if not x.size or (strides == x.strides and not shift):
        return x
    memory, start = surroundings(x)
    grids = np.indices(x.shape, sparse=True)
    offsets = sum(grid * (step // x.itemsize) for grid, step in zip(grids, strides, strict=True))
    return np.asarray(memory[(start + shift + offsets) % len(memory)])


def write(x: Array, offset: int, values: Array) -> None:
    """Write consecutive elements from `offset` past x's first, as far as the buffer reaches."""
    if x.size and x.flags.writeable:
        memory, start = surroundings(x)
        positions = start + offset + np.arange(len(values))
        inside = (positions >= 0) & (positions < len(memory))
        memory[positions[inside]] = values[inside]


def packed_strides(x: Array) -> tuple[int, ...]:
    """The strides that x would have in C order."""
    return tuple(x.itemsize * int(np.prod(x.shape[axis + 1 :])) for axis in range(x.ndim))
