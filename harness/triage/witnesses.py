"""From a failing trial to a stored failure: shrunk, tried again, and linked by cause."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ...reports import wording
from ...reports.results import Element, Failure, InferenceRecord, Symptom
from ...spec import Operator
from ...spec.clauses import Check
from ...spec.validation import infer
from ..checks.subject import Subject
from ..checks.trial import Trial, attempt
from ..checks.verdict import WRONG_VALUES, Claim, Verdict
from ..generate.large import LARGE
from ..model.case import Case
from ..model.records import to_record
from ..model.structure import refitted, refusal_of
from .shrink import Allowance, shrink

Key = tuple[Check, str]  # A row of one operator and dtype: its check and its clause.

_CRASH_COST = 40  # Restarting the worker takes about as long as this many calls.

# How often a failing case is run again: to see that it always fails, and to catch a rare failure.
_REPEATS = 6
_RARE_REPEATS = 200

_SECONDS_TO_VARY = 1.0  # A case that takes the reference longer is not tried with other values.


@dataclass
class Witness:
    """The smallest trial seen to fail a row, with the worst error and the symptoms of them all."""

    trial: Trial
    verdict: Verdict
    count: int = 0
    worst: Element | None = None
    symptoms: tuple[Symptom, ...] = ()


def failing(subject: Subject, trial: Trial, claim: Claim) -> Verdict | None:
    """The verdict, if the trial fails this claim with no more to explain it than before."""
    for verdict in attempt(subject, trial):
        own = verdict.claim
        same = (own.check, own.clause) == (claim.check, claim.clause)
        if same and verdict.failed and own.unless <= claim.unless:
            return verdict
    return None


def has_values(trial: Trial) -> bool:
    return trial.probe not in ("shape", "invalid")


@dataclass
class Shrunk:
    trial: Trial
    verdict: Verdict
    intermittent: str | None = None


def minimise(
    subject: Subject,
    witness: Witness,
    allowance: Allowance,
    counts: Callable[[Verdict], bool] = lambda _: True,
) -> Shrunk:
    """The smallest case found that fails the witness's claim in a way that `counts`."""
    best = Shrunk(witness.trial, witness.verdict)
    claim, status = witness.verdict.claim, witness.verdict.status
    if status == "timeout":
        return best
    tries = _tries_needed(subject, best)
    if tries is None:
        return best
    allowance.calls *= tries

    def fails(case: Case) -> bool:
        trial = best.trial.on(case)
        if has_values(trial) and refusal_of(subject.op, case):
            return False
        for _ in range(tries):
            with charged(subject, allowance, case):
                verdict = failing(subject, trial, claim)
            if verdict and verdict.status != "timeout" and counts(verdict):
                best.trial, best.verdict = trial, verdict
                return True
        return False

    shrink(subject.scope, best.trial.case, fails, allowance)
    if best.trial.probe == "invalid" and best.trial.earlier and status == "fail":
        _without_earlier_call(subject, best)
    if best.intermittent is None and best.verdict.status == "fail":
        _tries_needed(subject, best)  # The smaller case may have failed by chance.
    return best if counts(best.verdict) else Shrunk(witness.trial, witness.verdict)


def smaller_than_large(
    subject: Subject, witness: Witness, allowance: Allowance, general: Key
) -> Shrunk | None:
    """A part of a large failing case that fails the `general` row, which no other case did.

    Shrinking keeps to one clause, so without this the case could never cease to be large.
    """
    found: list[Shrunk] = []
    own = witness.verdict.claim.check, witness.verdict.claim.clause

    def fails(case: Case) -> bool:
        trial = witness.trial.on(case)
        with charged(subject, allowance, case):
            failed = {v.claim[:2]: v for v in attempt(subject, trial) if v.status == "fail"}
        if general in failed:
            found.append(Shrunk(trial, failed[general]))
            allowance.calls = 0
        return own in failed

    shrink(subject.scope, witness.trial.case, fails, allowance)
    return found[0] if found else None


@contextmanager
def charged(subject: Subject, allowance: Allowance, case: Case) -> Iterator[None]:
    """Pay for a call and its restarts. A case of a few times LARGE elements takes twice as long."""
    starts = subject.worker.starts
    yield
    restarts = subject.worker.starts - starts
    allowance.calls -= 1 + case.elements / (4 * LARGE) + _CRASH_COST * restarts


def _without_earlier_call(subject: Subject, best: Shrunk) -> None:
    """Leave out the valid call before an invalid one, unless the failure needs it."""
    alone = replace(best.trial, earlier=None)
    if best.trial.before(subject.scope) and best.verdict.claim.clause in subject.op.refusals:
        subject.worker.stop()
    if failing(subject, alone, best.verdict.claim):
        best.trial = alone


