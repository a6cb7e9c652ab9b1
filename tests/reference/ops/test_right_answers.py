"""What the library accepts on particular inputs: publicly reported faults, ties and masks."""

from math import inf, nan
from random import Random

import numpy as np
import pytest

from opconform.harness.checks import results
from opconform.harness.checks.problem import Problem
from opconform.harness.checks.values import expectation_of
from opconform.harness.generate.compose import compose
from opconform.harness.generate.scenarios.tiles import Tiling, rounding_ties
from opconform.harness.model.case import Array, Case, cast
from opconform.harness.model.protocol import Reply, Result
from opconform.harness.model.structure import Scope
from opconform.reference.ops import DEFINITIONS


def call(name, dtype="float32", /, **arguments):
    op = DEFINITIONS[name].operator
    attributes = {key: arguments.pop(key, value) for key, value in op.defaults.items()}
    own = {input.name: input.dtypes[0] for input in op.inputs}
    tensors = {k: Array.dense(cast(v, own.get(k) or dtype)) for k, v in arguments.items()}
    case = Case(dtype, tensors, attributes, cotangent_names=tuple(op.cotangents.values()))
    return Problem(DEFINITIONS[name], case)


def level_failed(problem, *answers):
    """The strictest level at which these outputs, or with a cotangent these gradients, fail."""
    role = "gradient" if problem.case.cotangents else "forward"
    expectation = expectation_of(problem, role)
    arrays = (
        cast(answer, expected.dtype).reshape(expected.shape)
        for answer, expected in zip(answers, expectation.results, strict=True)
    )
    returned = [Result(each.shape, each.dtype.name, Array.dense(each)) for each in arrays]
    verdicts = results.judge(problem, role, Reply("returned", results=returned))
    assert any(
        v.claim.check in ("values", "gradients") and v.status != "not_exercised" for v in verdicts
    )
    levels = {problem.op.all_clauses[v.claim.clause].level for v in verdicts if v.failed}
    return next((level for level in ("core", "convention", "robust") if level in levels), None)


ROWS = {
    "rope with a frequency in 16 bits": (
        call("rope", "bfloat16", x=[[[[1, 0]]]], positions=[[4095]], frequencies=[0.1]),
        [[0.459, 0.887]], [[0.078, 0.996]], "core",
    ),
    "quantize by truncation": (
        call("quantize", x=[[0.75, -0.75]], scale=1), [[1, -1]], [[0, 0]], "core",
    ),
    "quantize with ties away from zero": (
        call("quantize", x=[[0.5, 2.5]], scale=1), [[0, 2]], [[1, 3]], "core",
    ),
    "cumsum carried in 16 bits": (
        call("cumsum", "bfloat16", x=[256, 1, 1, 1, 1]),
        [[256, 256, 258, 260, 260]], [[256] * 5], "core",
    ),
    "topk on short keys": (
        call("topk", x=[1] * 2048 + [1.0001]), [1.0001, 2048], [1, 0], "core",
    ),
    "gelu whose tail cancels": (
        call("gelu", x=[-6], approximate="tanh"), [-8.4396467e-11], [0], "robust",
    ),
    "add_rms_norm with no gradient from its sum": (
        call("add_rms_norm", x=[1], residual=[1], weight=[1], out_grad=[0], summed_grad=[3]),
        [3, 3, 0], [0, 0, 0], "core",
    ),
    "softmax after a masked element": (
        call("softmax", x=[-inf, 0, 0]), [[0, 0.5, 0.5]], [[nan] * 3], "core",
    ),
    "attention with no key": (
        call("attention", q=[[[[1]]]], k=[[[[1]]]], v=[[[[5]]]], mask=[[0]]),
        [0], [nan], "convention",
    ),
}  # fmt: skip


@pytest.mark.parametrize(("problem", "right", "wrong", "level"), ROWS.values(), ids=ROWS)
def test_a_fault_fails_at_its_level_and_the_right_answer_passes(problem, right, wrong, level):
    assert (level_failed(problem, *right), level_failed(problem, *wrong)) == (None, level)


def test_the_gradient_at_nan_is_open_but_the_same_everywhere():
    problem = call("hardtanh", x=[nan] * 17, out_grad=[1] * 17)
    for values, clauses in (([0] * 17, []), ([1] * 17, []), ([0] * 16 + [1], ["position"])):
        result = Result((17,), "float32", Array.dense(np.float32(values)))
        verdicts = results.judge(problem, "gradient", Reply("returned", results=[result]))
        assert [v.claim.clause for v in verdicts if v.failed] == clauses


def test_any_of_several_tied_positions_is_right():
    problem = call("argmax", x=[7, 2, 7])
    assert [level_failed(problem, at) for at in range(3)] == [None, "core", None]
    problem = call("topk", x=[7, 2, 7, 7], k=2)
    answers = ([0, 2], [3, 0], [2, 2], [0, 1])
    assert [level_failed(problem, [7, 7], at) for at in answers] == [None, None, "core", "core"]


def test_either_neighbour_is_right_where_a_division_could_round_either_way():
    problem = call("quantize", x=[[31.5]], scale=3)
    assert [level_failed(problem, n) for n in (8, 10, 11, 12)] == ["core", None, None, "core"]


def test_a_dense_case_has_exact_ties_although_its_scale_is_limited():
    scope = Scope.whole(DEFINITIONS["quantize"].operator)
    (outline,) = rounding_ties(Tiling(scope, "float32", Random(0)))
    tensors = compose(scope, "float32", outline, Random(0)).tensors
    assert (tensors["scale"].values == 1).all()
    assert (tensors["x"].values % 1 == 0.5).mean() > 0.4


@pytest.mark.parametrize("rank", range(3))
def test_a_kernel_may_refuse_any_granularity_of_scale(rank):
    problem = call("quantize", x=[[1]], scale=np.ones((1,) * rank))
    (verdict,) = results.judge(problem, "forward", Reply("raised", error_types=("ValueError",)))
    assert verdict.status == "unsupported"
    assert verdict.claim.clause == ("per_tensor", "per_row", "per_block")[rank]
