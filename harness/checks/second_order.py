"""Second derivatives, for a plug-in whose autograd can differentiate its own gradients."""

from dataclasses import replace

from ...reports.reasons import Gap, Reason
from ..model.protocol import Result
from . import results
from .memory import core_failure
from .problem import Problem
from .subject import Subject
from .values import values
from .verdict import Claim, Verdict, interrupted

_CLAIM = Claim("gradients", "second_derivative")


def second_derivatives(subject: Subject, problem: Problem) -> list[Verdict]:
    """Judged where the gradient is right, and on the elements that only core clauses govern."""
    clauses = problem.op.all_clauses
    if _CLAIM.clause not in clauses or not (expectation := problem.second_derivative):
        return []
    request = results.request(problem, "gradient")
    first = subject.call(request, "gradient")
    if first.outcome != "returned" or core_failure(problem, "gradient", first):
        return []
    reply = subject.call(replace(request, second=problem.directions), _CLAIM.clause)
    if reply.outcome == "raised":
        return [Verdict(_CLAIM, "unsupported", gap=Gap(Reason.NOT_TWICE_DIFFERENTIABLE))]
    if reply.outcome != "returned":
        return [interrupted(_CLAIM, reply, "gradient")]
    return [
        _reworded(verdict)
        for position, result in enumerate(reply.results)
        if expectation.results[position] and isinstance(result, Result) and result.packed
        for verdict in values(problem, "gradient", position, result, expectation)
        if clauses[verdict.claim.clause].level == "core"
    ]


def _reworded(verdict: Verdict) -> Verdict:
    if evidence := verdict.evidence:
        summary = evidence.summary.replace("The gradient of", "The second derivative for", 1)
        evidence = replace(evidence, summary=summary)
    return verdict._replace(claim=_CLAIM, evidence=evidence, resolution=None)
