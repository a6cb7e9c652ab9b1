"""Memory and launches in Numba's CUDA simulator, where device memory is the host's."""

import ctypes
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray
from numpy.typing import NDArray

from ..kernel import MAX_THREADS, Geometry, Kernel, View, element_type
from ..tensor import DType, Ints, Tensor, from_interface

# Every simulated thread is a Python thread. With so few, launches are cheap, and tensors of a few
# dozen elements cross the boundaries of blocks, grids, runs and stages.
GEOMETRY = Geometry(resident=3, blocks=2, threads=4, warp=2, share=4, run=1, fan=4)

# The simulator spins while it waits for its threads, so each barrier costs a switch interval.
_SWITCH_SECONDS = 1e-6
_SHARED_BYTES = 4 * MAX_THREADS * 8  # The widest state, for every thread of the largest block.


def prepare() -> None:
    raise RuntimeError(
        "NUMBA_ENABLE_CUDASIM is set, so `cuda` would only be simulated. Unset it to use a GPU, "
        "or ask for `cuda-sim`."
    )


def interface(value: Any) -> dict[str, Any] | None:
    """The array interface of a device array, and None for anything else."""
    return dict(value.__array_interface__) if isinstance(value, FakeCUDAArray) else None


def first_element(array: Any, tensor: Tensor) -> Any:
    """A 0-d view of a device array's first element."""
    return array[(0,) * len(tensor.shape) + (...,)]


class Queue:
    """The memory and the launches of one call."""

    def __init__(self, arrays: Sequence[tuple[Any, dict[str, Any]]]) -> None:
        """The simulator has one device and no streams, so the arrays decide nothing."""

    def empty(self, shape: Ints, dtype: DType) -> Tensor:
        # Filled so that a read of what was never written spoils a result, or leaves its table.
        array = np.full(shape, np.nan if dtype.kind == "f" else -(2**40), dtype)
        return from_interface(array.__array_interface__, array)

    def upload(self, array: NDArray[Any]) -> Tensor:
        copy = array.copy()
        return from_interface(copy.__array_interface__, copy)

    def download(self, tensor: Tensor) -> NDArray[Any]:
        """The values of a C-contiguous tensor."""
        return _memory(tensor)[0].reshape(tensor.shape).copy()

    def export(self, tensor: Tensor) -> Any:
        """The device array for a tensor that `empty` gave, or for its transpose."""
        return FakeCUDAArray(tensor.owner.T if tensor.transposed else tensor.owner)

    def geometry(self, kernel: Kernel, dtype: DType) -> Geometry:
        return GEOMETRY

    def launch(self, kernel: Kernel, dtype: DType, blocks: int, *parameters: Any) -> None:
        arguments = [
            parameter._make(
                _argument(*field, dtype) for field in zip(kinds, parameter, strict=True)
            )
            for kinds, parameter in zip(kernel.kinds, parameters, strict=True)
        ]
        interval = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            # A GPU does not warn of overflow, and np.errstate would not reach the new threads.
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                _simulated(kernel, dtype)[blocks, GEOMETRY.threads, 0, _SHARED_BYTES](*arguments)
        finally:
            sys.setswitchinterval(interval)


@cache
def _simulated(kernel: Kernel, dtype: DType) -> Any:
    if dtype.name not in kernel.dtypes:
        raise TypeError(f"{kernel.name} is not declared for {dtype}")
    return cuda.jit(kernel.build(dtype))


def _memory(tensor: Tensor) -> tuple[NDArray[Any], int]:
    flat, first = tensor.span()
    if not flat.size:
        return np.empty(0, tensor.dtype), 0
    raw = (ctypes.c_char * (flat.size * flat.dtype.itemsize)).from_address(flat.address)
    return np.frombuffer(memoryview(raw), flat.dtype), first


def _argument(kind: str, value: Any, dtype: DType) -> Any:
    """A field as the kernel receives it. A GPU would misread whatever this refuses."""
    if kind == "float":
        return np.float64(value)
    if kind in ("int", "dims"):
        for number in value if kind == "dims" else (value,):
            if type(number) is not int or not -(2**63) <= number < 2**63:
                raise TypeError(f"{number!r} is not a 64-bit integer")
        return value
    if value is None:
        return View(((), 0), 0, 0, 0)
    if value.dtype != element_type(kind, dtype) or len(value.shape) > 3:
        raise TypeError(f"a {kind} field got {value.dtype} of shape {value.shape}")
    return View(_memory(value), *(0, 0, 0, *value.strides)[-3:])
