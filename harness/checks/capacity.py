"""Whether the machine has the time and the memory for a large call."""

import math
import signal
from collections import defaultdict

import psutil

from ...reference.axes import lengths
from ...reports.reasons import Gap, Reason
from ..generate.large import LARGE
from ..model.case import numpy_dtype
from ..model.protocol import Reply, Request, Role

# From this many elements, running out of memory is the machine's fault and not the kernel's.
MAY_EXHAUST_MEMORY = 1 << 23

# Above this many elements a call waits for other judges, and is held to the memory that is free.
NEEDS_ALL_MEMORY = 1 << 27

# The shares of the free memory that a call's tensors may need, and that the call may take in all.
_FOR_TENSORS, _FOR_A_CALL = 0.85, 0.9

_OUT_OF_MEMORY = (
    "memoryerror",
    "out of memory",
    "allocate memory",
    "resource_exhausted",
    "bad_alloc",
)


def _result_sizes(request: Request) -> list[int]:
    return [math.prod(lengths(axes)) for axes in request.axes if axes is not None]


def elements_of(request: Request) -> int:
    """The size of the largest input or result."""
    return max([request.case.elements, *_result_sizes(request)])


def memory_limit(elements: int) -> int | None:
    """The bytes that a call is held to, so that it raises before the system starts killing."""
    is_held = elements > NEEDS_ALL_MEMORY
    return int(psutil.virtual_memory().available * _FOR_A_CALL) if is_held else None


def lack_of_memory(request: Request, elements: int) -> Gap | None:
    if elements <= NEEDS_ALL_MEMORY:
        return None
    given = sum(array.size * array.values.itemsize for array in request.case.tensors.values())
    needed = given + sum(_result_sizes(request)) * numpy_dtype(request.case.dtype).itemsize
    fits = needed <= psutil.virtual_memory().available * _FOR_TENSORS
    return None if fits else Gap(Reason.NO_MEMORY, count=elements)


def ran_out_of_memory(reply: Reply, elements: int) -> bool:
    if elements < MAY_EXHAUST_MEMORY:
        return False
    said = f"{' '.join(reply.error_types)} {reply.message}".lower()
    raised = reply.outcome == "raised" and any(sign in said for sign in _OUT_OF_MEMORY)
    return raised or reply.signal == signal.SIGKILL


class Pace:
    """The seconds for each element that large calls took, by which a larger one is foreseen."""

    def __init__(self) -> None:
        self._seen: defaultdict[Role, list[tuple[int, float]]] = defaultdict(list)

    def enter(self, role: Role, elements: int, seconds: float) -> None:
        if elements > LARGE // 16:
            self._seen[role].append((elements, seconds / elements))

    def lack_of_time(self, role: Role, elements: int, timeout: float) -> Gap | None:
        if elements <= LARGE or not (seen := self._seen[role]):
            return None
        biggest = max(size for size, _ in seen)
        pace = min(each for size, each in seen if 4 * size >= biggest)
        is_slow = biggest < elements / 2 and pace * elements > timeout / 3
        return Gap(Reason.TOO_SLOW, count=elements) if is_slow else None
