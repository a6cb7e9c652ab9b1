"""Numba's device arrays, for ARRAYS = "numba": on a GPU, or in Numba's simulator."""

from collections.abc import Callable
from importlib import metadata
from typing import Any

import numpy as np
from numba import config, cuda
from numpy.typing import NDArray

from ...model.errors import UsageError
from .base import Arrays, Geometry, Inexpressible, Placed
from .numpy_arrays import view
from .strides import span


def _versions() -> dict[str, str]:
    found = (d for name in ("numba", "numba-cuda") for d in metadata.distributions(name=name))
    return {distribution.name: distribution.version for distribution in found}


def _wrap(address: int, shape: tuple[int, ...], strides: Any, dtype: Any, owner: Any) -> Any:
    """A device array over existing memory. Slicing cannot give every layout."""
    interface = {"shape": shape, "strides": strides, "typestr": dtype.str, "version": 3}
    return cuda.from_cuda_array_interface(interface | {"data": (address, False)}, owner=owner)


def _address(tensor: Any) -> int:
    return int(tensor.__cuda_array_interface__["data"][0])


class NumbaArrays(Arrays):
    """Numba's arrays have no read-only flag, so a read-only layout is placed as a writable one."""

    def place(self, buffer: NDArray[Any], geometry: Geometry) -> Placed:
        if buffer.dtype.kind not in "fiu":
            raise Inexpressible(f"the CUDA array interface has no {buffer.dtype}")
        storage, size = cuda.to_device(buffer), buffer.itemsize
        # A copy from pageable memory may return early, and a plug-in may have streams of its own.
        cuda.synchronize()
        strides = tuple(stride * size for stride in geometry.strides)
        address = _address(storage) + geometry.offset * size
        return Placed(_wrap(address, geometry.shape, strides, buffer.dtype, storage), storage)

    def refill(self, placed: Placed, buffer: NDArray[Any]) -> None:
        placed.storage.copy_to_device(buffer)
        cuda.synchronize()

    def is_tensor(self, value: object) -> bool:
        return bool(getattr(value, "__cuda_ndarray__", False))

    def read(self, tensor: Any) -> NDArray[Any]:
        """Numba's own copy refuses negative strides, so this copies the bytes that it spans."""
        if (extent := self.extent(tensor)) is None:
            return np.empty(tensor.shape, tensor.dtype)
        self.wait(None)
        start, stop = extent
        raw = _wrap(start, (stop - start,), None, np.dtype(np.uint8), tensor).copy_to_host()
        return np.ndarray(tensor.shape, tensor.dtype, raw, _address(tensor) - start, tensor.strides)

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
        address = tensor.__array_interface__["data"][0]
        return span(address, tuple(tensor.shape), tensor.strides, tensor.dtype.itemsize)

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
                "GPU, or set NUMBA_ENABLE_CUDASIM=1 to simulate one, as `cuda-sim` does."
            ) from error
        arrays = NumbaArrays()
    arrays.device = device or "cuda"
    return arrays
