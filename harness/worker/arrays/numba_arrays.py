"""Numba's device arrays, for ARRAYS = "numba": on a GPU, or in Numba's simulator."""

from collections.abc import Callable
from functools import cached_property
from importlib import metadata
from typing import Any

import numpy as np
from numba import config, cuda
from numpy.typing import NDArray

from ...model.errors import UsageError
from .base import SCRIBBLE, Arrays, Geometry, Placed
from .numpy_arrays import restrided, view
from .strides import span


def _versions() -> dict[str, str]:
    found = (d for name in ("numba", "numba-cuda") for d in metadata.distributions(name=name))
    return {distribution.name: distribution.version for distribution in found}


def _wrap(address: int, shape: tuple[int, ...], strides: Any, dtype: Any, owner: Any) -> Any:
    """A device array over existing memory. Slicing cannot give every layout."""
    # The array interface has no name for bfloat16 or an 8-bit float, so it is given their width.
    interface = {"shape": shape, "strides": strides, "typestr": f"<u{dtype.itemsize}", "version": 3}
    bits = cuda.from_cuda_array_interface(interface | {"data": (address, False)}, owner=owner)
    return type(bits)(bits.shape, bits.strides, dtype, gpu_data=bits.gpu_data)


def _address(tensor: Any) -> int:
    return int(tensor.__cuda_array_interface__["data"][0])


class NumbaArrays(Arrays):
    """Numba's arrays have no read-only flag, so a read-only layout is placed as a writable one."""

    def place(self, buffer: NDArray[Any], geometry: Geometry) -> Placed:
        size = buffer.itemsize
        bits = cuda.to_device(buffer.view(f"u{size}"))
        storage = _wrap(_address(bits), buffer.shape, None, buffer.dtype, bits)
        # A copy from pageable memory may return early, and a plug-in may have streams of its own.
        cuda.synchronize()
        strides = tuple(stride * size for stride in geometry.strides)
        address = _address(storage) + geometry.offset * size
        return Placed(_wrap(address, geometry.shape, strides, buffer.dtype, storage), storage)

    def refill(self, placed: Placed, buffer: NDArray[Any]) -> None:
        self._bytes(placed.storage).copy_to_device(buffer.view(np.uint8))
        cuda.synchronize()

    def _bytes(self, tensor: Any) -> Any:
        """All the bytes that a tensor spans."""
        start, stop = self.extent(tensor) or (0, 0)
        return _wrap(start, (stop - start,), None, np.dtype(np.uint8), tensor)

    def scribble(self, tensor: Any) -> None:
        memory = self._bytes(tensor)
        if memory.size == tensor.size * tensor.dtype.itemsize:  # Else others lie in between.
            memory.copy_to_device(np.full(memory.size, SCRIBBLE, np.uint8))

    def release(self) -> None:
        cuda.current_context().deallocations.clear()

    def address(self, tensor: Any) -> int:
        return _address(tensor)

    def restrided(self, tensor: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        """Another view from the same first element, with strides in bytes."""
        return _wrap(_address(tensor), shape, strides, tensor.dtype, tensor)

    @cached_property
    def _stream(self) -> Any:
        return cuda.stream()

    @property
    def stream(self) -> int:
        """The handle of a stream other than the default one, for native kernels."""
        return int(getattr(self._stream.handle, "value", self._stream.handle))

    def is_tensor(self, value: object) -> bool:
        return bool(getattr(value, "__cuda_ndarray__", False))

    def read(self, tensor: Any) -> NDArray[Any]:
        """Numba's own copy refuses negative strides, so this copies the bytes that it spans."""
        if (extent := self.extent(tensor)) is None:
            return np.empty(tensor.shape, tensor.dtype)
        self.wait(None)
        raw, offset = self._bytes(tensor).copy_to_host(), _address(tensor) - extent[0]
        return np.ndarray(tensor.shape, tensor.dtype, raw, offset, tensor.strides)

    def extent(self, tensor: Any) -> tuple[int, int] | None:
        return span(_address(tensor), tensor.shape, tensor.strides, tensor.dtype.itemsize)

    def wait(self, results: object) -> None:
        cuda.synchronize()

    def is_lost(self) -> bool:
        """After an illegal access, every call in the context fails."""
        try:
            cuda.synchronize()
        except cuda.cudadrv.driver.CudaAPIError:
            return True
        return False

    def seconds(self, call: Callable[[], object], repeats: int) -> float:
        start, stop = cuda.event(), cuda.event()
        return self._between_events(start, stop, call, repeats)

    def copy(self, target: Any, source: Any) -> None:
        target.copy_to_device(source)

    def versions(self) -> dict[str, str]:
        device = cuda.get_current_device()
        name = device.name.decode() if isinstance(device.name, bytes) else str(device.name)
        driver = ".".join(map(str, cuda.cudadrv.driver.driver.get_version()))
        return _versions() | {"gpu": name, "cuda-driver": driver}


class SimulatedArrays(Arrays):
    """The simulator's device arrays, which wrap NumPy's."""

    simulated = True
    stream = 0

    def place(self, buffer: NDArray[Any], geometry: Geometry) -> Placed:
        wrap = cuda.devicearray.FakeCUDAArray
        return Placed(wrap(view(buffer, geometry)), wrap(buffer))

    def refill(self, placed: Placed, buffer: NDArray[Any]) -> None:
        placed.storage[:] = buffer

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, cuda.devicearray.FakeCUDAArray)

    def read(self, tensor: Any) -> NDArray[Any]:
        return np.asarray(tensor.copy_to_host())

    def extent(self, tensor: Any) -> tuple[int, int] | None:
        size = tensor.dtype.itemsize
        return span(self.address(tensor), tuple(tensor.shape), tensor.strides, size)

    def scribble(self, tensor: Any) -> None:
        tensor._ary[...] = SCRIBBLE

    def address(self, tensor: Any) -> int:
        return int(tensor.__array_interface__["data"][0])

    def restrided(self, tensor: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        return type(tensor)(restrided(tensor._ary, shape, strides))

    def copy(self, target: Any, source: Any) -> None:
        target.copy_to_device(source)

    def versions(self) -> dict[str, str]:
        return _versions()


def create(device: str | None) -> Arrays:
    kind, _, number = (device or "cuda").partition(":")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise UsageError(f'Numba arrays cannot be on DEVICE = {device!r}. Use "cuda" or "cuda:N".')
    if config.ENABLE_CUDASIM:
        arrays: Arrays = SimulatedArrays()
    else:
        try:
            cuda.select_device(int(number or 0))
        except Exception as error:  # Its type depends on which part of the driver is missing.
            cause = " ".join(str(cuda.cuda_error() or error).split()[:40])
            raise UsageError(
                f"Numba cannot use GPU {number or 0} ({cause}). Run on a machine with an NVIDIA "
                "GPU. Kernels written in Numba can also be simulated: set NUMBA_ENABLE_CUDASIM=1."
            ) from error
        arrays = NumbaArrays()
    arrays.device = device or "cuda"
    return arrays
