"""Whether a wrong value would be right for a kernel that declared a lower precision."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from . import results
from .problem import Problem
from .subject import Subject
from .trial import Trial
from .verdict import Claim


def precision_hint(subject: Subject, claim: Claim, trials: Sequence[Trial]) -> str:
    """The PRECISION line under which these failing trials pass the same claim, or "" if none.

    Give it the case that was found as well as the shrunk one, which may only just fail.
    """
    if any(trial.probe not in ("forward", "gradient") for trial in trials):
        return ""
    for declared in _lower(subject.definition.precision, trials[0].case.dtype):
        if all(_passes(subject, claim, trial, declared) for trial in trials):
            names = sorted(declared)
            written = repr(names[0] if len(names) == 1 else tuple(names)).replace("'", '"')
            return f"PRECISION = {written}" if names else "PRECISION = ()"
    return ""


def _lower(declared: frozenset[str], dtype: str) -> Iterator[frozenset[str]]:
    """The declarations to try, the smallest change first."""
    if "fused" in declared:
        yield declared - {"fused"}
    additions = [] if dtype == "float64" else [{"fast-math"}]
    if dtype == "float32":
        additions = [{"tf32"}, *additions, {"tf32", "fast-math"}]
    yield from (declared | each for each in additions if not each & declared)


def _passes(subject: Subject, claim: Claim, trial: Trial, declared: frozenset[str]) -> bool:
    problem = Problem(replace(subject.definition, precision=declared), trial.problem.case)
    reply = subject.call(results.request(problem, trial.role), claim.clause)
    verdicts = [
        v for v in results.judge(problem, trial.role, reply) if v.claim.check == claim.check
    ]
    clauses = subject.op.all_clauses
    binding = [v for v in verdicts if clauses[v.claim.clause].level == "core" or v.claim == claim]
    return reply.outcome == "returned" and bool(verdicts) and not any(v.failed for v in binding)
