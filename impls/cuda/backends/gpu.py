"""Memory, streams, compilation and launches on a GPU."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

from cuda import core  # type: ignore[import-untyped, import-not-found, unused-ignore]
from numba import cuda
from numba.cuda import types
from numba.cuda.cudadrv import nvvm
from numba.cuda.cudadrv.driver import binding, driver
from numba.cuda.np.numpy_support import from_dtype
from numpy.typing import NDArray

from ..kernel import COPY_RANK, MAX_CLUSTER, MAX_THREADS, Geometry, Grid, Kernel, Variant, View
from ..tensor import BFLOAT16, Description, DType, Ints, Tensor
from .gpu_arrays import ArrayKind, kind_of
from .gpu_memory import BFLOAT16_BITS

THREADS = MAX_THREADS
CLUSTER_CAPABILITY = (9, 0)  # The first with clusters.
_WAVES = 16  # A grid is at most this many times what the device holds at once.
_NO_TENSOR = (0, 0, 0, 0)
_CONTEXTS: dict[int, tuple[Any, int]] = {}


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


def describer(cls: type) -> Callable[[Any], Description | None]:
    """A function that describes a device array of some class, and gives None for anything else."""
    return _kind(cls).describe


@cache
def _kind(cls: type) -> ArrayKind:
    return kind_of(cls)


class Stream:
    """Memory and copies for one call, on the stream of its first device array."""

    __slots__ = ("context", "device", "first", "handle", "kind", "native")

    def __init__(self, first: Any, handles: Sequence[int], addresses: Sequence[int]) -> None:
        # Numba's own look-up of the current context costs more than a launch.
        known = _CONTEXTS and _CONTEXTS.get(int(binding.cuCtxGetCurrent()[1]))
        self.context, self.device = known or _new_context()
        self.first, self.kind = first, _kind(type(first))  # type: ignore[arg-type]
        self.handle = handle = handles[0] if handles else 0
        self.native = _native_stream(handle, self.device)
        if _several_devices():
            _check_device(addresses, self.device)
        if handles.count(handle) < len(handles):
            for other in set(handles) - {handle}:
                driver.cuStreamSynchronize(other)

    def allocator(self, shape: Ints, dtype: DType) -> Callable[["Stream"], tuple[int, Any]]:
        """A function that gives the address of new memory, and the object that keeps it alive.

        Like the next method's, it serves any later stream whose first array is of the same class.
        """
        return self.kind.allocator(shape, dtype)

    def exporter(self, tensor: Tensor) -> Callable[["Stream", list[int], list[Any]], Any]:
        """A function of the buffers' addresses and owners that gives a result's device array."""
        return self.kind.exporter(tensor)

    def first_element(self, array: Any, address: int, tensor: Tensor) -> Any:
        """A 0-d view of the first element of the call's first device array."""
        return self.kind.first_element(self, array, address, tensor)

    def clear(self, address: int, size: int) -> None:
        driver.cuMemsetD8Async(address, 0, size, self.handle)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        driver.cuMemcpyHtoDAsync(address, array.ctypes.data, array.nbytes, self.handle)
        driver.cuStreamSynchronize(self.handle)

    def download(self, address: int, array: NDArray[Any]) -> None:
        driver.cuMemcpyDtoHAsync(array.ctypes.data, address, array.nbytes, self.handle)
        driver.cuStreamSynchronize(self.handle)

    def geometry(self, kernel: Kernel, variant: Variant) -> Geometry:
        return _loaded(kernel, variant, self.device)[1]

    def largest_cluster(self) -> int:
        return MAX_CLUSTER if _has_clusters(self.device) else 1

    def resident(self, kernel: Kernel, variant: Variant, threads: int, cluster: int) -> int:
        """How many such clusters, which may be single blocks, the device holds at once."""
        occupancy = _loaded(kernel, variant, self.device)[0].occupancy
        if cluster > 1:
            configuration = _configuration(Grid(cluster * cluster, threads, cluster))
            return int(occupancy.max_active_clusters(configuration, stream=self.native))
        blocks = occupancy.max_active_blocks_per_multiprocessor(threads, 0)
        return int(blocks * self.context.device.MULTIPROCESSOR_COUNT)

    def bind(
        self, kernel: Kernel, variant: Variant, grid: Grid, parameters: Sequence[Any]
    ) -> Callable[["Stream", Sequence[int]], None]:
        """A launch that lacks only a stream and the address of each buffer."""
        # Numba's own launch types and wraps each of some 40 scalars in Python, which takes longer
        # than most of these kernels run. It ends in the same call of core.launch.
        function = _loaded(kernel, variant, self.device)[0]
        scalars, pointers = flatten(kernel, parameters)
        template: list[Any] = [None, _configuration(grid), function, *scalars]
        first = len(template) - len(scalars)
        patches = [(first + place, buffer, int(scalars[place])) for place, buffer in pointers]

        def launch(stream: Stream, addresses: Sequence[int]) -> None:
            arguments = template.copy()
            arguments[0] = stream.native
            for place, buffer, offset in patches:
                arguments[place] = addresses[buffer] + offset if offset else addresses[buffer]
            core.launch(*arguments)

        return launch


