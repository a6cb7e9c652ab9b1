"""The checks on what a valid call returns: values or gradients, and their shapes and dtypes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from ...reports import text
from ...spec.clauses import Check
from ...spec.dtypes import FORMATS
from ..model.protocol import Reply, Request, Result, Role
from .compare import Comparison, Mask, is_telling
from .problem import Expectation, Expected, Problem
from .verdict import (
    TOO_WIDE,
    Claim,
    Evidence,
    Verdict,
    case_clauses,
    cited,
    claim,
    decided,
    interrupted,
    shown,
    value_clauses,
)


def check_of(role: Role) -> Check:
    return "gradients" if role == "gradient" else "values"


def expectation_of(problem: Problem, role: Role) -> Expectation | None:
    return problem.gradient if role == "gradient" else problem.forward


def request(problem: Problem, role: Role) -> Request:
    expectation = expectation_of(problem, role)
    axes = tuple(each.axes if each else None for each in expectation.results) if expectation else ()
    case = problem.case if role == "gradient" else problem.forward_case
    return Request(problem.op.name, role, case, axes)


@lru_cache(maxsize=256)
def whole_claim(problem: Problem, role: Role) -> Claim | None:
    """The clause that a call answers to if it gives no result at all. None if it is unspecified."""
    expectation, check = expectation_of(problem, role), check_of(role)
    if expectation is None:
        return None
    marks = 0
    for expected in expectation.results:
        if expected and expected.marks is not None:
            marks |= int(np.bitwise_or.reduce(expected.marks))
    names = [
        *cited(problem, expectation, marks, check),
        *value_clauses(problem, expectation, check),
    ]
    return claim(problem, check, names)


def parts(problem: Problem, role: Role, position: int) -> Iterator[tuple[list[str], Mask]]:
    """One result's judged entries, split by the clauses that govern them."""
    expectation, check = expectation_of(problem, role), check_of(role)
    assert expectation
    expected = expectation.results[position]
    assert expected
    common = list(value_clauses(problem, expectation, check))
    if position and role != "gradient":
        common.insert(0, "secondary")
    judged = (expected.bound if expected.tight is None else expected.tight) < np.inf
    if expected.marks is None:
        yield common, judged
        return
    for marks in sorted(set(expected.marks.tolist())):
        yield cited(problem, expectation, marks, check) + common, judged & (expected.marks == marks)


def core_parts(problem: Problem, role: Role, position: int) -> Iterator[Mask]:
    """Those parts that only core clauses govern."""
    clauses = problem.op.all_clauses
    for names, part in parts(problem, role, position):
        if all(name in clauses and clauses[name].level == "core" for name in names):
            yield part


def judge(problem: Problem, role: Role, reply: Reply) -> list[Verdict]:
    """Every verdict on one reply, except those about memory."""
    whole, expectation = whole_claim(problem, role), expectation_of(problem, role)
    if whole is None or expectation is None:
        survives = Claim("errors", "survives")
        if reply.outcome in ("returned", "raised"):
            return [Verdict(survives, "pass")]
        return [interrupted(survives, reply, role, "a result or an exception")]
    if reply.outcome != "returned":
        return [interrupted(whole, reply, role)]
    verdicts: list[Verdict] = []
    wanted = problem.case.wrt if role == "gradient" else None
    for position, expected in enumerate(expectation.results):
        if expected and wanted and expected.name not in wanted:
            continue
        result = reply.results[position] if position < len(reply.results) else None
        if role == "gradient" or not position:
            if expected:
                verdicts += _main(problem, role, position, result, whole, reply.malformed)
        elif not reply.malformed:
            verdicts += _secondary(problem, position, result, position < len(reply.results))
    if not any(verdict.failed for verdict in verdicts) or not reply.log:
        return verdicts
    return [
        v._replace(evidence=v.evidence and replace(v.evidence, log=reply.log)) for v in verdicts
    ]


def _main(
    problem: Problem,
    role: Role,
    position: int,
    result: Result | str | None,
    whole: Claim,
    malformed: str,
) -> Iterator[Verdict]:
    expectation = expectation_of(problem, role)
    assert expectation
    expected = expectation.results[position]
    assert expected
    check: Check = "gradients" if role == "gradient" else "shapes"
    corners = case_clauses(problem, check)

    def structural(name: str, evidence: Evidence | None) -> Iterator[Verdict]:
        if found := claim(
            problem, check, [name, *corners] if name == "scalar_result" else [*corners, name]
        ):
            yield decided(found, evidence)

    label = _label(expected, role)
    if not isinstance(result, Result):
        got = malformed or str(result)
        summary = f"It returned {got}." if malformed else f"{label} is {got}, not a tensor."
        evidence = Evidence("malformed", summary, f"a tensor {shown(expected.shape)}", got, role)
        yield decided(whole, evidence)
        if role != "gradient":
            yield from structural("shape", evidence)
        return
    wrong_shape, wrong_dtype = _structure(problem, role, expected, result)
    if not expected.shape and "scalar_result" in problem.op.all_clauses:
        lenient = (
            wrong_shape if result.shape == (1,) else wrong_dtype if result.python_number else None
        )
        if lenient or not wrong_shape:
            yield from structural("scalar_result", lenient)
        wrong_shape = None if lenient is wrong_shape else wrong_shape
    yield from structural("shape", wrong_shape)
    if not result.python_number:
        yield from structural("dtype", wrong_dtype)
    if result.packed is None:
        yield decided(whole, wrong_shape or wrong_dtype)
    else:
        yield from values(problem, role, position, result)


