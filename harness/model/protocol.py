"""The messages between a judge and its worker. They carry plain data, never a plug-in's objects."""

import pickle
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...reference.axes import Axes
from ...reports.reasons import Gap
from ...reports.results import Function, Implementation
from .case import Array, Case
from .domain import Domain
from .sources import Source

Role = Literal["forward", "gradient", "shape", "in_place"]
Outcome = Literal["returned", "raised", "unsupported", "not_exercised", "crash", "timeout"]

HEADER = struct.Struct("<Q")

# Sent ahead of a reply, to say that the call is busy compiling and has not hung.
COMPILING = None

# How a device was lost: to an assert in a kernel, before the kernel was called, or otherwise.
Fault = Literal["asserted", "while_placing", "other"]


def encode(message: object, dumps: Any = pickle.dumps) -> bytes:
    body: bytes = dumps(message, protocol=5)
    return HEADER.pack(len(body)) + body


@dataclass(frozen=True)
class Load:
    """An order to import a plug-in. `ops`, `dtypes` and `precision` are what the user asked for."""

    source: Source
    specs: tuple[str, ...] = ()
    device: str | None = None
    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    precision: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Description:
    """A loaded plug-in: its functions by operator and role, and its limits.

    `gaps` has, by operator, what the plug-in seems to hold in vain. `dtypes` has the
    operators that take fewer dtypes than the plug-in as a whole.
    """

    implementation: Implementation
    functions: Mapping[str, Mapping[Role, Function]]
    max_elements: int | None = None
    max_cases: int | None = None
    domains: Mapping[str, Domain] = field(default_factory=dict)
    gaps: Mapping[str, tuple[Gap, ...]] = field(default_factory=dict)
    dtypes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def uses_accelerator(self) -> bool:
        return self.implementation.device != "cpu" and not self.implementation.simulated

    def dtypes_of(self, op: str) -> tuple[str, ...]:
        return self.dtypes.get(op, tuple(self.implementation.dtypes))


@dataclass(frozen=True)
class Request:
    """One call. `axes` are those expected of each result, by which a long one is packed.

    With `keep`, its buffers and results stay alive for the next call to `refill` and check; that
    call may first `scribble` over those results, as their owner is free to.

    A gradient request with `second` asks for second derivatives: the gradients of the sum, over the
    inputs that it names, of the dot product of that array with the input's gradient.
    """

    op: str
    role: Role
    case: Case
    axes: tuple[Axes | None, ...] = ()
    keep: bool = False
    refill: bool = False
    scribble: bool = False
    timed: bool = False
    memory_limit: int | None = None
    second: Mapping[str, Array] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Timing:
    """Time `repeats` runs of the call that the last request kept.

    With `axes`, run it once more and return its results. With `traffic`, time instead the reading
    or copying of that many bytes.
    """

    repeats: int
    axes: tuple[Axes | None, ...] = ()
    traffic: tuple[Literal["read", "copy"], int] | None = None


class Result(NamedTuple):
    """A returned tensor, packed without loss.

    `packed` has the first element that holds each stored entry. Elements whose bits differ from
    their entry's follow by flat position, unless there were too many to list them all.
    """

    shape: tuple[int, ...]
    dtype: str
    packed: Array | None
    positions: NDArray[np.int64] | None = None
    others: NDArray[Any] | None = None
    complete: bool = True
    span: tuple[int, int] | None = None
    dense: bool = True
    python_number: bool = False

    def bits(self) -> list[bytes]:
        parts = (self.packed.values if self.packed else None, self.positions, self.others)
        return [part.tobytes() for part in parts if part is not None]


@dataclass(frozen=True)
class Writes:
    """How many of a buffer's elements a call changed: the tensor's own, and those around them."""

    inside: int
    outside: int


class Reply(NamedTuple):
    """`results` has one entry for each output or gradient returned; text describes a non-tensor.

    `gap` says why a call is unsupported or not exercised, where `message` is not the whole reason.
    After a `fault` the worker must start again.
    """

    outcome: Outcome
    message: str = ""
    error_types: tuple[str, ...] = ()
    log: str = ""
    results: tuple[Result | str | None, ...] = ()
    malformed: str = ""
    shapes: tuple[tuple[int | str, ...] | None, ...] = ()
    equalities: tuple[tuple[int | str, int | str], ...] = ()
    changes: Mapping[str, Writes] = {}
    spans: Mapping[str, tuple[int, int]] = {}
    after: Result | None = None
    earlier_spans: tuple[tuple[int, int], ...] = ()
    earlier_changed: bool = False
    seconds: float = 0.0
    gap: Gap | None = None
    fault: Fault | None = None
    signal: int = 0  # That which killed the worker.
    remark: str = ""  # What the verdict line must say about how this call ran.