def _tries_needed(subject: Subject, best: Shrunk) -> int | None:
    """Repeat a failing trial. Note if it fails only sometimes, and say how many tries show it."""
    trial, claim = best.trial, best.verdict.claim
    costly = best.verdict.status == "crash" or trial.case.elements > 4 * LARGE
    runs = 1 if costly or not has_values(trial) else _REPEATS
    verdicts = [failing(subject, trial, claim) for _ in range(runs)]
    outcomes = list(map(bool, verdicts))
    if verdicts[0] and all(outcomes):
        best.verdict = verdicts[0]  # A call of its own shows what it printed.
        return 1
    other = trial.other() if has_values(trial) else trial
    while sum(outcomes) < 3 and len(outcomes) < (_REPEATS if costly else _RARE_REPEATS):
        if len(outcomes) % 3 == 0:
            attempt(subject, other)
        outcomes.append(bool(failing(subject, trial, claim)))
    hits = sum(outcomes)
    best.intermittent = (
        f"It fails only on some calls: {hits + 1} of {len(outcomes) + 1} with this case."
    )
    return min(2 * len(outcomes) // hits + 1, 64) if hits else None


def passes_afresh(subject: Subject, shrunk: Shrunk) -> bool:
    subject.worker.stop()
    return not failing(subject, shrunk.trial, shrunk.verdict.claim)


def related(subject: Subject, key: Key, found: dict[Key, Shrunk]) -> set[Key]:
    """Other failing rows that this one's case fails too, once all that is special is taken out."""
    shrunk = found[key]
    symptom = shrunk.verdict.symptom
    if shrunk.verdict.status != "fail" or shrunk.intermittent:
        return {
            other
            for other, each in found.items()
            if each.trial.role == shrunk.trial.role
            and has_values(each.trial) == has_values(shrunk.trial)
            and each.verdict.status == shrunk.verdict.status
            and bool(each.intermittent) == bool(shrunk.intermittent)
        }
    linked: set[Key] = set()
    for plainer, trial in enumerate(_plainer_trials(subject, key, found)):
        for verdict in attempt(subject, trial):
            other = (verdict.claim.check, verdict.claim.clause)
            if not (verdict.failed and other in found and verdict.evidence):
                continue
            level = subject.op.all_clauses[other[1]].level
            is_same = verdict.symptom == symptom or {verdict.symptom, symptom} == {*WRONG_VALUES}
            alike = is_same and (level == "core" or not plainer)
            if alike or (trial.probe == "invalid" and not plainer):
                linked.add(other)
    return linked


def _plainer_trials(subject: Subject, key: Key, found: dict[Key, Shrunk]) -> Iterator[Trial]:
    trial = found[key].trial
    yield trial
    if not has_values(trial) or trial.probe == "memory":
        return
    if trial.case.elements <= 16 * LARGE and trial.problem.seconds <= _SECONDS_TO_VARY:
        if trial.role == "gradient" and subject.gradient_needs_forward:
            yield Trial("forward", trial.problem)
        plain = trial.on(replace(trial.case.contiguous(), wrt=None))
        yield from (plain.other(seed) for seed in range(3))
    main = found.get((key[0], "value" if key[0] == "values" else "gradient"))
    oddly_sized = not 0 < trial.case.elements <= 64 or not any(trial.case.shapes.values())
    if main and main is not found[key] and oddly_sized:
        case = replace(main.trial.case, attributes=trial.case.attributes)
        for each in (refitted(subject.scope, case), main.trial.case):
            if not refusal_of(subject.op, each):
                yield main.trial.on(each)
                break


def failure_id(subject: Subject, key: Key, dtype: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", subject.worker.load.source.name)[:60].lstrip(".-")
    return f"{name}-{subject.op.name}.{key[1]}-{key[0]}-{dtype}"


def _inference(op: Operator, case: Case) -> InferenceRecord:
    found = infer(op, case.symbols or case.shapes, case.attributes)
    return InferenceRecord(
        outputs=[None if shape is None else list(shape) for shape in found.outputs],
        required=list(found.required),
        implied=list(found.implied.pairs),
    )


def record(subject: Subject, key: Key, witness: Witness, shrunk: Shrunk) -> Failure:
    op, load = subject.op, subject.worker.load
    trial, evidence, case = shrunk.trial, shrunk.verdict.evidence, shrunk.trial.case
    assert evidence
    clause, id = op.all_clauses[key[1]], failure_id(subject, key, case.dtype)
    needs_other = trial.probe == "memory" or (shrunk.intermittent and has_values(trial))
    before = trial.before(subject.scope) or (trial.other().case if needs_other else None)
    starts_forward = trial.role == "gradient" and subject.gradient_needs_forward
    worsts = [each for each in (witness.worst, evidence.worst) if each]
    found = witness.verdict.evidence.accuracy if witness.verdict.evidence else None
    is_cut = found and evidence.accuracy and found.shape != evidence.accuracy.shape
    losses = trial.problem.definition.precision
    is_declared = losses == subject.domain.precision and not load.precision
    failure = Failure(
        id=id,
        finding=id,
        impl=load.source.name,
        source=load.source.argument,
        module=load.source.module,
        environment=dict(load.source.environment),
        arrays=subject.worker.description.implementation.arrays,
        device=load.device,
        specs=list(load.specs),
        timeout=subject.worker.timeout,
        op=op.name,
        clause=f"{op.name}.{clause.name}",
        sentence=clause.sentence,
        level=clause.level,
        check=key[0],
        dtype=case.dtype,
        status=shrunk.verdict.status,
        probe="survival" if clause.name == "survives" else trial.probe,
        symptom=evidence.symptom,
        other_symptoms=[each for each in witness.symptoms if each != evidence.symptom],
        summary=evidence.summary,
        expected=evidence.expected,
        got=evidence.got,
        function=subject.functions[trial.role],
        forward=subject.functions["forward"] if starts_forward else None,
        outputs=[output.name for output in op.outputs],
        differentiable=list(op.differentiable),
        aliases=[output.name for output in op.outputs if output.aliases],
        case=to_record(case),
        inference=None if refusal_of(op, case) else _inference(op, case),
        elements=case.elements,
        before=to_record(before) if before else None,
        mismatch=evidence.mismatch() if evidence.mismatch else None,
        worst=max(worsts, key=lambda each: float(each.share), default=None),
        accuracy=evidence.accuracy,
        unshrunk=found if is_cut else None,
        scenario=witness.trial.case.scenario,
        overwrites=list(subject.domain.overwrites),
        intermittent=shrunk.intermittent,
        log=evidence.log,
        extra={} if is_declared else {"precision": ",".join(sorted(losses))},
    )
    return wording.with_hint(failure, evidence.hint)
