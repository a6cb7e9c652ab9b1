"""A memory of crashes and time-outs, so that cases like those are not tried without end."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ...reports.reasons import Reason
from ...spec import Operator
from ..model.protocol import Outcome, Request, Role

# Each crash costs a restart, so a clause that has crashed this often is not tried again. An invalid
# call counts double if it crashes, and half if it is let through.
_CRASHES_PER_CLAUSE = 2


class _Likeness(NamedTuple):
    """The calls that a time-out rules out. An empty field stands for any."""

    role: Role
    clause: str = ""
    dtype: str = ""
    scenario: str = ""


def is_refusal(op: Operator, clause: str) -> bool:
    return clause in op.refusals or clause in ("grad_refusal", "shape_refusal")


class Mishaps:
    """Each call is entered under the clause that a crash in it would be put down to."""

    def __init__(self, op: Operator) -> None:
        self._op = op
        self._timeouts: list[_Likeness] = []
        self._crashes: defaultdict[tuple[Role, str, str], float] = defaultdict(float)
        self._returned: set[Role] = set()

    def enter(self, request: Request, clause: str, outcome: Outcome) -> None:
        role, is_invalid = request.role, is_refusal(self._op, clause)
        if outcome == "crash":
            self._crashes[role, clause, request.case.dtype] += 1 + is_invalid
        elif outcome == "timeout":
            declared = self._op.all_clauses.get(clause)
            is_core = declared and declared.level == "core" and not is_invalid
            always_hangs = is_core and role not in self._returned
            self._timeouts.append(_Likeness(role) if always_hangs else self._like(request, clause))
        elif outcome == "returned":
            self._returned.add(role)

    def let_through(self, request: Request, clause: str) -> None:
        """An invalid call returned, which costs a restart sooner or later."""
        self._crashes[request.role, clause, request.case.dtype] += 0.5

    def obstacle(self, request: Request, clause: str) -> Reason | None:
        own = self._like(request, clause)._replace(scenario=request.case.scenario)
        for hung in self._timeouts:
            if all(theirs in ("", ours) for theirs, ours in zip(hung, own, strict=True)):
                return Reason.TIMED_OUT
        crashes = self._crashes[request.role, clause, request.case.dtype]
        return Reason.CRASHED if crashes >= _CRASHES_PER_CLAUSE else None

    @property
    def has_hung(self) -> bool:
        return bool(self._timeouts)

    def always_hangs(self, role: Role) -> bool:
        return _Likeness(role) in self._timeouts

    def forget_crashes(self) -> None:
        self._crashes.clear()

    def narrow_last_timeout(self, scenario: str) -> None:
        """Let it rule out only the cases of one scenario."""
        self._timeouts[-1] = self._timeouts[-1]._replace(scenario=scenario)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Within this, no earlier crash or time-out keeps a call from being made."""
        earlier = self._timeouts, self._crashes
        self._timeouts, self._crashes = [], defaultdict(float)
        try:
            yield
        finally:
            self._timeouts, self._crashes = earlier

    def _like(self, request: Request, clause: str) -> _Likeness:
        """Cases are alike if they share a clause and a dtype. All invalid calls are alike."""
        if is_refusal(self._op, clause):
            return _Likeness(request.role, "an invalid call")
        return _Likeness(request.role, clause, request.case.dtype)
