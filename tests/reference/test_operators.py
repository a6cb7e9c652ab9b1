"""Paddle's seven against mpmath and finite differences, and every formula on stretched axes."""

import math
from itertools import islice
from random import Random

import mpmath
import numpy as np
import pytest

from opconform.harness.checks.problem import Problem
from opconform.harness.checks.values import values as judged_values
from opconform.harness.generate.compose import compose
from opconform.harness.generate.extents import Form
from opconform.harness.generate.outline import Outline
from opconform.harness.generate.scenarios.sweeps import small_cases
from opconform.harness.model.case import Array, Case
from opconform.harness.model.protocol import Result
from opconform.harness.model.structure import Scope
from opconform.reference.axes import Stretch
from opconform.reference.ops import DEFINITIONS

each = np.vectorize(lambda f, *values: f(*values), otypes=[object], excluded=[0])


def vector_norm(values, p):
    sizes = [abs(value) for value in values]
    if p == 0 or not sizes:
        return mpmath.mpf(sum(size != 0 for size in sizes))
    if math.isinf(p):
        return max(sizes) if p > 0 else min(sizes)
    if p < 0 and 0 in sizes:
        return mpmath.mpf(0)
    return mpmath.fsum(size**p for size in sizes) ** (1 / mpmath.mpf(p))


def along(x, axis, reduce):
    x = np.moveaxis(np.atleast_1d(x), axis, -1)
    reduced = [reduce(x[index]) for index in np.ndindex(x.shape[:-1])]
    return np.expand_dims(np.array(reduced, object).reshape(x.shape[:-1]), axis)


def p_norm(x, porder, axis, asvector, **_):
    x, axis = (x.ravel(), 0) if asvector else (x, axis)
    return along(x, axis, lambda row: vector_norm(row, porder))


def norm(x, axis, epsilon, **_):
    return x / along(x, axis, lambda row: mpmath.sqrt(mpmath.fsum(row * row) + epsilon))


def huber_loss(input, label, delta):
    delta = mpmath.mpf(delta)
    loss = lambda r: r * r / 2 if abs(r) <= delta else delta * (abs(r) - delta / 2)  # noqa: E731
    return each(loss, label - input)


def hsigmoid_loss(x, label, w, num_classes, bias=None, path=None, code=None, **_):
    losses = []
    for i, row in enumerate(x):
        if path is None:
            c, width = int(label.ravel()[i]) + num_classes, (num_classes - 1).bit_length()
            steps = [((c >> j + 1) - 1, c >> j & 1) for j in range(c.bit_length() - 1)]
        else:
            width = path.shape[1]
            length = next((j for j in range(width) if path[i, j] < 0), width)
            steps = [(path[i, j], code[i, j] != 0) for j in range(length)]
        loss = (width - len(steps)) * mpmath.log(2)
        for node, bit in steps:
            z = mpmath.fsum(w[node] * row) + (0 if bias is None else bias.ravel()[node])
            z = max(min(z, 40), -40)
            loss += mpmath.log1p(mpmath.exp(z)) - int(bit) * z
        losses.append(loss)
    return losses


TRUTH = {
    "l1_norm": lambda x: vector_norm(x.ravel(), 1),
    "p_norm": p_norm,
    "norm": norm,
    "dist": lambda x, y, p: vector_norm(np.ravel(x - y), p),
    "huber_loss": huber_loss,
    "hardtanh": lambda x, t_min, t_max: each(lambda v: min(max(v, t_min), t_max), x),
    "hsigmoid_loss": hsigmoid_loss,
}


@pytest.fixture(autouse=True)
def _precise():
    with mpmath.workprec(400):
        yield


def precise(case):
    return {
        name: a.values if a.values.dtype.kind == "i" else each(mpmath.mpf, a.values.astype(float))
        for name, a in case.tensors.items()
    }


def problems(op, dtype, count, most):
    definition = DEFINITIONS[op]
    scope = Scope.whole(definition.operator)
    for recipe, random in islice(small_cases(scope, "mpmath"), count):
        case = compose(scope, dtype, recipe, random)
        if case and case.elements <= most and not any(a.stretched for a in case.tensors.values()):
            problem = Problem(definition, case)
            if problem.finite and problem.forward:
                yield problem


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("op", TRUTH)
def test_values_are_those_of_mpmath(op, dtype):
    compared = 0
    for problem in problems(op, dtype, 200, 40):
        expected, tensors = problem.forward.results[0], precise(problem.case.forward_only())
        judged = np.isfinite(expected.bound)
        if not judged.all():
            continue
        truth = np.ravel(TRUTH[op](**tensors, **problem.case.attributes))
        bound = expected.bound if expected.tight is None else expected.tight
        # The reference's own error is a small part of what it allows a kernel.
        allowed = bound / (2 if dtype == "float64" else 1e4)
        for value, true, room in zip(expected.value, truth, allowed, strict=True):
            assert abs(value - true) <= room, problem.case
            compared += 1
    assert compared > 60


