"""One pass over the cases of an operator and dtype, at one precision."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, product
from random import Random

import numpy as np

from ...reference.definition import Definition
from ...reports import text
from ...reports.reasons import Gap, Reason
from ...reports.results import Coverage, Number, Row
from ..checks import results
from ..checks.problem import Problem
from ..checks.subject import Subject
from ..checks.trial import YIELDS, Probe, Trial, core_verdicts, examine, examined
from ..checks.values import check_of
from ..checks.verdict import WRONG_VALUES, Verdict
from ..generate.compose import compose
from ..generate.extents import Form
from ..generate.large import LARGE
from ..generate.outline import plain
from ..generate.scenarios.sweeps import alternative_dtypes
from ..model.records import number
from ..model.structure import refitted, refusal_of
from ..triage.edges import Limits
from ..triage.known import Known
from ..triage.resizing import aligned
from .coverage import Reach
from .ledger import Ledger
from .plan import Plan
from .pool import Interrupted, Interruption
from .suite import Suite

# A kernel that refuses every case may want whole tiles, so it gets this many trials of such sizes.
_WHOLE_TILE_TRIALS = 24
_WHOLE_TILES = range(128, 1 << 20, 128)

# A kernel does not take some dtypes of its inputs if it refuses this many calls with them.
_DTYPE_TRIALS = 6

# A known failure fails no run, so it must hide little. This many known time-outs stop only the
# cases of their own scenario, and this many known crashes stop none.
_TOLERATED = {"timeout": 4, "crash": 16}

_MOST_RETRIED = 16 * LARGE  # The elements in a failing case that is tried again on plain values.

_INT32_ELEMENTS = 1 << 31


class _Ended(BaseException):
    """Unwinds a sweep, Hypothesis's search included, once no more cases are wanted."""


