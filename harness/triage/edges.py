"""The upper limits on sizes past which a declared operator's kernel raises."""

import math
from collections.abc import Iterator, Sequence

from ...reports.reasons import Reason, SizeRule, Sizes
from ...reports.results import UNNAMED
from ..checks.subject import Subject
from ..checks.trial import Trial
from ..checks.verdict import Verdict
from ..model.protocol import Outcome, Request, Role
from .limits import find_limit
from .resizing import resized, sizes_of

# With no example to say what a kernel is for, a lower limit is a failure until ACCEPTS declares it.
LEAST_LIMIT = 8192

# The search makes no call that is larger both than this, and than a few times the one that raised.
_MOST_ELEMENTS, _MOST_GROWTH = 1 << 26, 4

_MOST_SEARCHES = 8  # That find nothing, for one operator and dtype.


def upper_limit(
    subject: Subject, trial: Trial, name: str, good: int, outcome: Outcome = "raised"
) -> SizeRule | None:
    """The exact size of a dimension, from `good` up, past which the call has this outcome."""
    scope, case = subject.scope, trial.case
    sizes = sizes_of(scope, case, merged=name == UNNAMED)
    most = max(_MOST_ELEMENTS, _MOST_GROWTH * math.prod(sizes.values()))

    def raises(wanted: Sizes) -> bool | None:
        if math.prod(wanted.values()) > most or not (other := resized(scope, case, wanted)):
            return None
        with subject.retrying():
            reply = subject.call(Request(subject.op.name, trial.role, other), "large")
        return {outcome: True, "returned": False}.get(reply.outcome)

    if sizes.get(name, 0) <= good or raises(works := {**sizes, name: good}) is not False:
        return None
    rule = find_limit(sizes, [works], raises)
    return rule if rule and (rule.dimension, rule.relation) == (name, "at_most") else None


class Limits:
    """The limits found so far. Every call is still made, and is excused only if it raises."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._rules: dict[Role, list[SizeRule]] = {"forward": [], "gradient": []}
        self._searches = _MOST_SEARCHES

    @property
    def rules(self) -> list[SizeRule]:
        return list(dict.fromkeys(rule for rules in self._rules.values() for rule in rules))

    def inside(self, trial: Trial, verdicts: Sequence[Verdict]) -> Trial | None:
        """The trial itself, unless a limit stopped it. Then it is cut to fit, if it can be."""
        raised = any(verdict.symptom == "raised" for verdict in verdicts)
        blocked = any(v.gap and v.gap.reason == Reason.NO_FORWARD_RESULT for v in verdicts)
        if trial.probe not in self._rules or not (raised or blocked):
            return trial
        scope, case = self._subject.scope, trial.problem.case
        sizes = sizes_of(scope, case) | sizes_of(scope, case, merged=True)
        if any(shape.items() <= sizes.items() for shape in scope.shapes):
            return trial  # The user asked for these sizes.
        known = (*self._rules["forward"], *self._rules[trial.role])
        broken = next((rule for rule in known if not rule.holds(sizes)), None)
        if not broken and raised and (broken := next(self._found(trial, sizes), None)):
            self._rules[trial.role].append(broken)
        if not broken:
            return trial
        cut = resized(scope, case, {broken.dimension: broken.size})
        return trial.on(cut) if cut else None

    def _found(self, trial: Trial, sizes: Sizes) -> Iterator[SizeRule]:
        for name, size in sizes.items():
            is_declared = name != UNNAMED and name in self._subject.domain.accepts
            if size > LEAST_LIMIT and not is_declared and self._searches:
                if rule := upper_limit(self._subject, trial, name, LEAST_LIMIT):
                    yield rule
                self._searches -= 1
