"""What a check concludes from one call, and the clause that it cites."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, wraps
from typing import NamedTuple, TypeVar

import numpy as np

from ...reference.marks import OUT_OF_RANGE
from ...reports import text, wording
from ...reports.reasons import Gap, Hint, Reason
from ...reports.results import FAILING, Accuracy, Element, Mismatch, Status, Symptom
from ...spec import Clause, Operator
from ...spec.calling import call_by_name
from ...spec.clauses import LEVELS, Check
from ..generate.large import LARGE
from ..model.case import dtype_name
from ..model.protocol import Reply, Role
from .accuracy import Excess
from .expected import Expectation
from .problem import Problem

Found = TypeVar("Found")

TOO_WIDE = Gap(Reason.TOO_WIDE)
WRONG_VALUES: tuple[Symptom, ...] = ("values", "accuracy")

_DETAIL = 200  # The characters of a refusal's message that are kept.


class Claim(NamedTuple):
    """A clause under one check.

    A case may fall under several particular clauses. Its failure is then put down to this
    one, `unless` one of the others fails by itself and so explains it.
    """

    check: Check
    clause: str
    unless: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Evidence:
    symptom: Symptom
    summary: str
    expected: str
    got: str
    role: Role
    log: str = ""
    mismatch: Callable[[], Mismatch] | None = None
    worst: Element | None = None
    hint: Hint | None = None
    accuracy: Accuracy | None = None


class Verdict(NamedTuple):
    """`share` is the largest error over its bound. `gap` says why it was not judged.

    `resolution` names a result, with the smallest relative error in it that would have failed.
    `result` names the output, or the input whose gradient, the verdict is on. `excesses` are
    what the accuracy test measured: in the whole result, and in each axis's worst slice.
    """

    claim: Claim
    status: Status
    evidence: Evidence | None = None
    gap: Gap | None = None
    share: float | None = None
    error: float | None = None
    resolution: tuple[str, float] | None = None
    result: str = ""
    excesses: tuple[Excess, ...] = ()

    @property
    def failed(self) -> bool:
        return self.status in FAILING

    @property
    def symptom(self) -> Symptom | None:
        return self.evidence.symptom if self.evidence else None

    @property
    def note(self) -> str:
        """The gap in words, to show to a person."""
        return wording.gap(self.gap) if self.gap else ""


def decided(claim: Claim, evidence: Evidence | None) -> Verdict:
    return Verdict(claim, "fail" if evidence else "pass", evidence)


def interrupted(claim: Claim, reply: Reply, role: Role, wanted: str = "a result") -> Verdict:
    """The verdict on a call that should have returned, and did not."""
    if reply.outcome in ("unsupported", "not_exercised"):
        reason = Reason.REFUSED if reply.outcome == "unsupported" else Reason.INEXPRESSIBLE
        detail = text.clip(reply.message, _DETAIL) or "it raised NotImplementedError"
        return Verdict(claim, reply.outcome, gap=reply.gap or Gap(reason, detail=detail))
    if reply.outcome in ("crash", "timeout"):
        summary = reply.message[:1].upper() + reply.message[1:] + "."
        evidence = Evidence(reply.outcome, summary, wanted, reply.message, role, reply.log)
        return Verdict(claim, reply.outcome, evidence)
    got = f"{reply.error_types[0]}: {reply.message}"
    summary = f"It raised {reply.error_types[0]} on a valid call."
    return Verdict(claim, "fail", Evidence("raised", summary, wanted, got, role, reply.log))


def remembered(function: Callable[..., Found]) -> Callable[..., Found]:
    """Keep a function's results with the problem that is its first argument, and no longer."""

    @wraps(function)
    def lookup(problem: Problem, *arguments: object) -> Found:
        key = (function, *arguments)
        if key not in problem.notes:
            problem.notes[key] = function(problem, *arguments)
        found: Found = problem.notes[key]
        return found

    return lookup


@remembered
def case_clauses(problem: Problem, check: Check) -> tuple[str, ...]:
    """The clauses that govern a whole case because of its shapes, dtypes and attributes."""
    case = problem.case
    shapes, given = case.shapes.values(), (i for i in problem.op.inputs if i.name in case.tensors)
    standard = {
        "empty": any(0 in shape for shape in shapes),
        "zero_d": not any(shapes),
        "other_dtypes": any(
            dtype_name(case.tensors[i.name].values.dtype) != (i.dtypes[0] or case.dtype)
            for i in given
        ),
    }
    return tuple(
        clause.name
        for clause in _whole_case_clauses(problem.op)
        if check in clause.checks
        and clause.name != problem.definition.settled
        and (call_by_name(clause.when, problem.arguments) if clause.when else standard[clause.name])
    )


@cache
def _whole_case_clauses(op: Operator) -> list[Clause]:
    standard = ("empty", "zero_d", "other_dtypes")
    return [clause for clause in op.all_clauses.values() if clause.when or clause.name in standard]


@remembered
def value_clauses(problem: Problem, check: Check) -> tuple[str, ...]:
    """The clauses that govern all of a case's values or gradients, the most particular first."""
    found = list(case_clauses(problem, check))
    if problem.case.elements > LARGE:
        found.append("large")
    if not problem.finite and check == "values":
        has_nan = any(np.isnan(odd).any() for odd in problem.non_finite.values())
        masked = problem.only_masked and "masked" in problem.op.all_clauses
        has_infinity = any(np.isinf(odd).any() for odd in problem.non_finite.values())
        found += ["nan"] * has_nan + ["masked" if masked else "infinity"] * has_infinity
    return (*found, "value" if check == "values" else "gradient")


def claim(problem: Problem, check: Check, names: Iterable[str]) -> Claim | None:
    """The most lenient of the clauses that apply. None if the operator goes without one of them."""
    return _claim(problem.op, check, tuple(names))


@cache
def _claim(op: Operator, check: Check, names: tuple[str, ...]) -> Claim | None:
    clauses, listed = op.all_clauses, list(dict.fromkeys(names))
    if not all(name in clauses for name in listed):
        return None
    chosen = max(listed, key=lambda name: LEVELS.index(clauses[name].level))
    particular = [name for name in listed if clauses[name].level != "core" or clauses[name].when]
    if clauses[chosen].optional:  # A feature is not to blame if the plain call fails too.
        particular.append(listed[-1])
    others = (name for name in particular if name != chosen)
    return Claim(check, chosen, frozenset(others))


def cited(problem: Problem, expectation: Expectation, marks: int, check: Check) -> list[str]:
    """The clauses in a set of marks, in the order of their declaration."""
    names = {name for bit, name in expectation.citations.items() if marks & bit & ~OUT_OF_RANGE}
    clauses = problem.op.all_clauses
    found = [name for name in clauses if name in names and check in clauses[name].checks]
    return found + [
        name for bit, name in expectation.citations.items() if marks & bit & OUT_OF_RANGE
    ]


def shown(shape: Iterable[object] | None) -> str:
    return "None" if shape is None else "[" + ", ".join(map(str, shape)) + "]"
