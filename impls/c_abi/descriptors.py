"""DLPack's DLTensor, over NumPy arrays."""

import ctypes
from typing import Any

from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

_CPU = 1
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_BFLOAT = 4


class Descriptor(ctypes.Structure):
    """DLTensor, with its two nested structs written out flat."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def describe(array: NDArray[Any]) -> Descriptor:
    """A descriptor of the array's own memory, which the caller keeps alive."""
    size = array.itemsize
    code = _BFLOAT if array.dtype.name == "bfloat16" else _TYPE_CODES.get(array.dtype.kind)
    if code is None or not array.dtype.isnative or any(step % size for step in array.strides):
        raise NotImplementedError(
            f"DLPack cannot describe an array of {array.dtype} with byte strides {array.strides}"
        )
    numbers = ctypes.c_int64 * max(array.ndim, 1)
    shape, strides = numbers(*array.shape), numbers(*(step // size for step in array.strides))
    return Descriptor(array.ctypes.data, _CPU, 0, array.ndim, code, 8 * size, 1, shape, strides, 0)


def described_view(descriptor: Descriptor, array: NDArray[Any]) -> NDArray[Any]:
    """The view of `array` that its descriptor describes, now that a kernel may have edited it."""
    if 0 <= descriptor.ndim <= array.ndim:
        shape = tuple(descriptor.shape[: descriptor.ndim])
        strides = tuple(step * array.itemsize for step in descriptor.strides[: descriptor.ndim])
        if (shape, strides) == (array.shape, array.strides):
            return array
        if min(shape, default=0) >= 0:
            # as_strided cannot carry a dtype that NumPy does not define itself, such as bfloat16.
            bits = array.view(f"u{array.itemsize}")
            view = as_strided(bits, shape, strides).view(array.dtype)
            (low, high), (start, stop) = byte_bounds(array), byte_bounds(view)
            if not view.size or (array.size and low <= start and stop <= high):
                return view
    raise RuntimeError("the in-place function left a descriptor that reaches outside its tensor")
