"""One operator of one plug-in, as the checks call it."""

import errno
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import psutil

from ...reference.axes import lengths
from ...reference.definition import Definition
from ...reports.results import Function
from ..generate.large import LARGE
from ..model import machine
from ..model.case import Case, numpy_dtype
from ..model.domain import Domain
from ..model.errors import UsageError
from ..model.protocol import Reply, Request, Role
from ..model.structure import Scope
from ..worker.client import Worker

# Each crash costs a restart, so a clause that has crashed this often is not tried again. An invalid
# call counts double if it crashes, and half if it is let through.
_CRASHES_PER_CLAUSE = 2

# What a call may take for each element, beyond --timeout. It covers making and packing tensors.
_SECONDS_PER_ELEMENT = 2e-7

# From this many elements, running out of memory is the machine's fault and not the kernel's.
_MAY_EXHAUST_MEMORY = 1 << 23

# Above this many elements a call waits for other judges, and is held to the memory that is free.
_NEEDS_ALL_MEMORY = 1 << 27


_TIMED_OUT, _CRASHED = "timed out on an earlier case", "failed too badly on earlier cases"
GIVING_UP = (_TIMED_OUT, _CRASHED)
_DISK_FULL = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT)))


class Likeness(NamedTuple):
    """The calls that a time-out rules out. An empty field stands for any."""

    role: Role
    clause: str = ""
    dtype: str = ""
    scenario: str = ""


