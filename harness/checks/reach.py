"""Whether a case's bounds are narrow enough to be worth a costly call."""

from ..model.protocol import Role
from .compare import could_fail
from .problem import Problem
from .values import core_parts, expectation_of


def roles_judged_at_core(problem: Problem) -> int:
    """0 if the values would show no fault at core, 1 if only they would, and otherwise 2."""
    if not _could_fail_core(problem, "forward"):
        return 0
    return 2 if problem.gradient is None or _could_fail_core(problem, "gradient") else 1


def _could_fail_core(problem: Problem, role: Role) -> bool:
    expectation = expectation_of(problem, role)
    assert expectation
    position, expected = next((at, e) for at, e in enumerate(expectation.results) if e)
    bound = expected.bound if expected.tight is None else expected.tight
    parts = core_parts(problem, role, position)
    return any(part.any() and could_fail(expected, bound, part) for part in parts)
