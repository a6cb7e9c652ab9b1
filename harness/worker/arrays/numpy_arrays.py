"""NumPy arrays, which a plug-in gets unless it asks for another kind."""

import ctypes
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from .base import SCRIBBLE, Arrays, Geometry, Placed


def address(array: NDArray[Any]) -> int:
    """Where a writable, contiguous array starts. NumPy's own ways to ask are slow."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.reshape(-1).view(np.uint8).data))


def view(buffer: NDArray[Any], geometry: Geometry, writable: bool = False) -> NDArray[Any]:
    """The array that a geometry describes, over a flat buffer."""
    shape, strides, offset, readonly = geometry
    size = buffer.itemsize
    steps = [stride * size for stride in strides]
    array = np.ndarray(shape, buffer.dtype, buffer.view(np.uint8), offset * size, steps)
    if readonly and not writable:
        array.flags.writeable = False
    return array


class NumpyArrays(Arrays):
    def place(self, buffer: NDArray[Any], geometry: Geometry) -> Placed:
        return Placed(view(buffer, geometry), buffer)

    def refill(self, placed: Placed, buffer: NDArray[Any]) -> None:
        placed.storage[:] = buffer

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, np.ndarray | np.generic)

    def read(self, tensor: Any) -> NDArray[Any]:
        return np.asarray(tensor)

    def scribble(self, tensor: Any) -> None:
        if tensor.flags.writeable:
            tensor[...] = SCRIBBLE

    def extent(self, tensor: Any) -> tuple[int, int] | None:
        if not (isinstance(tensor, np.ndarray) and tensor.size):
            return None
        if tensor.flags.carray and type(tensor) is np.ndarray and tensor.dtype.kind == "f":
            return (start := address(tensor)), start + tensor.nbytes
        return byte_bounds(tensor)


def create(device: str | None) -> Arrays:
    arrays = NumpyArrays()
    arrays.device = device or "cpu"
    return arrays
