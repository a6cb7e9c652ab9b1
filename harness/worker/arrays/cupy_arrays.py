"""CuPy arrays, for ARRAYS = "cupy"."""

import re
from collections.abc import Callable
from typing import Any

import cupy
from numpy.typing import NDArray

from ...model.errors import UsageError
from .base import Arrays, Geometry, Inexpressible, Placed
from .strides import span


class CupyArrays(Arrays):
    def __init__(self, index: int) -> None:
        self.target = cupy.cuda.Device(index)
        self.target.use()
        self.device = f"cuda:{index}"

    def place(self, buffer: NDArray[Any], geometry: Geometry) -> Placed:
        try:
            storage = cupy.array(buffer)
        except (TypeError, ValueError) as error:
            raise Inexpressible(f"this CuPy has no {buffer.dtype}") from error
        size = buffer.itemsize
        strides = tuple(stride * size for stride in geometry.strides)
        first = storage.data + geometry.offset * size
        return Placed(cupy.ndarray(geometry.shape, buffer.dtype, first, strides), storage)

    def refill(self, placed: Placed, buffer: NDArray[Any]) -> None:
        placed.storage.set(buffer)
        self.wait(None)

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, cupy.ndarray)

    def read(self, tensor: Any) -> NDArray[Any]:
        values: NDArray[Any] = tensor.get()
        return values

    def extent(self, tensor: Any) -> tuple[int, int] | None:
        return span(tensor.data.ptr, tensor.shape, tensor.strides, tensor.itemsize)

    def release(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()

    def wait(self, results: object) -> None:
        self.target.synchronize()

    def is_lost(self) -> bool:
        try:
            self.wait(None)
        except RuntimeError:
            return True
        return False

    def seconds(self, call: Callable[[], object], repeats: int) -> float:
        return self._between_events(cupy.cuda.Event(), cupy.cuda.Event(), call, repeats)

    def _milliseconds(self, start: Any, stop: Any) -> float:
        return float(cupy.cuda.get_elapsed_time(start, stop))

    def versions(self) -> dict[str, str]:
        return {"cupy": str(cupy.__version__)}


def create(device: str | None) -> Arrays:
    named = re.fullmatch(r"(?:cuda|gpu)(?::(\d+))?", str(device or "cuda"))
    if not named:
        raise UsageError(f'CuPy cannot use DEVICE = {device!r}. Write "cuda" or "cuda:1".')
    try:
        return CupyArrays(int(named[1] or 0))
    except RuntimeError as error:
        raise UsageError(
            f"CuPy cannot use the device {named[0]}: {error}. Run on a machine with that GPU."
        ) from error
