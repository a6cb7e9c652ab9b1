"""Running a stored case again. It needs no Hypothesis and no seed."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ...reports.results import CaseRecord, Failure, Probe
from ..checks.problem import Problem
from ..checks.subject import Subject
from ..checks.trial import Trial, attempt
from ..checks.verdict import Verdict
from ..generate.large import LARGE
from ..model.case import OUT_GRAD
from ..model.errors import UsageError
from ..model.records import from_record
from ..model.spec_files import file_of
from ..model.structure import refusal_of
from .witnesses import has_values

# How often a failure is run before it counts as gone: usually, and if it was intermittent.
_RUNS = 2, 400
_RUNS_IF_SLOW, _SLOW_ELEMENTS = (1, 20), 1 << 20


@dataclass(frozen=True)
class Replayed:
    """`verdict` is the failure that remains, or else the pass, or else why nothing was judged."""

    trial: Trial
    verdict: Verdict | None


@dataclass(frozen=True)
class Stored:
    """What it takes to run a failure again. `precision` is its run's, if not declared."""

    probe: Probe
    dtype: str
    case: CaseRecord
    intermittent: bool = False
    before: CaseRecord | None = None
    precision: str | None = None

    @classmethod
    def of(cls, failure: Failure) -> "Stored":
        intermittent, losses = bool(failure.intermittent), failure.extra.get("precision")
        precision = None if losses is None else str(losses)
        return cls(
            failure.probe, failure.dtype, failure.case, intermittent, failure.before, precision
        )


def relocated(recorded: str, failure: Failure, file: Path) -> str:
    """A path that a failure recorded, or its counterpart if the project was copied or moved."""
    if not failure.folder or not os.path.isabs(recorded):
        return recorded
    beside = os.path.normpath(file.resolve().parent / os.path.relpath(recorded, failure.folder))
    return beside if file_of(beside).is_file() else recorded


def _dtype_of(record: CaseRecord, floating: tuple[str, ...]) -> str:
    return record.tensors[next(name for name in floating if name in record.tensors)].dtype


def restore(subject: Subject, stored: Stored) -> Trial:
    op, probe, before = subject.op, stored.probe, stored.before
    definition = subject.definition
    if stored.precision is not None:
        losses = definition.precision - {"fused"} | set(filter(None, stored.precision.split(",")))
        definition = replace(definition, precision=losses)
    try:
        case = from_record(stored.case, stored.dtype)
        names = {*(input.name for input in op.inputs), *op.cotangents.values()}
        if (
            unknown := {*case.tensors, *case.symbols} - names
            | case.attributes.keys() - op.defaults.keys()
        ):
            raise ValueError(f"{op.name} has no {min(unknown)!r}")
        case = case.with_attributes(**(op.defaults | dict(case.attributes)))
        if probe == "survival":
            probe = "gradient" if OUT_GRAD in case.tensors else "forward"
        rule = None
        if before and probe != "memory" and (probe == "invalid" or not stored.intermittent):
            earlier = from_record(before, _dtype_of(before, op.floating))
            rule = lambda *_: earlier  # noqa: E731
        trial = Trial(
            probe, Problem(definition, case), earlier=rule, prolonged=case.elements <= LARGE
        )
        if has_values(trial) and (error := refusal_of(op, case)):
            raise error
    except (TypeError, ValueError, KeyError, StopIteration) as error:
        raise UsageError(f"The stored case does not fit {op.name}: {error}") from error
    return trial


def replay(subject: Subject, trial: Trial, clause: str, intermittent: bool = False) -> Replayed:
    """A failure remains if the case still fails its clause, or breaks off before reaching it."""
    level = subject.op.all_clauses[clause].level
    usual, most = _RUNS_IF_SLOW if trial.case.elements > _SLOW_ELEMENTS else _RUNS
    runs = most if intermittent else usual
    passed = skipped = None
    for run in range(runs):
        other = [trial.other(run)] if intermittent and has_values(trial) and run % 2 else []
        for each in (*other, trial):
            verdicts = attempt(subject, each)
            own = [verdict for verdict in verdicts if verdict.claim.clause == clause]
            # A case can come under a plainer clause once the kernel changes, and still be wrong.
            for verdict in own or (verdicts if each is trial else []):
                if verdict.failed and (
                    own or subject.op.all_clauses[verdict.claim.clause].level in ("core", level)
                ):
                    return Replayed(each, verdict)
            if each is trial:
                judged = own or [v for v in verdicts if v.claim.check != "memory"]
                passed = passed or next((v for v in judged if v.status == "pass"), None)
                skipped = skipped or next(iter(judged), None)
    return Replayed(trial, passed or skipped)


def unnamed(subject: Subject, trial: Trial) -> str | None:
    """An argument that the case sets and the plug-in does not take, so would never see."""
    op, case = subject.op, trial.case
    changed = [name for name, value in case.attributes.items() if value != op.defaults[name]]
    optional = [input.name for input in op.inputs if input.optional and input.name in case.shapes]
    return next((name for name in (*changed, *optional) if name not in subject.scope.free), None)
