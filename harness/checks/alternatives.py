"""A convention with an alternative: at level core either is right, if a kernel keeps to one."""

from dataclasses import replace
from random import Random

from ...reference.definition import Definition
from ..generate import attributes
from ..generate.compose import compose
from ..generate.tiling import Tiling
from ..model.protocol import Reply, Role
from . import results
from .problem import Problem
from .subject import Subject
from .values import check_of
from .verdict import Verdict, case_clauses

_UNEQUAL_SIZES = (5, 8, 11)  # Of the call that shows which way a kernel goes.


def at_core(subject: Subject, problem: Problem, role: Role, reply: Reply) -> list[Verdict]:
    """The core verdicts on a call that such a convention governs, and none on any other."""
    governing = case_clauses(problem, check_of(role)) if problem.definition.alternatives else ()
    clause = next((name for name in problem.definition.alternatives if name in governing), None)
    if clause is None:
        return []
    key = clause, problem.case.dtype
    if key not in subject.departs and reply.outcome == "returned":
        subject.departs[key] = _shown_by_a_plain_call(subject, problem.definition, *key)
    if subject.departs.get(key) is None and reply.outcome == "returned":
        subject.departs[key] = _departs(problem, clause, role, reply)
    return _judged(problem, clause, bool(subject.departs.get(key)), role, reply)


def _shown_by_a_plain_call(
    subject: Subject, definition: Definition, clause: str, dtype: str
) -> bool | None:
    """The same call in every run, so that a replayed failure is held to the same choice."""
    scope = subject.scope
    tiling = Tiling(scope, dtype, Random(0))
    outline = tiling.outline(_UNEQUAL_SIZES, pinned=attributes.flags(scope)[-1], optional=False)
    case = compose(scope, dtype, outline, Random(0))
    problem = case and Problem(definition, case.forward_only())
    if not problem or "forward" not in subject.functions:
        return None
    with subject.mishaps.set_aside():
        reply = subject.call(results.request(problem, "forward"), clause)
    return _departs(problem, clause, "forward", reply)


def _departs(problem: Problem, clause: str, role: Role, reply: Reply) -> bool | None:
    """Whether the reply follows the alternative. None if it fits both ways, or neither."""
    usual, other = (
        any(verdict.failed for verdict in _judged(problem, clause, departs, role, reply))
        for departs in (False, True)
    )
    return None if usual == other else usual


def _judged(
    problem: Problem, clause: str, departs: bool, role: Role, reply: Reply
) -> list[Verdict]:
    if (key := (clause, departs)) not in problem.notes:
        definition = problem.definition
        forward = definition.alternatives[clause] if departs else definition.forward
        settled = replace(definition, forward=forward, settled=clause)
        problem.notes[key] = Problem(settled, problem.case)
    clauses, verdicts = problem.op.all_clauses, results.judge(problem.notes[key], role, reply)
    own = (verdict for verdict in verdicts if verdict.claim.check == check_of(role))
    return [verdict for verdict in own if clauses[verdict.claim.clause].level == "core"]