@dataclass
class Subject:
    """It remembers crashes and time-outs, so that cases like those are not tried without end.

    `remarks` are what the worker said of its calls.
    """

    definition: Definition
    worker: Worker
    shapes: Sequence[Mapping[str, int]] = ()  # The user's own sizes for named dimensions.
    timeouts: list[Likeness] = field(default_factory=list)
    remarks: set[str] = field(default_factory=set)
    wrong_afresh: set[Role] = field(default_factory=set)
    crashes: defaultdict[tuple[Role, str, str], float] = field(
        default_factory=lambda: defaultdict(float)
    )
    last_forward: tuple[Case, Reply] | None = None
    _returned: set[Role] = field(default_factory=set)
    _kernel_seconds: float = 0.0
    _ahead: dict[Request, Reply] = field(default_factory=dict)
    _paces: dict[Role, list[tuple[int, float]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.op = self.definition.operator
        self.functions = self.worker.description.functions.get(self.op.name, {})
        self.domain = self.worker.description.domains.get(self.op.name, Domain())
        if self.domain.precision != self.definition.precision:
            self.definition = replace(self.definition, precision=self.domain.precision)

    def names(self, role: Role, parameter: str) -> bool:
        return role in self.functions and parameter in self.functions[role].parameters.values()

    @cached_property
    def scope(self) -> Scope:
        """The forward function's parameters decide what varies; without one, another's do."""
        first: Function | None = next(iter(self.functions.values()), None)
        free = Scope.whole(self.op).free
        cotangents = set(self.op.cotangents.values())
        if first:
            free = free & set(first.parameters.values())
        gradient = self.functions.get("gradient")
        taken = {
            c for c in cotangents if gradient and (gradient.autograd or self.names("gradient", c))
        }
        shapes = (*getattr(self.definition, "shapes", ()), *self.own_shapes)
        return Scope(self.op, free - cotangents | taken, self.domain, shapes, bool(gradient))

    @property
    def own_shapes(self) -> list[Mapping[str, int]]:
        """Those of the user's shapes that name only this operator's dimensions."""
        return [each for each in self.shapes if each.keys() <= set(self.op.dimensions)]

    @cached_property
    def gradient_needs_forward(self) -> bool:
        outputs = (self.names("gradient", output.name) for output in self.op.outputs)
        return self.functions["gradient"].autograd or any(outputs)

    @property
    def takes_subsets(self) -> bool:
        gradient = self.functions.get("gradient")
        return bool(gradient and (gradient.autograd or self.names("gradient", "wrt")))

    def clock(self) -> float:
        """Seconds of our own work and of the kernel's, which a busy machine hardly changes."""
        return time.process_time() + self._kernel_seconds

    @contextmanager
    def retrying(self) -> Iterator[None]:
        """Within this, no earlier crash or time-out keeps a call from being made."""
        self.crashes.clear()
        self.last_forward = None
        earlier, self.timeouts = self.timeouts, []
        try:
            yield
        finally:
            self.timeouts = earlier

    def narrow_last_timeout(self, scenario: str) -> None:
        """Let it rule out only the cases of one scenario."""
        self.timeouts[-1] = self.timeouts[-1]._replace(scenario=scenario)

    @contextmanager
    def calling_ahead(self, calls: Sequence[tuple[Request, str]]) -> Iterator[None]:
        """Make small calls while the body does other work, and keep their replies for `call`.

        Waking the other process for each would take longer than most of them do.
        """
        requests = [r for r, clause in calls if not self._obstacle(r, clause, r.case.elements, 0.0)]
        tainted = self.worker.tainted
        replies = self.worker.submit(requests) if requests else list
        try:
            yield
        finally:
            self._ahead = {
                request: reply
                for request, reply in zip(requests, replies(), strict=False)
                if not (tainted and reply.outcome == "crash")
            }

    def call(self, request: Request, clause: str) -> Reply:
        sizes = [math.prod(lengths(axes)) for axes in request.axes if axes]
        elements = max([request.case.elements, *sizes])
        # A device has less memory than its host, and cannot swap.
        on_device = self.worker.description.uses_accelerator
        is_alone = elements > (_MAY_EXHAUST_MEMORY if on_device else _NEEDS_ALL_MEMORY)
        with machine.all_memory() if is_alone else nullcontext():
            return self._call(request, clause, elements)

    def _call(self, request: Request, clause: str, elements: int) -> Reply:
        role, case = request.role, request.case
        timeout = self.worker.timeout + elements * _SECONDS_PER_ELEMENT
        ahead = self._ahead.pop(request, None)
        if not ahead and (reason := self._obstacle(request, clause, elements, timeout)):
            return Reply("not_exercised", reason)
        if elements > _NEEDS_ALL_MEMORY:
            request = replace(request, memory_limit=int(psutil.virtual_memory().available * 0.9))
        tainted = self.worker.tainted  # Then a crash may be an earlier call's doing.
        reply = ahead or self.worker.call(request, timeout)
        if tainted and reply.outcome == "crash":
            self.worker.stop()
            reply = self.worker.call(request, timeout)
        self._kernel_seconds += timeout if reply.outcome == "timeout" else reply.seconds
        if reply.outcome == "raised" and any(sign in reply.message for sign in _DISK_FULL):
            raise UsageError(
                f"{self.functions[role].name} cannot be judged, as a disk is full: {reply.message}"
            )
        if elements >= _MAY_EXHAUST_MEMORY and _ran_out_of_memory(reply):
            return Reply("not_exercised", f"it ran out of memory on {elements:,} elements")
        if reply.outcome == "crash":
            self.crashes[role, clause, case.dtype] += 1 + self.is_refusal(clause)
        elif reply.outcome == "timeout":
            declared = self.op.all_clauses.get(clause)
            is_core = declared and declared.level == "core" and not self.is_refusal(clause)
            always_hangs = is_core and role not in self._returned
            self.timeouts.append(Likeness(role) if always_hangs else self._like(request, clause))
        elif reply.outcome == "returned":
            self._returned.add(role)
            if reply.remark:
                self.remarks.add(reply.remark)
            if elements > LARGE // 16:
                self._paces.setdefault(role, []).append((elements, reply.seconds / elements))
        return reply

    def _like(self, request: Request, clause: str) -> Likeness:
        """Cases are alike if they share a clause and a dtype. All invalid calls are alike."""
        if self.is_refusal(clause):
            return Likeness(request.role, "an invalid call")
        return Likeness(request.role, clause, request.case.dtype)

    def is_refusal(self, clause: str) -> bool:
        return clause in self.op.refusals or clause in ("grad_refusal", "shape_refusal")

    def _obstacle(self, request: Request, clause: str, elements: int, timeout: float) -> str | None:
        role, case = request.role, request.case
        for hung in self.timeouts:
            own = self._like(request, clause)._replace(scenario=case.scenario)
            if all(theirs in ("", ours) for theirs, ours in zip(hung, own, strict=True)):
                return f"{self.functions[role].name} {_TIMED_OUT}"
        if self.crashes[role, clause, case.dtype] >= _CRASHES_PER_CLAUSE:
            return f"{self.functions[role].name} {_CRASHED}"
        limit = self.worker.description.max_elements
        if limit and elements > limit:
            return f"it has more than MAX_ELEMENTS = {limit:,} elements"
        if elements > LARGE and (paces := self._paces.get(role)):
            biggest = max(size for size, _ in paces)
            pace = min(each for size, each in paces if 4 * size >= biggest)
            if biggest < elements / 2 and pace * elements > timeout / 3:
                return f"at the pace seen, {elements:,} elements might outlast --timeout"
        if elements > _NEEDS_ALL_MEMORY:
            results = sum(math.prod(lengths(axes)) for axes in request.axes if axes is not None)
            given = sum(array.size * array.values.itemsize for array in case.tensors.values())
            needed = given + results * numpy_dtype(case.dtype).itemsize
            if needed > psutil.virtual_memory().available * 0.85:
                return f"{elements:,} elements need {needed >> 30} GiB, which is not free"
        return None


def _ran_out_of_memory(reply: Reply) -> bool:
    if reply.outcome == "crash":
        return "SIGKILL" in reply.message
    text = f"{' '.join(reply.error_types)} {reply.message}".lower()
    signs = ("memoryerror", "out of memory", "allocate memory", "resource_exhausted", "bad_alloc")
    return reply.outcome == "raised" and any(sign in text for sign in signs)
