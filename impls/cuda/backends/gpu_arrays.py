"""The device arrays of each library: how to describe one, and how to make results of its kind."""

import math
import sys
from functools import cache
from typing import Any

import numpy as np
from cuda import core  # type: ignore[import-untyped, import-not-found, unused-ignore]
from numba import cuda
from numba.cuda.cudadrv.driver import MemoryPointer, binding

from ..tensor import Description, DType, Ints, Tensor

_LEGACY_STREAM = 1  # How the CUDA array interface spells stream 0.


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

    def allocate(self, stream: Any, shape: Ints, dtype: DType) -> tuple[int, Any]:
        size = math.prod(shape) * dtype.itemsize
        if stream.handle or not size:
            # A pool frees on the stream, and a result may outlive a stream that is not ours.
            owner = cuda.device_array(size, np.uint8)
            return owner.__cuda_array_interface__["data"][0], owner
        owner = _pool(stream.device).allocate(size, stream=stream.native)
        return int(owner.handle), owner

    def export(self, stream: Any, owner: Any, address: int, tensor: Tensor) -> Any:
        size = tensor.dtype.itemsize
        pointer = binding.CUdeviceptr(address)
        memory = MemoryPointer(stream.context, pointer, tensor.size * size, owner)
        strides = tuple([stride * size for stride in tensor.strides])
        own = self._numba_stream(stream) if stream.handle else 0
        return cuda.devicearray.DeviceNDArray(tensor.shape, strides, tensor.dtype, own, memory)

    def _numba_stream(self, stream: Any) -> Any:
        return cuda.external_stream(stream.handle)

    def first_element(self, stream: Any, array: Any, address: int, tensor: Tensor) -> Any:
        return self.export(stream, array, address, tensor.view(()))


class _Numba(ArrayKind):
    def _strides(self, value: Any, interface: dict[str, Any]) -> Any:
        return value.strides  # Numba's interface calls a broadcast array contiguous.

    def _numba_stream(self, stream: Any) -> Any:
        return stream.first.stream


class _CuPy(ArrayKind):
    def allocate(self, stream: Any, shape: Ints, dtype: DType) -> tuple[int, Any]:
        owner = sys.modules["cupy"].empty(shape, dtype)
        return owner.data.ptr, owner

    def export(self, stream: Any, owner: Any, address: int, tensor: Tensor) -> Any:
        return owner.T if tensor.transposed else owner

    def first_element(self, stream: Any, array: Any, address: int, tensor: Tensor) -> Any:
        return array[(0,) * len(tensor.shape) + (...,)]


class _Torch(_CuPy):
    """PyTorch's array interface is slow, names no stream, and refuses what autograd tracks."""

    def describe(self, value: Any) -> Description | None:
        if not value.is_cuda:
            return None
        # The public current_stream() builds a Python object, which costs as much as a launch.
        handle = sys.modules["torch"]._C._cuda_getCurrentRawStream(value.get_device())
        dtype = _numpy_dtype(value.dtype)
        layout = value.shape, value.stride(), False, dtype, not value.requires_grad
        return value.data_ptr(), handle, layout

    def allocate(self, stream: Any, shape: Ints, dtype: DType) -> tuple[int, Any]:
        owner = stream.first.new_empty(shape, dtype=_torch_dtype(dtype))
        return owner.data_ptr(), owner


def kind_of(cls: type) -> ArrayKind:
    """The kind for a class of values. Neither PyTorch nor CuPy is imported for the asking."""
    for name, array, kind in (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy)):
        if (module := sys.modules.get(name)) and issubclass(cls, getattr(module, array)):
            return kind()
    return _Numba() if issubclass(cls, cuda.devicearray.DeviceNDArrayBase) else ArrayKind()


@cache
def _numpy_dtype(dtype: Any) -> DType:
    return np.dtype(str(dtype).removeprefix("torch."))


@cache
def _torch_dtype(dtype: DType) -> Any:
    return getattr(sys.modules["torch"], dtype.name)


@cache
def _pool(device: int) -> Any:
    """Stream-ordered memory: cuMemAlloc and cuMemFree would wait for the device on every call."""
    return core.Device(device).memory_resource
