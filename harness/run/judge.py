"""Judging one operator of one plug-in in one dtype."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ...reports import wording
from ...reports.reasons import Gap, Reason
from ...reports.results import Coverage, Failure, Growth, Row
from ..checks.subject import Subject
from ..checks.verdict import Verdict
from ..triage import hints
from ..triage.known import Known
from ..triage.precision import Losses, LossSearch
from ..triage.witnesses import Key, Witness
from .diagnosis import Diagnosis, Links
from .ledger import unsupported_rows
from .plan import Plan
from .pool import Interruption
from .sweep import Sweep

__all__ = ["Judgement", "Plan", "judge"]

_PLAIN_CLAUSES = ("value", "gradient", "accuracy")  # Those that show a loss of precision best.


@dataclass
class Judgement:
    """`links` pair the ids of failures that share a cause."""

    rows: list[Row]
    coverage: Coverage
    failures: list[Failure] = field(default_factory=list)
    links: Links = field(default_factory=list)
    growth: list[Growth] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def fails_core(self) -> bool:
        return any(each.level == "core" and each.status != "known" for each in self.failures)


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
    if not subject.functions or dtype not in description.dtypes_of(op):
        gap = (
            Gap(Reason.DTYPE_NOT_DECLARED, (dtype,))
            if subject.functions
            else Gap(Reason.NOT_DEFINED, (op,))
        )
        coverage = Coverage(impl=description.implementation.name, op=op, dtype=dtype)
        coverage = wording.with_gaps(coverage, [Gap(Reason.ALL_REFUSED, ("values",), because=gap)])
        return Judgement(list(unsupported_rows(subject, dtype, plan.checks, gap)), coverage)

    def sweep(losses: Losses) -> Sweep:
        definition = replace(subject.definition, precision=losses)
        return Sweep(subject, definition, dtype, plan, known, interruption, progress).run()

    first = last = sweep(subject.definition.precision)
    search, plainest = LossSearch(subject, first.suite.scope, first.wrong_values()), None
    sweeps: dict[Losses, Sweep] = {}
    with interruption.enforced():
        # What fails at a lower precision may ask for a lower one still, or refute that one.
        losses = search.least() if search.failing else None
        while losses is not None and losses not in sweeps:
            sweeps[losses] = sweep(losses)
            if more := sweeps[losses].wrong_values():
                search.failing += more
                losses = search.least()
        if losses is not None and not (interruption() or subject.worker.stalled):
            last, plainest = sweeps[losses], search.witness(losses)
    return _judgement(first, last, plainest)


def _judgement(first: Sweep, last: Sweep, plainest: Witness | None) -> Judgement:
    """The `first` sweep was at the declared precision, and the `last` at the one that counts.

    `plainest` shows the loss between them on a small call.
    """
    subject, dtype, plan = last.subject, last.dtype, last.plan
    name, op = subject.worker.load.source.name, subject.op.name
    failures, links = Diagnosis(last).failures()
    imprecise, rowless = _imprecisions(first, last, failures, plainest)
    ids = {key: failure.id for key, failure in (failures | imprecise).items()}
    rows = last.ledger.rows(subject, dtype, plan.checks, ids)
    coverage = last.coverage(list(rows.values()))
    if imprecise:
        declared = first.ledger.rows(subject, dtype, plan.checks, ids)
        rows |= {key: declared[key] for key in imprecise}
    every = [*(failures | imprecise).values(), *rowless]
    excused, marked = last.known.applied(list(rows.values()), every)
    notes = last.known.notes(subject, dtype, excused, marked)
    with last.interruption.enforced():
        if hint := hints.for_refusals(subject, last.reach.outcomes):
            line = wording.declaration(hint)
            notes.append(f"{name} refuses other sizes. To spend every case on these, add: {line}")
    if plan.effort == "deep" and dtype == "float32":
        notes += _int32_notes(f"{name}: {op}", last.past_int32)
    growth = [Growth(impl=name, op=op, dtype=dtype, points=last.points)] if last.points else []
    return Judgement(excused, coverage, marked, links, growth, notes)


def _imprecisions(
    first: Sweep, last: Sweep, faults: dict[Key, Failure], plainest: Witness | None
) -> tuple[dict[Key, Failure], list[Failure]]:
    """The failures that the lower precision mends: by row, or else one whose row has a fault."""
    diagnosis, losses = Diagnosis(first), last.definition.precision
    marked = last.known.applied([], list(faults.values()))[1]
    excused = {each.id for each in marked if each.status == "known"}  # These must hide no loss.
    found = {
        key: diagnosis.imprecision(key, witness, losses)
        for key, witness in first.ledger.witnesses().items()
        if key not in faults or (faults[key].id in excused and not first.is_known(witness.verdict))
    }
    if not plainest or any(f.remedy and key[1] in _PLAIN_CLAUSES for key, f in found.items()):
        return found, []
    claim = plainest.verdict.claim
    failure = diagnosis.imprecision((claim.check, claim.clause), plainest, losses)
    id = f"{failure.id}-precision"
    return found, [replace(failure, id=id, finding=id)]


def _int32_notes(who: str, verdicts: list[Verdict]) -> list[str]:
    """A note if cases too large for a 32-bit index were not all run."""
    gaps = [verdict.gap for verdict in verdicts if verdict.gap]
    if verdicts and not gaps:
        return []
    how = "not" if len(verdicts) == len(gaps) else "only in part"
    reasons = "; ".join(dict.fromkeys(map(wording.gap, gaps)))
    return [f"{who} was {how} run past 2^31 elements: {reasons or 'no case fits'}."]