def _secondary(
    problem: Problem, position: int, result: Result | str | None, returned: bool
) -> Iterator[Verdict]:
    assert problem.forward
    expected, output = problem.forward.results[position], problem.op.outputs[position]
    found = claim(problem, "shapes", ["secondary", *case_clauses(problem, "shapes")])
    if found is None or (result is None and output.aliases):
        return
    if result is None and (expected or not returned):
        for check in ("values", "shapes"):
            yield Verdict(
                Claim(check, "secondary"), "not_exercised", note=f"{output.name} is not returned"
            )
    elif expected is None or not isinstance(result, Result):
        got = f"a tensor {shown(result.shape)}" if isinstance(result, Result) else str(result)
        wanted = f"a tensor {shown(expected.shape)}" if expected else "None"
        summary = f"{output.name} is {got}, but should be {wanted}."
        yield decided(
            found, (result and Evidence("malformed", summary, wanted, got, "forward")) or None
        )
    else:
        wrong_shape, wrong_dtype = _structure(problem, "forward", expected, result)
        yield decided(found, wrong_shape or wrong_dtype)
        if result.packed:
            yield from values(problem, "forward", position, result)


def _label(expected: Expected, role: Role) -> str:
    return f"The gradient of {expected.name}" if role == "gradient" else expected.name


def _structure(
    problem: Problem, role: Role, expected: Expected, result: Result
) -> tuple[Evidence | None, Evidence | None]:
    label, dtype = _label(expected, role), problem.case.dtype
    wrong_shape = wrong_dtype = None
    if result.shape != expected.shape:
        wanted, got = shown(expected.shape), shown(result.shape)
        wrong_shape = Evidence(
            "shape", f"{label} has shape {got}, not {wanted}.", wanted, got, role
        )
    if result.dtype != dtype:
        got = "a Python number" if result.python_number else result.dtype
        wrong_dtype = Evidence("dtype", f"{label} is {got}, not {dtype}.", dtype, got, role)
    return wrong_shape, wrong_dtype


def values(problem: Problem, role: Role, position: int, result: Result) -> Iterator[Verdict]:
    expectation, check = expectation_of(problem, role), check_of(role)
    assert expectation
    expected = expectation.results[position]
    assert expected
    comparison = Comparison(expected, result, FORMATS[problem.case.dtype])
    for names, part in parts(problem, role, position):
        found = claim(problem, check, names)
        if found is None or (part.size and not part.any()):
            continue
        bounded = part & (expected.bound < np.inf)
        if bounded.any() or not part.size:
            yield (verdict := _within(comparison, expected.bound, bounded, found, role, position))
            if verdict.failed:
                continue
        if expected.tight is None:
            continue
        narrower = part & (expected.tight < 0.9 * expected.bound)
        if narrower.any() and (found := claim(problem, check, [*expectation.tighter, *names])):
            yield _within(comparison, expected.tight, narrower, found, role, position)


def _within(
    comparison: Comparison,
    bound: NDArray[np.float64],
    part: Mask,
    found: Claim,
    role: Role,
    position: int,
) -> Verdict:
    shares = comparison.shares(bound, part)
    share = float(shares.max(initial=0.0))
    error = float(comparison.error.max(initial=0.0))
    if share > 1:
        worst = comparison.element(int(shares.argmax()), bound, share)
        where = shown(worst.index) if worst.index else ""
        wanted, got = (
            text.value(each, comparison.format.name) for each in (worst.expected, worst.got)
        )
        summary = f"{_label(comparison.expected, role)}{where} is {got}, not {wanted}."
        mismatch = partial(comparison.mismatch, bound, part, position)
        evidence = Evidence("values", summary, wanted, got, role, "", mismatch, worst)
        return Verdict(found, "fail", evidence, share=share, error=error)
    if not comparison.result.complete:
        return Verdict(found, "not_exercised", note="its elements vary too much to be sent whole")
    if not is_telling(comparison.expected, bound, part):
        return Verdict(found, "not_exercised", note=TOO_WIDE, error=error)
    return Verdict(found, "pass", share=share, error=error)
