"""How a kernel is declared. Its one signature serves the launch, the simulator and the PTX checks.

A kernel's parameters are a NamedTuple whose fields have the types below, or `int` or `float`. The
host fills it with tensors of up to three axes, and the kernel receives each as a `View`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple, get_args, get_type_hints

from .tensor import FLOAT64, INT64, DType

MAX_THREADS = 256
COPY_RANK = 6

Data = Annotated[Any, "data"]  # A tensor of the call's dtype, or None.
Scratch = Annotated[Any, "scratch"]  # A float64 tensor, or None.
Index = Annotated[Any, "index"]  # An int64 tensor, or None.
Dims = Annotated[Any, "dims"]  # COPY_RANK integers.

FLOATS = ("float32", "float64", "float16")

# A value inside a kernel. Numba infers its type for each dtype.
Value = Any
Function = Callable[..., Any]


class View(NamedTuple):
    """A pointer and three strides. A tensor of lower rank has the last ones."""

    data: Any
    outer: int
    inner: int
    step: int


class Geometry(NamedTuple):
    """The shape of launches.

    `threads` make a block and `warp` of them load together; both are powers of two. `resident`
    blocks fill the device, and a grid has at most `blocks`. A thread is worth starting for `share`
    elements, and restarts its sum every `run` batches. One pass of a sort merges `fan` runs.
    """

    resident: int
    blocks: int
    threads: int = MAX_THREADS
    warp: int = 32
    share: int = 32
    run: int = 256
    fan: int = 16


@dataclass(frozen=True, eq=False)
class Kernel:
    """`build(dtype)` gives the Python function, which takes one value of each of `parameters`."""

    name: str
    parameters: tuple[type, ...]
    build: Callable[[DType], Function]
    dtypes: tuple[str, ...] = FLOATS

    def __post_init__(self) -> None:
        KERNELS[self.name] = self

    @cached_property
    def kinds(self) -> tuple[tuple[str, ...], ...]:
        """For each parameter, the kind of each field: "data", "int" and so on."""
        return tuple(
            tuple(
                get_args(hint)[1] if get_args(hint) else hint.__name__
                for hint in get_type_hints(parameter, include_extras=True).values()
            )
            for parameter in self.parameters
        )


KERNELS: dict[str, Kernel] = {}


def element_type(kind: str, dtype: DType) -> DType:
    """What a tensor field points to, in a kernel compiled for `dtype`."""
    return {"data": dtype, "scratch": FLOAT64, "index": INT64}[kind]
