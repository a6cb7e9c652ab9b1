"""NumPy arrays, which a plug-in gets unless it asks for another kind."""

import ctypes
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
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


def restrided(array: NDArray[Any], shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    """Another view from the same first element, with strides in bytes."""
    # as_strided cannot carry a dtype that NumPy does not define itself, such as bfloat16.
    return as_strided(array.view(f"u{array.itemsize}"), shape, strides).view(array.dtype)


class NumpyArrays(Arrays):
    stream = 0  # For native kernels, as are `address` and `restrided`.

    def place(self, buffer: NDArray[Any], geometry: Geometry) -> Placed:
        return Placed(view(buffer, geometry), buffer)

    def refill(self, placed: Placed, buffer: NDArray[Any]) -> None:
        placed.storage[:] = buffer

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, np.ndarray | np.generic)

    def read(self, tensor: Any) -> NDArray[Any]:
        return np.asarray(tensor)

    def address(self, tensor: Any) -> int:
        return int(tensor.ctypes.data)

    def restrided(self, tensor: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        return restrided(tensor, shape, strides)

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
