"""Sending one operator's calls to the worker: ahead of time, again after a doubt, or not at all."""

import errno
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from ...reports.reasons import Gap, Reason
from ...reports.results import Function
from ..model import machine
from ..model.errors import UsageError
from ..model.protocol import Reply, Request, Role
from ..model.timeouts import SECONDS_PER_ELEMENT
from ..worker.client import Worker
from . import capacity
from .mishaps import Mishaps

_DISK_FULL = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT)))


class Dispatcher:
    """`remarks` are what the worker said of how its calls ran."""

    def __init__(
        self, worker: Worker, functions: Mapping[Role, Function], mishaps: Mishaps
    ) -> None:
        self._worker, self._functions, self._mishaps = worker, functions, mishaps
        self.remarks: set[str] = set()
        self._pace = capacity.Pace()
        self._ahead: dict[Request, Reply] = {}
        self._kernel_seconds = 0.0

    def clock(self) -> float:
        """Seconds of our own work and of the kernel's, which a busy machine hardly changes."""
        return time.process_time() + self._kernel_seconds

    @contextmanager
    def ahead(self, calls: Sequence[tuple[Request, str]]) -> Iterator[None]:
        """Make small calls while the body does other work, and keep their replies for `call`.

        Waking the other process for each would take longer than most of them do.
        """
        requests = [r for r, clause in calls if not self._obstacle(r, clause, r.case.elements, 0.0)]
        tainted = self._worker.tainted
        replies = self._worker.submit(requests) if requests else list
        try:
            yield
        finally:
            made = zip(requests, replies(), strict=False)
            self._ahead = {request: r for request, r in made if not _is_doubtful(r, tainted)}

    def call(self, request: Request, clause: str) -> Reply:
        """`clause` is the one that a crash would be put down to."""
        elements = capacity.elements_of(request)
        # A device has less memory than its host, and cannot swap.
        on_device = self._worker.description.uses_accelerator
        most = capacity.MAY_EXHAUST_MEMORY if on_device else capacity.NEEDS_ALL_MEMORY
        with machine.all_memory() if elements > most else nullcontext():
            return self._call(request, clause, elements)

    def _call(self, request: Request, clause: str, elements: int) -> Reply:
        timeout = self._worker.timeout + elements * SECONDS_PER_ELEMENT
        reply = self._ahead.pop(request, None)
        if reply is None:
            if gap := self._obstacle(request, clause, elements, timeout):
                return Reply("not_exercised", gap=gap)
            request = replace(request, memory_limit=capacity.memory_limit(elements))
            tainted = self._worker.tainted
            if _is_doubtful(reply := self._worker.call(request, timeout), tainted):
                self._worker.stop()
                reply = self._worker.call(request, timeout)
        self._kernel_seconds += timeout if reply.outcome == "timeout" else reply.seconds
        if reply.outcome == "raised" and any(sign in reply.message for sign in _DISK_FULL):
            name = self._functions[request.role].name
            raise UsageError(f"{name} cannot be judged, as a disk is full: {reply.message}")
        if capacity.ran_out_of_memory(reply, elements):
            return Reply("not_exercised", gap=Gap(Reason.OUT_OF_MEMORY, count=elements))
        self._mishaps.enter(request, clause, reply.outcome)
        if reply.outcome == "returned":
            self.remarks.update(filter(None, [reply.remark]))
            self._pace.enter(request.role, elements, reply.seconds)
        return reply

    def _obstacle(self, request: Request, clause: str, elements: int, timeout: float) -> Gap | None:
        if reason := self._mishaps.obstacle(request, clause):
            return Gap(reason, (self._functions[request.role].name,))
        if (limit := self._worker.description.max_elements) and elements > limit:
            return Gap(Reason.OVER_MAX_ELEMENTS, count=limit)
        too_slow = self._pace.lack_of_time(request.role, elements, timeout)
        return too_slow or capacity.lack_of_memory(request, elements)


def _is_doubtful(reply: Reply, tainted: bool) -> bool:
    """Whether a crash may be an earlier call's doing."""
    return reply.outcome == "crash" and (tainted or reply.fault == "while_placing")
