"""How a kernel is declared. Its one signature serves the launch, the simulator and the PTX checks.

A kernel's parameters are a NamedTuple whose fields have the types below, or `int` or `float`. The
host fills it with tensors of up to three axes, and the kernel receives each as a `View`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, NamedTuple, get_args, get_type_hints

import numpy as np

from .tensor import FLOAT32, FLOAT64, INT32, INT64, DType

MAX_THREADS = 256  # In a block of a streaming kernel.
MAX_CLUSTER = 8  # Blocks in a cluster: the most that every GPU with clusters allows.
COPY_RANK = 6
PACKET_BYTES = 16  # The widest load or store of one thread.

Data = Annotated[Any, "data"]  # A tensor of the call's dtype, or None.
Weight = Annotated[Any, "weight"]  # The same, but it may be float32 beside 16-bit data.
Single = Annotated[Any, "single"]  # A float32 tensor, or None.
Scratch = Annotated[Any, "scratch"]  # A float64 tensor, or None.
Index = Annotated[Any, "index"]  # An int64 tensor, or None.
Words = Annotated[Any, "words"]  # An int32 tensor.
Dims = Annotated[Any, "dims"]  # COPY_RANK integers.

FLOATS = ("float32", "float64", "float16", "bfloat16")
NARROW_FLOATS = ("float32", "float16", "bfloat16")

# Among the fields that a kernel reads, this name gives each element's place in its row.
PLACE = "place"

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


class Grid(NamedTuple):
    """The blocks of one launch, the threads of each, and how many blocks make a cluster."""

    blocks: int
    threads: int
    cluster: int = 1


class Reach(StrEnum):
    """The classes of width of a held kernel: what takes in the whole of a row."""

    WARP = "warp"  # Or a part of one, so a block has many rows.
    BLOCK = "block"
    CLUSTER = "cluster"
    # A longer row is cut into pieces. One launch folds them, and another sweeps them.
    FOLD = "fold"
    SWEEP = "sweep"

    @property
    def is_split(self) -> bool:
        """Whether a row may lie in several blocks."""
        return self not in (Reach.WARP, Reach.BLOCK)


class Variant(NamedTuple):
    """One compiled form of a kernel. A `packed` one loads and stores 128 bits at a time."""

    dtype: DType
    weight: DType
    packed: bool = False
    reach: Reach | None = None

    @property
    def width(self) -> int:
        """How many neighbouring elements make a packet, which one thread takes together."""
        return PACKET_BYTES // self.dtype.itemsize if self.packed else 1

    def element_type(self, kind: str) -> DType:
        """What a tensor field of some kind points to."""
        fixed: dict[str, DType] = {"single": FLOAT32, "scratch": FLOAT64, "index": INT64}
        return {"data": self.dtype, "weight": self.weight, "words": INT32, **fixed}[kind]

    def __str__(self) -> str:
        weight = f"+{self.weight}" if self.weight != self.dtype else ""
        return f"{self.dtype}{weight}-{self.reach or ('packed' if self.packed else 'strided')}"


@dataclass(frozen=True, eq=False)
class Kernel:
    """`build(variant)` gives the Python function, which takes one value of each of `parameters`.

    It has a packed variant for each dtype that it `packs`. A held kernel has only packed ones, for
    each of its `reaches`, which gives the most threads in a block.
    """

    name: str
    parameters: tuple[type, ...]
    build: Callable[[Variant], Function]
    dtypes: tuple[str, ...] = FLOATS
    packs: tuple[str, ...] = ()
    reaches: Mapping[Reach, int] = field(default_factory=dict)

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

    @cached_property
    def variants(self) -> tuple[Variant, ...]:
        """Every form in which the kernel can be launched."""
        pairs = [(dtype, dtype) for dtype in map(np.dtype, self.dtypes)]
        if "weight" in self.kinds[-1]:
            pairs += [(dtype, FLOAT32) for dtype, _ in pairs if dtype.itemsize == 2]
        if self.reaches:
            return tuple(Variant(*pair, True, reach) for pair in pairs for reach in self.reaches)
        every = (Variant(*pair, packed) for pair in pairs for packed in (False, True))
        return tuple(each for each in every if not each.packed or each.dtype.name in self.packs)

    def launch_bounds(self, variant: Variant) -> tuple[int, int]:
        """A block's most threads, and how many such blocks must fit on a multiprocessor at once.

        Three streaming blocks allow a thread 80 registers. float64 would spill there, and gets 128.
        """
        if variant.reach:
            return self.reaches[variant.reach], 1
        return MAX_THREADS, 2 if variant.dtype == FLOAT64 else 3


KERNELS: dict[str, Kernel] = {}
