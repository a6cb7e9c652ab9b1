"""Where an elementwise gradient is unspecified, it still may not depend on an element's place."""

import numpy as np

from ...reference.graph import ancestry
from ..model.case import OUT_GRAD
from ..model.protocol import Reply, Result
from .problem import Problem
from .verdict import Claim, Evidence, Verdict, decided

_KINDS = ("0", "a number", "NaN")


def same_at_every_nan(problem: Problem, reply: Reply) -> list[Verdict]:
    """The gradients at a lone input's NaNs are all 0, all NaN or all numbers.

    A vectorised loop and the scalar loop over its remainder often treat NaN differently.
    """
    case, result = problem.case, next(iter(reply.results), None)
    if "position" not in problem.op.all_clauses or len(case.inputs) > 1 or problem.finite:
        return []
    ((name, x),) = case.inputs.items()
    if not (isinstance(result, Result) and result.packed and result.shape == x.shape):
        return []
    nodes = ancestry(node for node in problem.evaluation.call.outputs if node)
    if x.stretched or not all(node.primitive.elementwise or not node.operands for node in nodes):
        return []
    with np.errstate(invalid="ignore"):
        given, flow, got = (
            a.values.astype(float).ravel() for a in (x, case.tensors[OUT_GRAD], result.packed)
        )
    places = np.flatnonzero(np.isnan(given) & (flow != 0))
    if len(places) < 2:
        return []
    kinds = np.where(np.isnan(got[places]), 2, got[places] != 0)
    evidence = None
    if odd := int((kinds != kinds[0]).argmax()):
        found = " and ".join(f"{_KINDS[kinds[at]]} at element {places[at]}" for at in (0, odd))
        summary = f"Where {name} is NaN, its gradient is {found}."
        evidence = Evidence("not_repeatable", summary, "one rule for every NaN", found, "gradient")
    return [decided(Claim("gradients", "position"), evidence)]
