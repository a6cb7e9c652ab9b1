"""Memory, streams, compilation and launches on a GPU."""

import math
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from cuda import core  # type: ignore[import-untyped, import-not-found, unused-ignore]
from numba import cuda
from numba.cuda import types
from numba.cuda.cudadrv import nvvm
from numba.cuda.cudadrv.driver import MemoryPointer, binding, driver
from numba.cuda.np.numpy_support import from_dtype
from numpy.typing import NDArray

from ..kernel import COPY_RANK, MAX_THREADS, Geometry, Kernel, View, element_type
from ..tensor import DType, Ints, Tensor, dense_strides

_LEGACY_STREAM = 1  # How the CUDA array interface spells stream 0.
_WAVES = 16  # A grid is at most this many times what the device holds at once.
_NO_TENSOR = (0, 0, 0, 0)
_CONTEXTS: dict[int, Any] = {}


def prepare() -> None:
    if not nvvm.is_available():
        raise RuntimeError(
            "The `cuda` extra is incomplete: NVIDIA's compiler, libNVVM, is missing. Run "
            "`pip install '.[cuda]'` in opconform's checkout, or use `cuda-sim`."
        )
    try:
        cuda.current_context()
    except Exception as error:  # Its type depends on which part of the driver is missing.
        lines = str(cuda.cuda_error() or error).strip().splitlines() or [type(error).__name__]
        raise RuntimeError(
            f"There is no usable GPU ({lines[0].rstrip('.:')}). Run on a machine with an NVIDIA "
            "GPU and its driver, or use `cuda-sim` to simulate the same kernels."
        ) from error


def _library(value: Any) -> Any:
    """PyTorch or CuPy, if the value is an array of theirs. Neither is imported for the asking."""
    for name, array in (("torch", "Tensor"), ("cupy", "ndarray")):
        if (module := sys.modules.get(name)) and isinstance(value, getattr(module, array)):
            return module
    return None


def interface(value: Any) -> dict[str, Any] | None:
    """The CUDA array interface of a device array, and None for anything else."""
    name = getattr(_library(value), "__name__", None)
    # PyTorch has no interface for a tensor that autograd tracks, and names no stream in it.
    source = value.detach() if name == "torch" else value
    found: dict[str, Any] | None = getattr(source, "__cuda_array_interface__", None)
    if found is not None and name == "torch":
        found["stream"] = sys.modules["torch"].cuda.current_stream(value.device).cuda_stream
    elif found is not None and cuda.devicearray.is_cuda_ndarray(value):
        found["strides"] = value.strides  # Numba's interface calls a broadcast array contiguous.
    return found


def first_element(array: Any, tensor: Tensor) -> Any:
    """A 0-d view of a device array's first element."""
    if _library(array):
        return array[(0,) * len(tensor.shape) + (...,)]
    stream = int(array.__cuda_array_interface__.get("stream") or 0)
    return _numba_array(tensor.view(()), array, _context(), _numba_stream(array, stream))


def _numba_array(tensor: Tensor, owner: Any, context: Any, stream: Any) -> Any:
    """A Numba array for a tensor without gaps, in memory that `owner` keeps alive."""
    size = tensor.dtype.itemsize
    memory = MemoryPointer(context, binding.CUdeviceptr(tensor.address), tensor.size * size, owner)
    strides = tuple(stride * size for stride in tensor.strides)
    return cuda.devicearray.DeviceNDArray(tensor.shape, strides, tensor.dtype, stream, memory)


def _numba_stream(array: Any, handle: int) -> Any:
    if not handle:
        return 0
    return array.stream if cuda.devicearray.is_cuda_ndarray(array) else cuda.external_stream(handle)


