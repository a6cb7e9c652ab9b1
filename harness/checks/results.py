"""The checks on what a valid call returns: values or gradients, and their shapes and dtypes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ...reference.marks import OUT_OF_RANGE
from ...reports.reasons import Gap, Reason
from ...spec.clauses import Check
from ..model.protocol import Reply, Request, Result, Role
from .expected import Expected
from .positions import same_at_every_nan
from .problem import Problem
from .values import check_of, expectation_of, label_of, values
from .verdict import (
    Claim,
    Evidence,
    Verdict,
    case_clauses,
    cited,
    claim,
    decided,
    interrupted,
    remembered,
    shown,
    value_clauses,
)


def request(problem: Problem, role: Role) -> Request:
    """The call for the worker, with the axes by which it is to pack each result."""
    expectation = expectation_of(problem, role)
    axes = tuple(each.axes if each else None for each in expectation.results) if expectation else ()
    case = problem.case if role == "gradient" else problem.forward_case
    if (
        role == "gradient"
        and not expectation
        and not any(a.stretched for a in case.tensors.values())
    ):
        axes = tuple(getattr(case.tensors.get(k), "axes", None) for k in problem.op.differentiable)
    return Request(problem.op.name, role, case, axes)


@remembered
def whole_claim(problem: Problem, role: Role) -> Claim | None:
    """The clause that a call answers to if it gives no result at all. None if it is unspecified."""
    expectation, check = expectation_of(problem, role), check_of(role)
    if expectation is None:
        return None
    marks = 0
    for expected in expectation.results:
        if expected and expected.marks is not None:
            marks |= int(np.bitwise_or.reduce(expected.marks))
    marks = marks & ~OUT_OF_RANGE if expectation.ordinary else marks | OUT_OF_RANGE
    names = [*cited(problem, expectation, marks, check), *value_clauses(problem, check)]
    return claim(problem, check, names)


def judge(problem: Problem, role: Role, reply: Reply) -> list[Verdict]:
    """Every verdict on one reply, except those about memory."""
    whole, expectation = whole_claim(problem, role), expectation_of(problem, role)
    if whole is None or expectation is None:
        survives = Claim("errors", "survives")
        if reply.outcome in ("returned", "raised"):
            placed = same_at_every_nan(problem, reply) if role == "gradient" else []
            return [Verdict(survives, "pass"), *placed]
        return [interrupted(survives, reply, role, "a result or an exception")]
    if reply.outcome == "raised" and (feature := _optional_feature(problem, role)):
        gap = Gap(Reason.OPTIONAL_FEATURE, (feature,))
        return [Verdict(Claim(whole.check, feature), "unsupported", gap=gap)]
    if reply.outcome != "returned":
        return [interrupted(whole, reply, role)]
    verdicts: list[Verdict] = []
    wanted = problem.case.wrt if role == "gradient" else None
    for position, expected in enumerate(expectation.results):
        if expected and wanted and expected.name not in wanted:
            continue
        result = reply.results[position] if position < len(reply.results) else None
        own: Iterable[Verdict] = ()
        if role == "gradient" or not position:
            if expected:
                own = _main(problem, role, position, result, whole, reply.malformed)
        elif not reply.malformed:
            own = _secondary(problem, position, result, position < len(reply.results))
        verdicts += (v._replace(result=expected.name) for v in own) if expected else own
    if not any(verdict.failed for verdict in verdicts) or not reply.log:
        return verdicts
    return [
        v._replace(evidence=v.evidence and replace(v.evidence, log=reply.log)) for v in verdicts
    ]


def _optional_feature(problem: Problem, role: Role) -> str | None:
    names = (*case_clauses(problem, check_of(role)), *case_clauses(problem, "shapes"))
    return next((name for name in names if problem.op.all_clauses[name].optional), None)


def _main(
    problem: Problem,
    role: Role,
    position: int,
    result: Result | str | None,
    whole: Claim,
    malformed: str,
) -> Iterator[Verdict]:
    """The verdicts on the first output or on a gradient: its shape, its dtype and its values."""
    expectation = expectation_of(problem, role)
    assert expectation
    expected = expectation.results[position]
    assert expected
    check: Check = "gradients" if role == "gradient" else "shapes"
    governing = case_clauses(problem, check)

    def structural(name: str, evidence: Evidence | None) -> Iterator[Verdict]:
        if found := claim(
            problem, check, [name, *governing] if name == "scalar_result" else [*governing, name]
        ):
            yield decided(found, evidence)

    label = label_of(expected, role)
    if not isinstance(result, Result):
        got = malformed or str(result)
        summary = f"It returned {got}." if malformed else f"{label} is {got}, not a tensor."
        evidence = Evidence("malformed", summary, f"a tensor {shown(expected.shape)}", got, role)
        yield decided(whole, evidence)
        if role != "gradient":
            yield from structural("shape", evidence)
        return
    wrong_shape, wrong_dtype = _structure(role, expected, result)
    if not expected.shape and "scalar_result" in problem.op.all_clauses:
        # Shape (1,) or a Python number for a 0-d result breaks only a convention.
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
    """The verdicts on an output after the first, which a kernel may leave out."""
    assert problem.forward
    expected, output = problem.forward.results[position], problem.op.outputs[position]
    found = claim(problem, "shapes", ["secondary", *case_clauses(problem, "shapes")])
    if found is None or (result is None and output.aliases):
        return
    if result is None and (expected or not returned):
        gap = Gap(Reason.NOT_RETURNED, (output.name,))
        for check in ("values", "shapes"):
            yield Verdict(Claim(check, "secondary"), "not_exercised", gap=gap)
    elif expected is None or not isinstance(result, Result):
        got = f"a tensor {shown(result.shape)}" if isinstance(result, Result) else str(result)
        wanted = f"a tensor {shown(expected.shape)}" if expected else "None"
        summary = f"{output.name} is {got}, but should be {wanted}."
        yield decided(
            found, (result and Evidence("malformed", summary, wanted, got, "forward")) or None
        )
    else:
        wrong_shape, wrong_dtype = _structure("forward", expected, result)
        yield decided(found, wrong_shape or wrong_dtype)
        if result.packed:
            yield from values(problem, "forward", position, result)


def _structure(
    role: Role, expected: Expected, result: Result
) -> tuple[Evidence | None, Evidence | None]:
    """What is wrong with a result's shape, and with its dtype."""
    label, dtype = label_of(expected, role), expected.dtype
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
