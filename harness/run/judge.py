"""Judging one operator of one plug-in in one dtype."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from ...reports.results import Failure, Growth, Number, Row
from ...spec.clauses import CHECKS, Check
from ..checks.subject import Subject
from ..checks.trial import YIELDS, Trial, examine, examined
from ..checks.verdict import Verdict
from ..generate.budgets import Effort
from ..generate.large import ENORMOUS
from ..model.records import number
from ..triage import witnesses
from ..triage.shrink import Allowance
from .ledger import Key, Ledger, declared
from .suite import Suite

_SHRINKING: dict[Effort, tuple[int, float]] = {
    "quick": (120, 2.0),
    "standard": (400, 6.0),
    "deep": (2000, 60.0),
}


@dataclass(frozen=True)
class Plan:
    checks: Collection[Check] = CHECKS
    effort: Effort = "standard"
    seed: int = 0


@dataclass
class Judgement:
    """`links` pair the ids of failures that share a cause."""

    rows: list[Row] = field(default_factory=list)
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
    stopping: Callable[[], bool],
    is_known: Callable[[str], bool],
    stored: Callable[[], Iterable[Trial]],
) -> Judgement:
    """Once `stopping` says so, what has been judged is returned. Known clauses are not shrunk."""
    description = subject.worker.description
    if not subject.functions or dtype not in description.implementation.dtypes:
        return Judgement(list(_unsupported(subject, dtype, plan)))
    suite = Suite(
        subject.definition, subject.scope, dtype, plan.effort, plan.seed, description.max_cases
    )
    ledger, judgement = Ledger(), Judgement()
    points: list[tuple[int, Number, Number]] = []
    enormous: list[Verdict] = []
    subject.crashes.clear()
    trials = chain(suite.trials(), stored())
    wanted = (trial for trial in trials if not YIELDS[trial.probe].isdisjoint(plan.checks))

    def enter(trial: Trial, verdicts: list[Verdict]) -> float:
        valid = trial.probe != "invalid" and not trial.earlier
        if valid and subject.worker.tainted and any(map(ledger.is_news, verdicts)):
            subject.worker.stop()
            verdicts = examine(subject, trial)
        # A time-out ends its function's run, so it is reported whatever was selected.
        ledger.enter(
            trial, [v for v in verdicts if v.claim.check in plan.checks or v.status == "timeout"]
        )
        points.extend(_point(trial, verdicts) if trial.charted and "values" in plan.checks else [])
        enormous.extend(verdicts[:1] if trial.case.elements >= ENORMOUS else [])
        return max((verdict.share or 0.0 for verdict in verdicts), default=0.0)

    def searched(trial: Trial) -> float:
        if stopping() or YIELDS[trial.probe].isdisjoint(plan.checks):
            return 0.0
        return enter(trial, examine(subject, trial))

    for trial, verdicts in examined(subject, wanted):
        if stopping() and not any(verdict.status == "pass" for verdict in verdicts):
            break  # Replies that were already in are still counted.
        enter(trial, verdicts)
    suite.search(searched)
    name, op = subject.worker.load.source.name, subject.op.name
    if points:
        judgement.growth.append(Growth(impl=name, op=op, dtype=dtype, points=points))
    if plan.effort == "deep" and dtype == "float32":
        judgement.notes += _reach(f"{name}: {op}", enormous)
    failures = _failures(subject, ledger, plan, judgement, lambda c: stopping() or is_known(c))
    judgement.rows += ledger.rows(subject, dtype, plan.checks, failures)
    return judgement


def _failures(
    subject: Subject, ledger: Ledger, plan: Plan, judgement: Judgement, leave: Callable[[str], bool]
) -> dict[Key, str]:
    found = ledger.witnesses()
    shrunk: dict[Key, witnesses.Shrunk] = {}
    confirmed = False
    for key, witness in sorted(found.items(), key=lambda item: item[1].trial.probe == "invalid"):
        if leave(key[1]):
            shrunk[key] = witnesses.Shrunk(witness.trial, witness.verdict)
            continue
        shrunk[key] = best = witnesses.minimise(subject, witness, allowance(plan.effort))
        plain = key[1] in ("value", "gradient") and best.verdict.status == "fail"
        if plain and not confirmed and not best.intermittent:
            confirmed = True
            if witnesses.passes_afresh(subject, best):
                best.intermittent = "It fails only after other calls: as a first call, it passes."
    ids = {
        key: witnesses.failure_id(subject, key, each.trial.case.dtype)
        for key, each in shrunk.items()
    }
    for key in shrunk:
        judgement.failures.append(witnesses.record(subject, key, found[key], shrunk[key]))
        if len(shrunk) > 1 and not leave(key[1]):
            judgement.links += [
                (ids[key], ids[other]) for other in witnesses.related(subject, key, shrunk)
            ]
    return ids


def _point(trial: Trial, verdicts: list[Verdict]) -> list[tuple[int, Number, Number]]:
    """The first output's largest error and its bound, as shares of its largest value."""
    forward = trial.problem.forward
    expected = forward and forward.results[0]
    errors = [v.error for v in verdicts if v.error is not None and v.claim.check == "values"]
    if not expected or not errors or not (size := float(np.abs(expected.value).max())):
        return []
    return [(trial.case.elements, number(errors[0] / size), number(expected.bound.max() / size))]


def _reach(who: str, verdicts: list[Verdict]) -> list[str]:
    reasons = dict.fromkeys(
        v.note for v in verdicts if v.status in ("not_exercised", "unsupported")
    )
    if verdicts and not reasons:
        return []
    how = "not" if len(verdicts) == sum(v.note in reasons for v in verdicts) else "only in part"
    return [f"{who} was {how} run past 2^31 elements: {'; '.join(reasons) or 'no case fits'}."]


def _unsupported(subject: Subject, dtype: str, plan: Plan) -> Iterable[Row]:
    op = subject.op
    note = f"{dtype} is not in DTYPES" if subject.functions else f"{op.name} is not defined"
    for check, clause in declared(op, dtype, plan.checks):
        yield Row(
            impl=subject.worker.load.source.name,
            op=op.name,
            clause=f"{op.name}.{clause}",
            check=check,
            dtype=dtype,
            level=op.all_clauses[clause].level,
            status="unsupported",
            cases=0,
            note=note,
        )
