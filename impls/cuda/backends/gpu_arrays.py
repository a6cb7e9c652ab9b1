"""The device arrays of each library: how to describe one, and how to make results of its kind."""

import math
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from cuda import core  # type: ignore[import-untyped, import-not-found, unused-ignore]
from numba import cuda
from numba.cuda.cudadrv.driver import MemoryPointer, binding

from ..tensor import Description, DType, Ints, Tensor

_LEGACY_STREAM = 1  # How the CUDA array interface spells stream 0.

Allocator = Callable[[Any], tuple[int, Any]]
Exporter = Callable[[Any, list[int], list[Any]], Any]


class ArrayKind:
    """Any array with the CUDA array interface. Its results are Numba's arrays."""

    def describe(self, value: Any) -> Description | None:
        if (found := getattr(value, "__cuda_array_interface__", None)) is None:
            return None
        if found.get("mask") is not None:
            raise ValueError("A device array must have no mask.")
        dtype = np.dtype(found["typestr"])
        if dtype.kind == "V":  # The interface has no name for bfloat16.
            dtype = np.dtype(getattr(value, "dtype", dtype))
        address, readonly = found["data"]
        strides, handle = self._strides(value, found), int(found.get("stream") or 0)
        layout = tuple(found["shape"]), strides and tuple(strides), True, dtype, not readonly
        return int(address or 0), 0 if handle == _LEGACY_STREAM else handle, layout

    def _strides(self, value: Any, interface: dict[str, Any]) -> Any:
        return interface.get("strides")

    def allocator(self, shape: Ints, dtype: DType) -> Allocator:
        return partial(self._allocate, math.prod(shape) * dtype.itemsize)

    def _allocate(self, size: int, stream: Any) -> tuple[int, Any]:
        if stream.handle or not size:
            # A pool frees on the stream, and a result may outlive a stream that is not ours.
            owner = cuda.device_array(size, np.uint8)
            return owner.__cuda_array_interface__["data"][0], owner
        owner = _pool(stream.device).allocate(size, stream=stream.native)
        return int(owner.handle), owner

    def exporter(self, tensor: Tensor) -> Exporter:
        at = tensor.buffer
        return lambda stream, addresses, owners: self._wrap(
            stream, owners[at], addresses[at], tensor
        )

    def _wrap(self, stream: Any, owner: Any, address: int, tensor: Tensor) -> Any:
        size = tensor.dtype.itemsize
        pointer = binding.CUdeviceptr(address)
        memory = MemoryPointer(stream.context, pointer, tensor.size * size, owner)
        strides = tuple([stride * size for stride in tensor.strides])
        own = self._numba_stream(stream) if stream.handle else 0
        return cuda.devicearray.DeviceNDArray(tensor.shape, strides, tensor.dtype, own, memory)

    def _numba_stream(self, stream: Any) -> Any:
        return cuda.external_stream(stream.handle)

    def first_element(self, stream: Any, array: Any, address: int, tensor: Tensor) -> Any:
        return self._wrap(stream, array, address, tensor.view(()))


class _Numba(ArrayKind):
    def _strides(self, value: Any, interface: dict[str, Any]) -> Any:
        return value.strides  # Numba's interface calls a broadcast array contiguous.

    def _numba_stream(self, stream: Any) -> Any:
        return stream.first.stream


class _CuPy(ArrayKind):
    def allocator(self, shape: Ints, dtype: DType) -> Allocator:
        empty = sys.modules["cupy"].empty
        return lambda stream: ((owner := empty(shape, dtype)).data.ptr, owner)

    def exporter(self, tensor: Tensor) -> Exporter:
        at = tensor.buffer
        if tensor.transposed:
            return lambda stream, addresses, owners: owners[at].T
        return lambda stream, addresses, owners: owners[at]

    def first_element(self, stream: Any, array: Any, address: int, tensor: Tensor) -> Any:
        return array[(0,) * len(tensor.shape) + (...,)]


class _Torch(_CuPy):
    """PyTorch's array interface is slow, names no stream, and refuses what autograd tracks."""

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]

    def describe(self, value: Any) -> Description | None:
        if not value.is_cuda:
            return None
        # The public current_stream() builds a Python object, which costs as much as a launch.
        handle = self._torch._C._cuda_getCurrentRawStream(value.get_device())
        layout = value.shape, value.stride(), False, value.dtype, not value.requires_grad
        return value.data_ptr(), handle, layout

    def allocator(self, shape: Ints, dtype: DType) -> Allocator:
        own = getattr(self._torch, dtype.name)
        return lambda stream: ((new := stream.first.new_empty(shape, dtype=own)).data_ptr(), new)


def kind_of(cls: type) -> ArrayKind:
    """The kind for a class of values. Neither PyTorch nor CuPy is imported for the asking."""
    for name, array, kind in (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy)):
        if (module := sys.modules.get(name)) and issubclass(cls, getattr(module, array)):
            return kind()
    return _Numba() if issubclass(cls, cuda.devicearray.DeviceNDArrayBase) else ArrayKind()


@cache
def _pool(device: int) -> Any:
    """Stream-ordered memory: cuMemAlloc and cuMemFree would wait for the device on every call."""
    return core.Device(device).memory_resource
