"""Memory and launches in Numba's CUDA simulator, where device memory is the host's."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any
from unittest import mock

import numpy as np
from numba import cuda
from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray
from numpy.typing import NDArray

from ..kernel import Geometry, Grid, Kernel, Variant, View
from ..tensor import Description, DType, Ints, Tensor
from .simulator_blocks import Cluster
from .simulator_threads import THREADS, WARP

# Every simulated thread is a Python thread. With so few, launches are cheap, and tensors of a few
# dozen elements cross the boundaries of blocks, grids, runs and stages.
GEOMETRY = Geometry(resident=3, blocks=2, threads=THREADS, warp=WARP, share=4, run=1, fan=4)
CLUSTER = 2


def prepare() -> None:
    raise RuntimeError(
        "NUMBA_ENABLE_CUDASIM is set, so `cuda` would only be simulated. Unset it to use a GPU, "
        "or ask for `cuda-sim`."
    )


def describer(cls: type) -> Callable[[Any], Description | None]:
    """A function that describes a device array of some class, and gives None for anything else."""
    return _describe if issubclass(cls, FakeCUDAArray) else lambda value: None


def _describe(value: Any) -> Description:
    address, readonly = value.__array_interface__["data"]
    return address, 0, (tuple(value.shape), value.strides, True, value.dtype, not readonly)


class Stream:
    """Memory and copies for one call. `backends/gpu.py` says what each method does."""

    device = 0

    def __init__(self, first: Any, handles: Sequence[int], addresses: Sequence[int]) -> None:
        """The simulator has one device and no streams, so the arrays decide nothing."""

    def allocator(self, shape: Ints, dtype: DType) -> Callable[["Stream"], tuple[int, Any]]:
        # Filled so that a read of what was never written spoils a result, or leaves its table.
        poison = np.iinfo(dtype).min // 2 if dtype.kind in "iu" else np.nan
        return lambda stream: ((array := np.full(shape, poison, dtype)).ctypes.data, array)

    def exporter(self, tensor: Tensor) -> Callable[["Stream", list[int], list[Any]], Any]:
        at, transposed = tensor.buffer, tensor.transposed
        return lambda stream, addresses, owners: FakeCUDAArray(
            owners[at].T if transposed else owners[at]
        )

    def first_element(self, array: Any, address: int, tensor: Tensor) -> Any:
        return array[(0,) * len(tensor.shape) + (...,)]

    def clear(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, address: int, array: NDArray[Any]) -> None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def geometry(self, kernel: Kernel, variant: Variant) -> Geometry:
        return GEOMETRY

    def largest_cluster(self) -> int:
        return CLUSTER

    def resident(self, kernel: Kernel, variant: Variant, threads: int, cluster: int) -> int:
        return GEOMETRY.blocks

    def bind(
        self, kernel: Kernel, variant: Variant, grid: Grid, parameters: Sequence[Any]
    ) -> Callable[["Stream", Sequence[int]], None]:
        function = _simulated(kernel, variant)

        def launch(stream: Stream, addresses: Sequence[int]) -> None:
            arguments = [
                parameter._make(
                    _argument(*field, variant, addresses)
                    for field in zip(kinds, parameter, strict=True)
                )
                for kinds, parameter in zip(kernel.kinds, parameters, strict=True)
            ]
            manager = partial(Cluster, grid.cluster)
            with mock.patch("numba.cuda.simulator.kernel.BlockManager", manager):
                function[grid.blocks // grid.cluster, grid.threads](*arguments)

        return launch


@cache
def _simulated(kernel: Kernel, variant: Variant) -> Any:
    if variant not in kernel.variants:
        raise TypeError(f"{kernel.name} is not declared for {variant}")
    return cuda.jit(kernel.build(variant))


def _memory(tensor: Tensor, address: int) -> tuple[NDArray[Any], int]:
    flat, first = tensor.span()
    if not flat.size:
        return np.empty(0, tensor.dtype), 0
    raw = (ctypes.c_char * (flat.size * flat.dtype.itemsize)).from_address(address + flat.offset)
    return np.frombuffer(memoryview(raw), flat.dtype), first


def _argument(kind: str, value: Any, variant: Variant, addresses: Sequence[int]) -> Any:
    """A field as the kernel receives it. A GPU would misread whatever this refuses."""
    if kind == "float":
        return np.float64(value)
    if kind in ("int", "dims"):
        for number in value if kind == "dims" else (value,):
            if type(number) is not int or not -(2**63) <= number < 2**63:
                raise TypeError(f"{number!r} is not a 64-bit integer")
        return value
    if value is None:
        return View(None, 0, 0, 0)
    if value.dtype != variant.element_type(kind) or len(value.shape) > 3:
        raise TypeError(f"a {kind} field got {value.dtype} of shape {value.shape}")
    return View(_memory(value, addresses[value.buffer]), *value.three_strides)