def _configuration(grid: Grid) -> Any:
    if grid.cluster == 1:
        return core.LaunchConfig(grid=grid.blocks, block=grid.threads)
    clusters = grid.blocks // grid.cluster  # With a cluster, this is what its grid counts.
    return core.LaunchConfig(grid=clusters, cluster=grid.cluster, block=grid.threads)


def signature(kernel: Kernel, variant: Variant) -> tuple[Any, ...]:
    """The Numba types of a kernel's parameters. Every scalar in them has 64 bits."""
    scalars = {
        "int": types.int64,
        "float": types.float64,
        "dims": types.UniTuple(types.int64, COPY_RANK),
    }

    def field(kind: str) -> Any:
        if kind in scalars:
            return scalars[kind]
        dtype = variant.element_type(kind)
        pointer = types.CPointer(BFLOAT16_BITS if dtype == BFLOAT16 else from_dtype(dtype))
        return types.NamedTuple((pointer, types.int64, types.int64, types.int64), View)

    return tuple(
        types.BaseTuple.from_types([field(kind) for kind in kinds], parameter)
        for kinds, parameter in zip(kernel.kinds, kernel.parameters, strict=True)
    )


def flatten(
    kernel: Kernel, parameters: Sequence[Any]
) -> tuple[list[int | float], list[tuple[int, int]]]:
    """The scalars that `signature` describes, and the place and buffer of each pointer among them.

    A pointer holds only its offset so far. An int goes as 64 bits, as a float does.
    """
    scalars: list[int | float] = []
    pointers = []
    for kinds, parameter in zip(kernel.kinds, parameters, strict=True):
        for kind, value in zip(kinds, parameter, strict=True):
            if kind == "int":
                scalars.append(value)
            elif kind == "float":
                scalars.append(float(value))
            elif kind == "dims":
                scalars += value
            elif value is None:
                scalars += _NO_TENSOR
            else:
                pointers.append((len(scalars), value.buffer))
                scalars += (value.offset, *value.three_strides)
    return scalars, pointers


@cache
def _loaded(kernel: Kernel, variant: Variant, device: int) -> tuple[Any, Geometry]:
    """Compile for the current device. Without LTO, the PTX that tests read is what gets linked."""
    bounds = kernel.launch_bounds(variant)
    jit = cuda.jit(signature(kernel, variant), launch_bounds=bounds, lto=False)
    (compiled,) = jit(kernel.build(variant)).overloads.values()
    resident = int(compiled.max_cooperative_grid_blocks(bounds[0]))
    return compiled.library.get_cufunc().kernel, Geometry(resident, resident * _WAVES)


@lru_cache(maxsize=256)
def _native_stream(handle: int, device: int) -> Any:
    return core.Stream.from_handle(handle) if handle else core.LEGACY_DEFAULT_STREAM


def _new_context() -> tuple[Any, int]:
    """Numba's current context and its device, which are remembered."""
    try:
        context = cuda.current_context()
    except Exception:
        prepare()
        raise
    known = _CONTEXTS[int(context.handle)] = context, int(context.device.id)
    return known


@cache
def _has_clusters(device: int) -> bool:
    return bool(cuda.gpus[device].compute_capability >= CLUSTER_CAPABILITY)


@cache
def _several_devices() -> bool:
    return len(cuda.gpus) > 1


def _check_device(addresses: Sequence[int], device: int) -> None:
    ordinal = binding.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    for address in filter(None, addresses):  # An empty array has no address.
        if (home := int(driver.cuPointerGetAttribute(ordinal, address))) != device:
            raise ValueError(
                f"An array is on GPU {home}, but the current device is GPU {device}. Put all the "
                "arrays on one device, and make it current."
            )