@dataclass
class Sweep:
    """`stopped` says why it ended early, and `points` are for the chart of error against length."""

    subject: Subject
    definition: Definition
    dtype: str
    plan: Plan
    known: Known
    interruption: Interruption
    progress: Callable[[str], None]

    def __post_init__(self) -> None:
        subject, plan, description = self.subject, self.plan, self.subject.worker.description
        sizes = description.max_cases, description.max_elements
        self.suite = Suite(
            self.definition, subject.scope, self.dtype, plan.effort, plan.seed, *sizes
        )
        self.ledger, self.reach = Ledger(self.is_known), Reach(subject)
        self.limits = Limits(subject)
        self.stopped: Gap | None = None
        self.points: list[tuple[int, Number, Number]] = []
        self.past_int32: list[Verdict] = []
        self._calls, self._tolerated = 0, dict(_TOLERATED)
        self._retried: set[object] = set()
        self._deadline = time.monotonic() + (plan.budget or math.inf)

    def run(self) -> "Sweep":
        subject, op = self.subject, self.subject.op
        subject.mishaps.forget_crashes()
        subject.dispatcher.remarks.clear()
        with self.interruption.enforced(), contextlib.suppress(_Ended):
            suite = self.suite = self._in_dtypes_taken()
            trials = suite.mixed_trials() if self.plan.budget else suite.trials()
            stored = self.known.trials(subject, self.dtype)
            if self.definition.precision != subject.definition.precision:
                stored = [replace(t, problem=Problem(self.definition, t.case)) for t in stored]
            self._judge_all(chain(trials, stored))
            if self._is_wanted("forward") or self._is_wanted("gradient"):
                suite.search(self._judge_one)
            if self.reach.refused_everything and op.dimensions and not subject.domain.accepts:
                tiled = replace(subject.domain, accepts=dict.fromkeys(op.dimensions, _WHOLE_TILES))
                again = replace(suite, scope=replace(suite.scope, domain=tiled))
                self._judge_all(islice(again.trials(), _WHOLE_TILE_TRIALS))
        return self

    def is_known(self, verdict: Verdict) -> bool:
        name, clause = self.subject.worker.load.source.name, verdict.claim.clause
        row = name, f"{self.subject.op.name}.{clause}", self.dtype
        return bool(verdict.symptom and self.known.entry_for(*row, verdict.symptom))

    def wrong_values(self) -> list[Trial]:
        """The witnesses of new core failures that a lower precision might explain."""
        return [
            each.trial
            for each in self.ledger.witnesses().values()
            if each.verdict.symptom in WRONG_VALUES and not self.is_known(each.verdict)
            if core_verdicts(each.trial, [each.verdict])
        ]

    def coverage(self, rows: Sequence[Row]) -> Coverage:
        ends = [gap for gap in (self.subject.worker.stalled, self.stopped) if gap]
        found = self.reach.record(self.dtype, self.plan.checks, rows, self.suite.dropped, ends)
        return replace(found, limits=self.limits.rules)

    def _in_dtypes_taken(self) -> Suite:
        """The suite, moved to other dtypes of the inputs if the kernel refuses the usual ones."""
        scope = self.suite.scope
        others = alternative_dtypes(scope, self.dtype) if self._is_wanted("forward") else []
        for dtypes, seed in product([{}, *others] if others else [], range(_DTYPE_TRIALS)):
            outline = plain(Form(2, least=2), "normal", dtypes=dtypes, optional=False)
            case = compose(scope, self.dtype, outline, Random(seed))
            if case := case and aligned(scope, case):
                trial = Trial("forward", Problem(self.definition, case))
                verdicts = self._enter(trial, examine(self.subject, trial))
                if any(verdict.status != "unsupported" for verdict in verdicts):
                    return replace(self.suite, scope=replace(scope, dtypes=dtypes))
        return self.suite

    def _is_wanted(self, probe: Probe) -> bool:
        return not YIELDS[probe].isdisjoint(self.plan.checks)

    def _judge_all(self, trials: Iterable[Trial]) -> None:
        wanted = (trial for trial in trials if self._is_wanted(trial.probe))
        for trial, verdicts in examined(self.subject, wanted):
            # Replies that came in before an interruption still count.
            if self.interruption() and all(v.status != "pass" for v in verdicts):
                raise Interrupted
            self._enter(trial, verdicts)
            self._stop_if_due()

    def _judge_one(self, trial: Trial) -> float:
        """The trial's largest error as a share of the bound, by which the search is steered."""
        if self.interruption():
            raise Interrupted
        if not self._is_wanted(trial.probe):
            return 0.0
        verdicts = self._enter(trial, examine(self.subject, trial))
        self._stop_if_due()
        return max((verdict.share or 0.0 for verdict in verdicts), default=0.0)

    def _stop_if_due(self) -> None:
        if not self.stopped and time.monotonic() > self._deadline:
            self.stopped = Gap(Reason.BUDGET, seconds=self.plan.budget or 0.0)
        if self.stopped or self.subject.worker.stalled:
            raise _Ended

    def _enter(self, trial: Trial, verdicts: list[Verdict]) -> list[Verdict]:
        subject, checks = self.subject, self.plan.checks
        valid = trial.probe != "invalid" and not trial.earlier
        if valid and subject.worker.tainted and any(map(self.ledger.is_news, verdicts)):
            subject.worker.stop()
            verdicts = examine(subject, trial)
        if (inside := self.limits.inside(trial, verdicts)) is not trial:
            return self._enter(inside, examine(subject, inside)) if inside else []
        # A time-out stops other cases, so it is reported whichever checks were selected.
        selected = [v for v in verdicts if v.claim.check in checks or v.status == "timeout"]
        self._go_on_if_known(trial, verdicts)
        self.ledger.enter(trial, selected)
        self.reach.enter(trial, selected)
        if trial.charted and "values" in checks:
            self.points += _point(trial, verdicts)
        if trial.case.elements >= _INT32_ELEMENTS:
            self.past_int32 += verdicts[:1]
        self._calls += bool(verdicts)
        self.progress(text.count(self._calls, "case"))
        new = (v.claim.clause for v in selected if v.failed and not self.is_known(v))
        if self.plan.fail_fast and any(subject.op.all_clauses[c].level == "core" for c in new):
            self.stopped = Gap(Reason.FAIL_FAST)
        if plainer := self._on_plain_values(trial, selected):
            self._enter(plainer, examine(subject, plainer))
        return verdicts

    def _on_plain_values(self, trial: Trial, verdicts: Sequence[Verdict]) -> Trial | None:
        """A failing call that no core clause governs, made so that one does."""
        failed = [v for v in verdicts if v.failed and v.claim.check == check_of(trial.role)]
        if trial.probe not in ("forward", "gradient") or trial.earlier or not failed:
            return None
        key = trial.probe, *trial.case.shapes.items(), *{v.symptom for v in failed}
        if core_verdicts(trial, verdicts) or key in self._retried:
            return None
        if trial.case.elements > _MOST_RETRIED and failed[0].symptom in WRONG_VALUES:
            return None
        self._retried.add(key)
        scope, other = self.subject.scope, replace(trial.other().case, random_data=False)
        for case in (other, refitted(scope, other.with_attributes(**scope.op.defaults))):
            plainer = Trial(trial.probe, Problem(self.definition, case))
            claim = (
                None
                if refusal_of(scope.op, case)
                else results.whole_claim(plainer.problem, trial.role)
            )
            if claim and scope.op.all_clauses[claim.clause].level == "core":
                return plainer
        return None

    def _go_on_if_known(self, trial: Trial, verdicts: list[Verdict]) -> None:
        for verdict in verdicts[:1]:
            if self._tolerated.get(verdict.status) and self.is_known(verdict):
                self._tolerated[verdict.status] -= 1
                if verdict.status == "timeout":
                    self.subject.mishaps.narrow_last_timeout(trial.case.scenario)
                elif trial.probe != "invalid":
                    self.subject.mishaps.forget_crashes()


def _point(trial: Trial, verdicts: list[Verdict]) -> list[tuple[int, Number, Number]]:
    """The first output's largest error and its bound, as shares of its largest value."""
    forward = trial.problem.forward
    expected = forward and forward.results[0]
    errors = [v.error for v in verdicts if v.error is not None and v.claim.check == "values"]
    if not expected or not errors or not (size := float(np.abs(expected.value).max())):
        return []
    return [(trial.case.elements, number(errors[0] / size), number(expected.bound.max() / size))]
