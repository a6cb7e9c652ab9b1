"""Judging one operator of one plug-in in one dtype."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np

from ...reports import text
from ...reports.results import Coverage, Failure, Growth, Number, Row
from ...spec.clauses import CHECKS, Check
from ..checks.lower_precision import precision_hint
from ..checks.subject import Subject
from ..checks.trial import YIELDS, Probe, Trial, examine, examined
from ..checks.verdict import Verdict
from ..generate.budgets import Effort
from ..generate.scenarios import SENTENCES
from ..model.records import number
from ..triage import hints, witnesses
from ..triage.known import Known
from ..triage.shrink import Allowance
from ..triage.witnesses import Key, Shrunk, Witness
from .coverage import Reach
from .ledger import Ledger, unsupported_rows
from .pool import Interrupted, Interruption
from .suite import Suite

# The calls and the seconds that shrinking one failure may take.
_SHRINKING: dict[Effort, tuple[int, float]] = {
    "quick": (120, 2.0),
    "standard": (400, 6.0),
    "deep": (2000, 60.0),
}
_TIMES_OWN_COST = 2  # A costlier case may take this many times as long as judging it did.

# A kernel that refuses every case may want whole tiles, so it gets this many trials of such sizes.
_WHOLE_TILE_TRIALS = 24
_WHOLE_TILES = range(128, 1 << 20, 128)

# A known failure fails no run, so it must hide little. This many known time-outs stop only the
# cases of their own scenario, and this many known crashes stop none.
_TOLERATED = {"timeout": 4, "crash": 16}

_GENERAL_ROWS: tuple[Key, ...] = (("values", "value"), ("gradients", "gradient"))

_INT32_ELEMENTS = 1 << 31


@dataclass(frozen=True)
class Plan:
    checks: Collection[Check] = CHECKS
    effort: Effort = "standard"
    seed: int = 0


@dataclass
class Judgement:
    """`links` pair the ids of failures that share a cause."""

    rows: list[Row]
    coverage: Coverage
    failures: list[Failure] = field(default_factory=list)
    links: list[tuple[str, str]] = field(default_factory=list)
    growth: list[Growth] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def allowance(effort: Effort) -> Allowance:
    return Allowance(*_SHRINKING[effort])


def judge(
    subject: Subject,
    dtype: str,
    plan: Plan,
    known: Known,
    interruption: Interruption,
    progress: Callable[[str], None],
) -> Judgement:
    """After an interruption, what has been judged so far is returned."""
    description, op = subject.worker.description, subject.op.name
    if subject.functions and dtype in description.dtypes_of(op):
        return _Session(subject, dtype, plan, known, interruption, progress).run()
    note = f"{dtype} is not in DTYPES" if subject.functions else f"{op} is not defined"
    name = description.implementation.name
    coverage = Coverage(impl=name, op=op, dtype=dtype, refused={"values": note})
    return Judgement(list(unsupported_rows(subject, dtype, plan.checks, note)), coverage)


@dataclass
class _Session:
    subject: Subject
    dtype: str
    plan: Plan
    known: Known
    interruption: Interruption
    progress: Callable[[str], None]

    def __post_init__(self) -> None:
        self.name = self.subject.worker.load.source.name
        self.ledger = Ledger(self._is_known)
        self.reach = Reach(self.subject)
        self.calls = 0
        self.tolerated = dict(_TOLERATED)
        self.points: list[tuple[int, Number, Number]] = []
        self.past_int32: list[Verdict] = []

    def run(self) -> Judgement:
        subject, plan, op = self.subject, self.plan, self.subject.op
        limits = subject.worker.description.max_cases, subject.worker.description.max_elements
        suite = Suite(
            subject.definition, subject.scope, self.dtype, plan.effort, plan.seed, *limits
        )
        subject.crashes.clear()
        subject.remarks.clear()
        with self.interruption.enforced():
            self._judge_all(chain(suite.trials(), self.known.trials(subject, self.dtype)))
            if self._is_wanted("forward") or self._is_wanted("gradient"):
                suite.search(self._judge_one)
            if self.reach.refused_everything and op.dimensions and not subject.domain.accepts:
                tiled = replace(subject.domain, accepts=dict.fromkeys(op.dimensions, _WHOLE_TILES))
                again = replace(suite, scope=replace(subject.scope, domain=tiled))
                self._judge_all(islice(again.trials(), _WHOLE_TILE_TRIALS))
        failures, links = self._failures()
        ids = {key: failure.id for key, failure in failures.items()}
        rows = list(self.ledger.rows(subject, self.dtype, plan.checks, ids))
        coverage = self.reach.record(self.dtype, plan.checks, rows, suite.dropped)
        rows, marked = self.known.applied(rows, list(failures.values()))
        notes = self.known.notes(subject, self.dtype, rows, marked)
        outcomes = self.reach.outcomes
        if line := hints.accepts(outcomes.right, outcomes.refused, is_refusal=True):
            notes.append(
                f"{self.name} refuses other sizes. To spend every case on these, add: {line}"
            )
        if plan.effort == "deep" and self.dtype == "float32":
            notes += _int32_notes(f"{self.name}: {op.name}", self.past_int32)
        curve = Growth(impl=self.name, op=op.name, dtype=self.dtype, points=self.points)
        return Judgement(rows, coverage, marked, links, [curve] if self.points else [], notes)

    def _is_known(self, verdict: Verdict) -> bool:
        clause = f"{self.subject.op.name}.{verdict.claim.clause}"
        evidence = verdict.evidence
        return bool(
            evidence and self.known.entry_for(self.name, clause, self.dtype, evidence.symptom)
        )

    def _is_wanted(self, probe: Probe) -> bool:
        return not YIELDS[probe].isdisjoint(self.plan.checks)

    def _judge_all(self, trials: Iterable[Trial]) -> None:
        wanted = (trial for trial in trials if self._is_wanted(trial.probe))
        for trial, verdicts in examined(self.subject, wanted):
            # Replies that came in before an interruption still count.
            if self.interruption() and all(v.status != "pass" for v in verdicts):
                raise Interrupted
            self._enter(trial, verdicts)

    def _judge_one(self, trial: Trial) -> float:
        """The trial's largest error as a share of the bound, by which the search is steered."""
        if self.interruption():
            raise Interrupted
        if not self._is_wanted(trial.probe):
            return 0.0
        verdicts = self._enter(trial, examine(self.subject, trial))
        return max((verdict.share or 0.0 for verdict in verdicts), default=0.0)

    def _enter(self, trial: Trial, verdicts: list[Verdict]) -> list[Verdict]:
        subject, checks = self.subject, self.plan.checks
        valid = trial.probe != "invalid" and not trial.earlier
        if valid and subject.worker.tainted and any(map(self.ledger.is_news, verdicts)):
            subject.worker.stop()
            verdicts = examine(subject, trial)
        # A time-out stops other cases, so it is reported whichever checks were selected.
        selected = [v for v in verdicts if v.claim.check in checks or v.status == "timeout"]
        self._go_on_if_known(trial, verdicts)
        self.ledger.enter(trial, selected)
        self.reach.enter(trial, selected)
        if trial.charted and "values" in checks:
            self.points += _point(trial, verdicts)
        if trial.case.elements >= _INT32_ELEMENTS:
            self.past_int32 += verdicts[:1]
        self.calls += bool(verdicts)
        self.progress(text.count(self.calls, "case"))
        return verdicts

    def _go_on_if_known(self, trial: Trial, verdicts: list[Verdict]) -> None:
        for verdict in verdicts[:1]:
            if self.tolerated.get(verdict.status) and self._is_known(verdict):
                self.tolerated[verdict.status] -= 1
                if verdict.status == "timeout":
                    self.subject.narrow_last_timeout(trial.case.scenario)
                elif trial.probe != "invalid":
                    self.subject.crashes.clear()

    def _failures(self) -> tuple[dict[Key, Failure], list[tuple[str, str]]]:
        """Each failing row's case, shrunk unless it is known, and which of them share a cause."""
        related: dict[Key, set[Key]] = {}
        with self.interruption.enforced():
            related |= self._parts_of_large_failures()
        subject, found = self.subject, self.ledger.witnesses()

        def is_left(key: Key) -> bool:
            return key in related or self.interruption() or self._is_known(found[key].verdict)

        shrunk = {key: Shrunk(each.trial, each.verdict) for key, each in found.items()}
        precision: dict[Key, str] = {}
        with self.interruption.enforced():
            confirmed = False
            for key in sorted(found, key=lambda key: found[key].trial.probe == "invalid"):
                if is_left(key):
                    continue
                self.progress(f"shrinking a failure of {key[1]}")
                shrunk[key] = best = self._shrunk(found[key])
                evidence = best.verdict.evidence
                if evidence and evidence.symptom in ("values", "accuracy"):
                    trials = list(dict.fromkeys([best.trial, found[key].trial]))
                    precision[key] = precision_hint(subject, best.verdict.claim, trials)
                plain = key[1] in ("value", "gradient") and best.verdict.status == "fail"
                if plain and not confirmed and not best.intermittent:
                    confirmed = True
                    if witnesses.passes_afresh(subject, best) and not self.interruption():
                        best.intermittent = (
                            "It fails only after other calls: as a first call, it passes."
                        )
            for key in shrunk:
                if len(shrunk) > 1 and not is_left(key):
                    related[key] = witnesses.related(subject, key, shrunk)
        failures = {
            key: self._record(key, found[key], shrunk[key], precision.get(key, "")) for key in found
        }
        links = [(failures[a].id, failures[b].id) for a, others in related.items() for b in others]
        return failures, links

    def _parts_of_large_failures(self) -> dict[Key, set[Key]]:
        """Enter a smaller part of each, if one fails. Gives the large rows that this explains."""
        found, explained = self.ledger.witnesses(), {}
        for general in _GENERAL_ROWS:
            large = found.get(key := (general[0], "large"))
            if not large or general in found or large.verdict.status != "fail":
                continue
            part = witnesses.smaller_than_large(self.subject, large, self._budget(large), general)
            # A known failure must not turn into a new one.
            if part and (self._is_known(part.verdict) or not self._is_known(large.verdict)):
                self.ledger.enter(part.trial, [part.verdict])
                explained[key] = {general}
        return explained

    def _budget(self, witness: Witness) -> Allowance:
        calls, seconds = _SHRINKING[self.plan.effort]
        own = witness.trial.problem.seconds if witnesses.has_values(witness.trial) else 0.0
        return Allowance(calls, max(seconds, _TIMES_OWN_COST * own), self.subject.clock)

    def _shrunk(self, witness: Witness) -> Shrunk:
        def is_new(verdict: Verdict) -> bool:  # A new fault must not shrink into a known one.
            return not self._is_known(verdict)

        return witnesses.minimise(self.subject, witness, self._budget(witness), is_new)

    def _record(self, key: Key, witness: Witness, shrunk: Shrunk, hint: str) -> Failure:
        failure = witnesses.record(self.subject, key, witness, shrunk)
        return replace(
            failure,
            hint=failure.hint or hint or hints.hint(self.subject, failure, self.reach.outcomes),
            scenario_sentence=SENTENCES.get(failure.scenario, ""),
        )


def _point(trial: Trial, verdicts: list[Verdict]) -> list[tuple[int, Number, Number]]:
    """The first output's largest error and its bound, as shares of its largest value."""
    forward = trial.problem.forward
    expected = forward and forward.results[0]
    errors = [v.error for v in verdicts if v.error is not None and v.claim.check == "values"]
    if not expected or not errors or not (size := float(np.abs(expected.value).max())):
        return []
    return [(trial.case.elements, number(errors[0] / size), number(expected.bound.max() / size))]


def _int32_notes(who: str, verdicts: list[Verdict]) -> list[str]:
    """A note if cases too large for a 32-bit index were not all run."""
    reasons = dict.fromkeys(
        v.note for v in verdicts if v.status in ("not_exercised", "unsupported")
    )
    if verdicts and not reasons:
        return []
    how = "not" if len(verdicts) == sum(v.note in reasons for v in verdicts) else "only in part"
    return [f"{who} was {how} run past 2^31 elements: {'; '.join(reasons) or 'no case fits'}."]
