"""The verdicts on one result's values: against their bounds, and then for accuracy."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ...reports import text
from ...reports.reasons import Gap, Reason
from ...spec.clauses import Check
from ..model.protocol import Result, Role
from . import accuracy
from .compare import Comparison, Mask, could_fail
from .expected import Expectation, Expected, Floats
from .problem import Problem
from .verdict import TOO_WIDE, Claim, Evidence, Verdict, cited, claim, shown, value_clauses

# A robust bound is a check of its own only where it is under this share of the core bound.
_NARROWER = 0.9

# An accuracy test that would miss a relative error this large proves nothing.
_COARSEST_RESOLUTION = 0.5

# An error under this many times the accuracy test's limit may be a right kernel's, seen against
# a few noisy evaluations that all happened to be small.
_BEYOND_DOUBT = 4.0


def check_of(role: Role) -> Check:
    return "gradients" if role == "gradient" else "values"


def expectation_of(problem: Problem, role: Role) -> Expectation | None:
    return problem.gradient if role == "gradient" else problem.forward


def label_of(expected: Expected, role: Role) -> str:
    return f"The gradient of {expected.name}" if role == "gradient" else expected.name


def _governed(
    problem: Problem, role: Role, expectation: Expectation, position: int
) -> Iterator[tuple[list[str], Mask]]:
    """One result's entries, split by the clauses that govern them."""
    check, expected = check_of(role), expectation.results[position]
    assert expected
    common = list(value_clauses(problem, check))
    if position and role != "gradient":
        common.insert(0, "secondary")
    if expected.marks is None:
        yield common, np.ones(len(expected.value), bool)
        return
    for marks in sorted({0, *np.unique(expected.marks[expected.marks != 0]).tolist()}):
        yield cited(problem, expectation, marks, check) + common, expected.marks == marks


def parts(problem: Problem, role: Role, position: int) -> Iterator[tuple[list[str], Mask]]:
    """One result's entries that have a bound, split by the clauses that govern them."""
    expectation = expectation_of(problem, role)
    assert expectation
    expected = expectation.results[position]
    assert expected
    judged = (expected.bound if expected.tight is None else expected.tight) < np.inf
    return (
        (names, part & judged) for names, part in _governed(problem, role, expectation, position)
    )


def _is_core(problem: Problem, names: list[str]) -> bool:
    clauses = problem.op.all_clauses
    return all(name in clauses and clauses[name].level == "core" for name in names)


def core_parts(problem: Problem, role: Role, position: int) -> Iterator[Mask]:
    """Those parts that only core clauses govern."""
    return (part for names, part in parts(problem, role, position) if _is_core(problem, names))


def values(
    problem: Problem,
    role: Role,
    position: int,
    result: Result,
    expectation: Expectation | None = None,
) -> Iterator[Verdict]:
    """`expectation` is by default the role's own."""
    expectation, check = expectation or expectation_of(problem, role), check_of(role)
    assert expectation
    expected = expectation.results[position]
    assert expected
    comparison = Comparison(expected, result)
    at_core = np.zeros(len(expected.value), bool)
    for names, part in _governed(problem, role, expectation, position):
        found = claim(problem, check, names)
        if found is None:
            continue
        bounded = part & (expected.bound < np.inf)
        if bounded.any() or not part.size:
            yield (verdict := _within(comparison, expected.bound, bounded, found, role, position))
            if verdict.failed:
                continue
        if expected.variance is not None and _is_core(problem, names):
            at_core |= part
        if expected.tight is None:
            continue
        narrower = part & (expected.tight < _NARROWER * expected.bound)
        if narrower.any() and (found := claim(problem, check, [*expectation.tighter, *names])):
            yield _within(comparison, expected.tight, narrower, found, role, position)
    if at_core.any() and (found := claim(problem, check, ["accuracy"])):
        yield from _accurate(comparison, at_core, found, role, position)


def _within(
    comparison: Comparison, bound: Floats, part: Mask, found: Claim, role: Role, position: int
) -> Verdict:
    expected = comparison.expected
    shares = comparison.shares(bound, part)
    share = float(shares.max(initial=0.0))
    error = float(comparison.error.max(initial=0.0))
    if share > 1:
        worst = comparison.element(int(shares.argmax()), bound, share)
        where = shown(worst.index) if worst.index else ""
        wanted, got = (text.value(each, expected.dtype) for each in (worst.expected, worst.got))
        summary = f"{label_of(expected, role)}{where} is {got}, not {wanted}."
        mismatch = partial(comparison.mismatch, bound, part, position)
        evidence = Evidence("values", summary, wanted, got, role, "", mismatch, worst)
        return Verdict(found, "fail", evidence, share=share, error=error)
    if not comparison.result.complete:
        return Verdict(found, "not_exercised", gap=Gap(Reason.TOO_VARIED))
    if not could_fail(expected, bound, part):
        return Verdict(found, "not_exercised", gap=TOO_WIDE, error=error)
    resolution = None
    if expected.samples and bound is expected.bound:
        with np.errstate(all="ignore"):
            relative = bound / np.abs(expected.value)
        if (least := float(relative.min(where=part & (relative >= 0), initial=np.inf))) < np.inf:
            resolution = _named(expected, role), least
    return Verdict(found, "pass", share=share, error=error, resolution=resolution)


def _named(expected: Expected, role: Role) -> str:
    return f"gradient of {expected.name}" if role == "gradient" else expected.name


def _accurate(
    comparison: Comparison,
    part: Mask,
    found: Claim,
    role: Role,
    position: int,
    expected: Expected | None = None,
) -> Iterator[Verdict]:
    expected = expected or comparison.expected
    errors = accuracy.Errors.of(expected, comparison.error, part)
    if not errors.count:
        return
    whole = errors.whole()
    excesses = (whole, *errors.slices())
    worst = max(excesses, key=lambda excess: excess.share)
    if 1 < worst.share < _BEYOND_DOUBT and expected.resampled:
        surer = replace(expected, variance=expected.resampled(), resampled=None)
        yield from _accurate(comparison, part, found, role, position, surer)
    elif worst.share > 1:
        where = label_of(expected, role) + accuracy.place(worst, len(expected.shape))
        got = f"{worst.ratio:.3g} times the plain formula's error in {expected.dtype}"
        wanted = f"at most {worst.limit:.2g} times"
        evidence = Evidence("accuracy", f"{where} has {got}.", wanted, got, role)
        evidence = replace(evidence, accuracy=errors.record(worst, position))
        yield Verdict(found, "fail", evidence, share=worst.share, excesses=excesses)
    elif (resolution := errors.resolution(whole)) < _COARSEST_RESOLUTION:
        seen = _named(expected, role), resolution
        yield Verdict(found, "pass", share=worst.share, resolution=seen, excesses=excesses)
    else:
        yield Verdict(found, "not_exercised", gap=TOO_WIDE)
