"""DLPack's DLTensor, over tensors in host or device memory."""

import ctypes
from typing import Any, Protocol

_CPU, _CUDA = 1, 2
# DLPack's type codes, by NumPy's kind of dtype or else by the name that ml_dtypes gives it.
_TYPE_CODES = {
    "i": 0, "u": 1, "f": 2, "c": 5, "b": 6, "bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12,
}  # fmt: skip


class Memory(Protocol):
    """Where a library's tensors live. Each has NumPy's `shape`, `strides` and `dtype`."""

    device: str

    @property
    def stream(self) -> int: ...

    def address(self, tensor: Any) -> int: ...

    def extent(self, tensor: Any) -> tuple[int, int] | None: ...

    def restrided(self, tensor: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any: ...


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


class Described:
    """A tensor with the descriptor that a kernel is given, and is able to change."""

    def __init__(self, tensor: Any, memory: Memory) -> None:
        self.tensor, self._memory = tensor, memory
        dtype, size, rank = tensor.dtype, tensor.dtype.itemsize, len(tensor.shape)
        code = _TYPE_CODES.get(dtype.name, _TYPE_CODES.get(dtype.kind))
        if code is None or not dtype.isnative or any(step % size for step in tensor.strides):
            raise NotImplementedError(
                f"DLPack cannot describe an array of {dtype} with byte strides {tensor.strides}"
            )
        numbers = ctypes.c_int64 * max(rank, 1)
        self._shape = numbers(*tensor.shape)
        self._strides = numbers(*(step // size for step in tensor.strides))
        kind, _, index = memory.device.partition(":")
        device = (_CUDA, int(index or 0)) if kind == "cuda" else (_CPU, 0)
        self.descriptor = Descriptor(
            memory.address(tensor), *device, rank, code, 8 * size, 1, self._shape, self._strides, 0
        )
        self._given = self._fields()

    def _fields(self) -> dict[str, object]:
        """The descriptor's fields by their C names. No pointer that a kernel set is followed."""
        held = self.descriptor
        shape, strides = (ctypes.cast(p, ctypes.c_void_p).value for p in (held.shape, held.strides))
        return {
            "data": held.data,
            "device": (held.device_type, held.device_id),
            "ndim": held.ndim,
            "dtype": (held.code, held.bits, held.lanes),
            "shape": (shape, bytes(self._shape)),
            "strides": (strides, bytes(self._strides)),
            "byte_offset": held.byte_offset,
        }

    def changed(self) -> list[str]:
        """The fields that are no longer as they were given."""
        return [name for name, value in self._fields().items() if value != self._given[name]]

    def view(self) -> Any:
        """The view that the descriptor's rank, shape and strides now describe."""
        held, tensor, memory = self.descriptor, self.tensor, self._memory
        if not self.changed():
            return tensor
        if 0 <= held.ndim <= len(tensor.shape) and (not held.ndim or (held.shape and held.strides)):
            shape = tuple(held.shape[axis] for axis in range(held.ndim))
            steps = tuple(held.strides[axis] * tensor.dtype.itemsize for axis in range(held.ndim))
            if min(shape, default=0) >= 0:
                view = memory.restrided(tensor, shape, steps)
                whole, part = memory.extent(tensor), memory.extent(view)
                if not part or (whole and whole[0] <= part[0] and part[1] <= whole[1]):
                    return view
        raise RuntimeError("it left a descriptor that reaches outside its tensor")
