"""One operator of one plug-in, as the checks call it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

import psutil

from ...reference.axes import lengths
from ...reference.definition import Definition
from ...reports.results import Function
from ..generate.large import LARGE
from ..model import machine
from ..model.case import Case, numpy_dtype
from ..model.domain import Domain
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


@dataclass
class Subject:
    """It remembers crashes and time-outs, so that cases like those are not tried without end.

    `timeouts` has the role, clause and dtype of each. A function is `hung` if it timed out on a
    core clause before it had ever returned. `remarks` are what the worker said of its calls.
    """

    definition: Definition
    worker: Worker
    shapes: Sequence[Mapping[str, int]] = ()  # The user's own sizes for named dimensions.
    hung: set[Role] = field(default_factory=set)
    timeouts: set[tuple[Role, str, str]] = field(default_factory=set)
    remarks: set[str] = field(default_factory=set)
    wrong_afresh: set[Role] = field(default_factory=set)
    crashes: defaultdict[tuple[Role, str, str], float] = field(
        default_factory=lambda: defaultdict(float)
    )
    last_forward: tuple[Case, Reply] | None = None
    _returned: set[Role] = field(default_factory=set)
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
        return Scope(self.op, free - cotangents | taken, self.domain, shapes)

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
        with machine.all_memory() if elements > _NEEDS_ALL_MEMORY else nullcontext():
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
        if elements >= _MAY_EXHAUST_MEMORY and _ran_out_of_memory(reply):
            return Reply("not_exercised", f"it ran out of memory on {elements:,} elements")
        if reply.outcome == "crash":
            self.crashes[role, clause, case.dtype] += 1 + self.is_refusal(clause)
        elif reply.outcome == "timeout":
            self.timeouts.add(self._likeness(request, clause))
            declared = self.op.all_clauses.get(clause)
            is_core = declared and declared.level == "core" and not self.is_refusal(clause)
            if is_core and role not in self._returned:
                self.hung.add(role)
        elif reply.outcome == "returned":
            self._returned.add(role)
            if reply.remark:
                self.remarks.add(reply.remark)
            if elements > LARGE // 16:
                self._paces.setdefault(role, []).append((elements, reply.seconds / elements))
        return reply

    def _likeness(self, request: Request, clause: str) -> tuple[Role, str, str]:
        """Cases are alike if they share a clause and a dtype. All invalid calls are alike."""
        if self.is_refusal(clause):
            return request.role, "", ""
        return request.role, clause, request.case.dtype

    def is_refusal(self, clause: str) -> bool:
        return clause in self.op.refusals or clause in ("grad_refusal", "shape_refusal")

    def _obstacle(self, request: Request, clause: str, elements: int, timeout: float) -> str | None:
        role, case = request.role, request.case
        if role in self.hung or self._likeness(request, clause) in self.timeouts:
            return f"{self.functions[role].name} timed out on an earlier case"
        if self.crashes[role, clause, case.dtype] >= _CRASHES_PER_CLAUSE:
            return f"{self.functions[role].name} failed too badly on earlier cases like it"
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
