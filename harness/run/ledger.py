"""The tally of verdicts for one operator and dtype, and the rows that it comes to."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

from ...reports import wording
from ...reports.reasons import Gap, Reason
from ...reports.results import Row, Status, Symptom
from ...spec import Operator
from ...spec.clauses import Check
from ..checks.mishaps import is_refusal
from ..checks.subject import Subject
from ..checks.trial import Trial
from ..checks.verdict import TOO_WIDE, Claim, Verdict
from ..model.protocol import Role
from ..model.records import number
from ..triage.witnesses import Key, Witness
from ..worker.bindings import SUFFIXES

# An empty case reads badly, so as a witness it ranks with cases of this many elements.
_RANK_OF_EMPTY = 50
_SHAPE_CLAUSES = ("shape_rule", "constraints", "shape_refusal")


@dataclass
class _Counts:
    passed: int = 0
    share: float | None = None
    skipped: Counter[tuple[Status, Gap | None]] = field(default_factory=Counter)


def _cost(trial: Trial, verdict: Verdict) -> tuple[bool, bool, bool, int]:
    """A time-out is not shrunk, a crash is dear to shrink, and an empty case reads badly."""
    return (
        verdict.status == "timeout",
        verdict.status == "crash",
        bool(trial.earlier),
        trial.case.elements or _RANK_OF_EMPTY,
    )


class Ledger:
    """`is_known` says whether a known-failure entry excuses a verdict."""

    def __init__(self, is_known: Callable[[Verdict], bool]) -> None:
        self.tallies: dict[Key, _Counts] = {}
        self._is_known = is_known
        self._witnesses: dict[tuple[Claim, Symptom], Witness] = {}

    def enter(self, trial: Trial, verdicts: list[Verdict]) -> None:
        """A trial counts once for each claim, however many results it had."""
        gravest: dict[Claim, Verdict] = {}
        for verdict in verdicts:
            held = gravest.setdefault(verdict.claim, verdict)
            if _gravity(verdict) > _gravity(held):
                gravest[verdict.claim] = verdict
        for claim, verdict in gravest.items():
            tally = self.tallies.setdefault((claim.check, claim.clause), _Counts())
            if verdict.failed:
                self._fail(trial, verdict)
            elif verdict.status == "pass":
                tally.passed += 1
                if verdict.share is not None:
                    tally.share = max(tally.share or 0.0, verdict.share)
            else:
                tally.skipped[verdict.status, verdict.gap] += 1

    def is_news(self, verdict: Verdict) -> bool:
        return verdict.status == "fail" and _kind(verdict) not in self._witnesses

    def _fail(self, trial: Trial, verdict: Verdict) -> None:
        witness = self._witnesses.setdefault(_kind(verdict), Witness(trial, verdict))
        witness.count += 1
        if _cost(trial, verdict) < _cost(witness.trial, witness.verdict):
            witness.trial, witness.verdict = trial, verdict
        if verdict.evidence and (worst := verdict.evidence.worst):
            witness.worst = max(worst, witness.worst or worst, key=lambda e: float(e.share))

    def witnesses(self) -> dict[Key, Witness]:
        """One for each failing row, and a new failure in preference to a known one.

        A failure is left out if another clause of its case fails by itself in the same way.
        """
        rows: dict[Key, dict[tuple[Claim, Symptom], Witness]] = {}
        for claim, symptom in sorted(self._witnesses, key=lambda kind: len(kind[0].unless)):
            others = (kind for other in claim.unless for kind in rows.get((claim.check, other), ()))
            if symptom == "timeout" or symptom not in {each for _, each in others}:
                row = rows.setdefault((claim.check, claim.clause), {})
                row[claim, symptom] = self._witnesses[claim, symptom]
        found = {}
        for key, row in rows.items():
            best = min(row.values(), key=self._rank)
            worsts = (each.worst for each in row.values() if each.worst)
            found[key] = Witness(
                best.trial,
                best.verdict,
                sum(each.count for each in row.values()),
                max(worsts, key=lambda each: float(each.share), default=None),
                tuple(dict.fromkeys(symptom for _, symptom in row)),
            )
        return found

    def _rank(self, witness: Witness) -> tuple[int, ...]:
        verdict = witness.verdict
        return self._is_known(verdict), len(verdict.claim.unless), *_cost(witness.trial, verdict)

    def rows(
        self, subject: Subject, dtype: str, checks: Collection[Check], failures: dict[Key, str]
    ) -> dict[Key, Row]:
        op, witnesses, rows = subject.op, self.witnesses(), {}
        for key in dict.fromkeys([*declared(op, dtype, checks), *self.tallies]):
            tally, witness = self.tallies.get(key, _Counts()), witnesses.get(key)
            (status, gap), _ = [*tally.skipped.most_common(1), (_why_not(subject, key), 0)][0]
            wide = tally.skipped["not_exercised", TOO_WIDE]
            if witness:
                status = witness.verdict.status
            elif key[1] in ("value", "gradient") and wide > 2 * tally.passed:
                status, gap = "not_exercised", TOO_WIDE
            elif tally.passed:
                status = "pass"
            failed = witness.count if witness else 0
            share = float(witness.worst.share) if witness and witness.worst else tally.share
            judged = status not in ("unsupported", "not_exercised")
            gap = gap if tally.skipped or not judged else None
            rows[key] = Row(
                impl=subject.worker.load.source.name,
                op=op.name,
                clause=f"{op.name}.{key[1]}",
                check=key[0],
                dtype=dtype,
                level=op.all_clauses[key[1]].level,
                status=status,
                cases=(tally.passed + failed) * judged,
                failed=failed,
                skipped=tally.skipped.total() + tally.passed * (not judged),
                note=wording.gap(gap) if gap else "",
                reason=gap.reason if gap else None,
                worst_share=None if share is None or not judged else number(share),
                failure=failures.get(key),
            )
        return rows


def unsupported_rows(
    subject: Subject, dtype: str, checks: Collection[Check], gap: Gap
) -> Iterator[Row]:
    """The rows of an operator or a dtype that the plug-in does not offer."""
    for row in Ledger(lambda _: False).rows(subject, dtype, checks, {}).values():
        yield replace(row, status="unsupported", note=wording.gap(gap), reason=gap.reason)


def _kind(verdict: Verdict) -> tuple[Claim, Symptom]:
    assert verdict.evidence
    return verdict.claim, verdict.evidence.symptom


def _gravity(verdict: Verdict) -> tuple[bool, bool, float]:
    return verdict.failed, verdict.status == "pass", verdict.share or 0.0


def declared(op: Operator, dtype: str, checks: Collection[Check]) -> list[Key]:
    return [
        (check, name)
        for name, clause in op.all_clauses.items()
        for check in clause.checks
        if check in checks
        and dtype in (clause.dtypes or (dtype,))
        and (check != "gradients" or op.differentiable)
    ]


def _why_not(subject: Subject, key: Key) -> tuple[Status, Gap]:
    """Why a row has no verdict at all."""
    check, clause = key
    role: Role = "forward"
    if check == "gradients" or clause.startswith(("out_grad_shape", "grad_refusal")):
        role = "gradient"
    elif clause in _SHAPE_CLAUSES:
        role = "shape"
    elif clause.startswith("in_place"):
        role = "in_place"
    name = subject.op.name + SUFFIXES[role]
    if role not in subject.functions:
        return "unsupported", Gap(Reason.NOT_DEFINED, (name,))
    if clause == "grad_subset" and not subject.takes_subsets:
        return "unsupported", Gap(Reason.NOT_TAKEN, (name, "wrt"))
    if clause == "constraints" and not subject.names("shape", "equal"):
        return "unsupported", Gap(Reason.NOT_TAKEN, (name, "equal"))
    if not subject.domain.validates and is_refusal(subject.op, clause.removesuffix("_message")):
        return "not_exercised", Gap(Reason.TRUSTS_CALLER)
    if clause == "layout" and subject.domain.layouts == "contiguous":
        return "not_exercised", Gap(Reason.ONLY_CONTIGUOUS)
    if subject.mishaps.always_hangs(role):
        return "not_exercised", Gap(Reason.TIMED_OUT, (name,))
    if clause == "error_type" or clause.endswith("_message"):
        return "not_exercised", Gap(Reason.NONE_REFUSED)
    return "not_exercised", Gap(Reason.UNREACHED)