class Queue:
    """The memory and the launches of one call, all on the stream of its first device array."""

    def __init__(self, arrays: Sequence[tuple[Any, dict[str, Any]]]) -> None:
        self.context = _context()
        self.device = int(self.context.device.id)
        streams = [int(found.get("stream") or 0) for _, found in arrays] or [0]
        self.handle, *others = (0 if stream == _LEGACY_STREAM else stream for stream in streams)
        for _, found in arrays if _several_devices() else ():
            _check_device(found, self.device)
        for other in set(others) - {self.handle}:
            driver.cuStreamSynchronize(other)
        self.stream = core.LEGACY_DEFAULT_STREAM
        if self.handle:
            self.stream = core.Stream.from_handle(self.handle)
        self.first: Any = arrays[0][0] if arrays else None
        self.library = _library(self.first)

    def empty(self, shape: Ints, dtype: DType) -> Tensor:
        size = math.prod(shape) * dtype.itemsize
        if self.library and self.library.__name__ == "torch":
            kind = getattr(self.library, dtype.name)
            owner = self.library.empty(shape, dtype=kind, device=self.first.device)
            address = owner.data_ptr()
        elif self.library:
            owner = self.library.empty(shape, dtype)
            address = owner.data.ptr
        elif self.handle or not size:
            # A pool frees on the stream, and a result may outlive a stream that is not ours.
            owner = cuda.device_array(shape, dtype)
            address = owner.__cuda_array_interface__["data"][0]
        else:
            owner = _pool(self.device).allocate(size, stream=self.stream)
            address = int(owner.handle)
        return Tensor(address, shape, dense_strides(shape), dtype, owner)

    def upload(self, array: NDArray[Any]) -> Tensor:
        """A copy of a C-contiguous array, which the caller is then free to change."""
        tensor = self.empty(array.shape, array.dtype)
        if array.size:
            driver.cuMemcpyHtoDAsync(tensor.address, array.ctypes.data, array.nbytes, self.handle)
            driver.cuStreamSynchronize(self.handle)
        return tensor

    def download(self, tensor: Tensor) -> NDArray[Any]:
        """The values of a C-contiguous tensor."""
        array = np.empty(tensor.shape, tensor.dtype)
        if array.size:
            driver.cuMemcpyDtoHAsync(array.ctypes.data, tensor.address, array.nbytes, self.handle)
            driver.cuStreamSynchronize(self.handle)
        return array

    def export(self, tensor: Tensor) -> Any:
        """The device array for a tensor that `empty` gave, or for its transpose."""
        if self.library:
            return tensor.owner.T if tensor.transposed else tensor.owner
        stream = _numba_stream(self.first, self.handle)
        return _numba_array(tensor, tensor.owner, self.context, stream)

    def geometry(self, kernel: Kernel, dtype: DType) -> Geometry:
        return _loaded(kernel, dtype, self.device)[1]

    def launch(self, kernel: Kernel, dtype: DType, blocks: int, *parameters: Any) -> None:
        # Numba's own launch types and wraps each of some 40 scalars in Python, which takes longer
        # than most of these kernels run. It ends in this same call.
        function = _loaded(kernel, dtype, self.device)[0]
        core.launch(self.stream, _configuration(blocks), function, *flatten(kernel, parameters))


def signature(kernel: Kernel, dtype: DType) -> tuple[Any, ...]:
    """The Numba types of a kernel's parameters. Every scalar in them has 64 bits."""
    scalars = {
        "int": types.int64,
        "float": types.float64,
        "dims": types.UniTuple(types.int64, COPY_RANK),
    }

    def field(kind: str) -> Any:
        if kind in scalars:
            return scalars[kind]
        pointer = types.CPointer(from_dtype(element_type(kind, dtype)))
        return types.NamedTuple((pointer, types.int64, types.int64, types.int64), View)

    return tuple(
        types.BaseTuple.from_types([field(kind) for kind in kinds], parameter)
        for kinds, parameter in zip(kernel.kinds, kernel.parameters, strict=True)
    )


def flatten(kernel: Kernel, parameters: Sequence[Any]) -> list[int | float]:
    """The scalars that `signature` describes, in order. An int goes as 64 bits, as a float does."""
    flat: list[int | float] = []
    for kinds, parameter in zip(kernel.kinds, parameters, strict=True):
        if kinds.count("int") == len(kinds):
            flat += parameter
            continue
        for kind, value in zip(kinds, parameter, strict=True):
            if kind == "int":
                flat.append(value)
            elif kind == "float":
                flat.append(float(value))
            elif kind == "dims":
                flat += value
            elif value is None:
                flat += _NO_TENSOR
            else:
                flat.append(value.address)
                flat += (0, 0, 0, *value.strides)[-3:]
    return flat


def compile_kernel(kernel: Kernel, dtype: DType) -> Any:
    """Compile for the current device. Without LTO, the PTX that tests read is what gets linked."""
    jit = cuda.jit(signature(kernel, dtype), launch_bounds=MAX_THREADS, lto=False)
    (compiled,) = jit(kernel.build(dtype)).overloads.values()
    return compiled


@cache
def _loaded(kernel: Kernel, dtype: DType, device: int) -> tuple[Any, Geometry]:
    compiled = compile_kernel(kernel, dtype)
    resident = int(compiled.max_cooperative_grid_blocks(MAX_THREADS))
    return compiled.library.get_cufunc().kernel, Geometry(resident, resident * _WAVES)


@lru_cache(maxsize=1024)
def _configuration(blocks: int) -> Any:
    return core.LaunchConfig(grid=blocks, block=MAX_THREADS)


@cache
def _pool(device: int) -> Any:
    """Stream-ordered memory: cuMemAlloc and cuMemFree would wait for the device on every call."""
    return core.Device(device).memory_resource


def _context() -> Any:
    """Numba's current context. Numba's own look-up costs more than a launch."""
    if _CONTEXTS and (known := _CONTEXTS.get(int(binding.cuCtxGetCurrent()[1]))):
        return known
    try:
        context = cuda.current_context()
    except Exception:
        prepare()
        raise
    _CONTEXTS[int(context.handle)] = context
    return context


@cache
def _several_devices() -> bool:
    return len(cuda.gpus) > 1


def _check_device(found: dict[str, Any], device: int) -> None:
    if 0 in found["shape"]:
        return
    ordinal = binding.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    if (home := int(driver.cuPointerGetAttribute(ordinal, found["data"][0]))) != device:
        raise ValueError(
            f"An array is on GPU {home}, but the current device is GPU {device}. Put all the "
            "arrays on one device, and make it current."
        )