@pytest.mark.parametrize("op", TRUTH)
def test_gradients_are_finite_differences_away_from_kinks(op):
    compared = 0
    for problem in problems(op, "float64", 120, 9):
        if not (problem.gradient and problem.gradient.ordinary):
            continue
        tensors = precise(problem.case)
        out_grad = tensors.pop("out_grad").ravel()

        def loss(name, at, step, tensors=tensors, out_grad=out_grad, problem=problem):
            moved = tensors[name].copy()
            moved.flat[at] += step
            out = TRUTH[op](**tensors | {name: moved}, **problem.case.attributes)
            return mpmath.fsum(np.ravel(out) * out_grad)

        for expected in filter(None, problem.gradient.results):
            smooth = np.isfinite(expected.bound) & (expected.marks is None or expected.marks == 0)
            for at in np.flatnonzero(smooth):
                with mpmath.workprec(1400):
                    step = mpmath.ldexp(1, -500)
                    slope = (loss(expected.name, at, step) - loss(expected.name, at, -step)) / step
                bound = expected.bound if expected.tight is None else expected.tight
                assert abs(expected.value[at] - slope / 2) <= bound[at] + 1e-140, problem.case
                compared += 1
    assert compared > 35


@pytest.mark.parametrize("fill", ["periodic", "sparse"])
@pytest.mark.parametrize("op", DEFINITIONS)
def test_a_stretched_axis_gives_what_its_expansion_does(op, fill):
    definition, compared = DEFINITIONS[op], 0
    for seed in range(6 if op in TRUTH else 2):
        recipe = Outline(Form(2, (67,), most=2), family="band", scale=0.0, fill=fill)
        case = compose(Scope.whole(definition.operator), "float64", recipe, Random(seed))
        whole = case.with_tensors(**{name: a.expanded() for name, a in case.tensors.items()})
        short, long = Problem(definition, case), Problem(definition, whole)
        for a, b in ((short.forward, long.forward), (short.gradient, long.gradient)):
            for packed, full in zip(a.results, b.results, strict=True) if a and b else ():
                if packed:
                    stored = [getattr(axis, "stored", axis) for axis in packed.axes]
                    value = Array(packed.value.reshape(stored), packed.axes).expanded().values
                    assert not (abs(value.ravel() - full.value) > full.bound).any()
                    compared += 1
    assert compared >= (10 if op in TRUTH else 2)


def solved(op, dtype="float32", out_grad=1.0, attributes=(), **inputs):
    tensors = {
        name: Array.dense(
            np.array(values, np.int64 if name == "label" and op != "huber_loss" else dtype)
        )
        for name, values in {**inputs, "out_grad": out_grad}.items()
    }
    definition = DEFINITIONS[op]
    return Problem(
        definition, Case(dtype, tensors, definition.operator.defaults | dict(attributes))
    )


def test_hsigmoid_loss_gives_paddles_worked_example():
    problem = solved(
        "hsigmoid_loss", "float64", [[1], [1]], {"num_classes": 4}, x=[[1, 2], [3, -1]],
        label=[0, 3], w=[[0.1, 0.2], [0.3, -0.4], [0.5, 0.6]], bias=[0.1, 0.2, 0.3],
    )  # fmt: skip
    out = problem.forward.results[0]
    assert (abs(out.value - [1.5918431949544125, 0.8614213367196228]) <= out.bound).all()


def test_ties_share_the_gradient_by_convention_and_near_ties_are_not_judged():
    tied = solved("dist", attributes={"p": math.inf}, x=[2, -2, 1], y=[0, 0, 0]).gradient
    assert tied.results[0].value.tolist() == [0.5, -0.5, 0]
    assert tied.citations[1] == "grad_ties"
    assert tied.results[0].marks.tolist() == [1, 1, 0]
    near = solved("dist", attributes={"p": math.inf}, x=[1, 1, 0.5], y=[1e-8, 2e-8, 0]).gradient
    assert np.isinf(near.results[0].bound).tolist() == [True, True, False]


def test_intermediates_decide_between_core_and_robust():
    assert solved("p_norm", x=[3e5, 4e5]).forward.ordinary
    assert not solved("p_norm", x=[3e7, 4e7]).forward.ordinary
    extreme = solved("p_norm", "float64", x=[3e200, 4e200]).forward.results[0]
    assert abs(extreme.value[0] - 5e200) <= extreme.bound[0] < 1e190


def test_a_result_that_the_dtype_cannot_hold_is_not_judged():
    assert solved("l1_norm", x=[3e38, 3e38]).forward is None
    assert solved("dist", x=[1.5e-38, 1], y=[1.4e-38, 0]).forward is None
    assert solved("norm", out_grad=[1, 1], x=[math.inf, 1]).forward is None


def test_a_sum_too_long_for_any_core_bound_is_still_held_to_the_robust_one():
    length = 2**24 + 2**17
    x = Array(np.float32([0.5]), (Stretch(length, 1),))
    definition = DEFINITIONS["p_norm"]
    problem = Problem(definition, Case("float32", {"x": x}, definition.operator.defaults))
    for got, status in ((0.5 * length**0.5, "pass"), (0.5 * 2**12, "fail")):
        result = Result((), "float32", Array.dense(np.array(got, np.float32)))
        verdicts = judged_values(problem, "forward", 0, result)
        assert [(v.claim.clause, v.status) for v in verdicts] == [("long_sum", status)]
