"""The accuracy test, on kernels that stay inside their worst-case bounds."""

from dataclasses import replace

import numpy as np
import pytest

from opconform.harness.checks.accuracy import Errors
from opconform.harness.checks.problem import Problem
from opconform.harness.checks.values import values
from opconform.harness.model import catalog
from opconform.harness.model.case import Array, Case, cast
from opconform.harness.model.protocol import Result
from opconform.harness.worker.buffers import packed
from opconform.impls import selftest
from opconform.reference import sigmoid
from opconform.reference.axes import Stretch


def problem_of(op, dtype, precision=(), **shapes):
    definition = replace(catalog.load([])[op], precision=frozenset(precision))
    rng = np.random.default_rng(0)
    tensors = {k: Array.dense(cast(rng.normal(size=shape), dtype)) for k, shape in shapes.items()}
    case = Case(dtype, tensors, definition.operator.defaults, random_data=True)
    return Problem(definition, case), [each.values.astype(float) for each in tensors.values()]


def verdicts(problem, got):
    got = cast(got, problem.case.dtype)
    found = values(problem, "forward", 0, Result(got.shape, got.dtype.name, Array.dense(got)))
    return {verdict.claim.clause: verdict for verdict in found}


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_a_sequential_sum_is_about_as_accurate_as_the_plain_formula(dtype):
    problem, (a, b) = problem_of("matmul", dtype, a=(24, 700), b=(700, 40))
    wide = np.float64 if dtype == "float64" else np.float32
    terms = a.astype(wide)[:, :, None] * b.astype(wide)
    found = verdicts(problem, np.cumsum(terms[:, ::-1], 1)[:, -1])  # Not in the order of BLAS.
    assert found["accuracy"].status == "pass"
    assert 0.02 < found["accuracy"].share < 0.4


def test_a_narrow_accumulator_fails_inside_its_bound():
    problem, (a, b) = problem_of("matmul", "bfloat16", a=(24, 4096), b=(4096, 40))
    total = np.zeros((24, 40))
    for k in range(0, 4096, 16):
        total = cast(total + a[:, k : k + 16] @ b[k : k + 16], "bfloat16").astype(float)
    found = verdicts(problem, total)
    assert (found["large"].status, found["accuracy"].status) == ("pass", "fail")


def test_one_bad_row_is_named():
    problem, (a, b) = problem_of("matmul", "bfloat16", a=(200, 2048), b=(2048, 64))
    got = a @ b
    got[77] *= 1.05
    evidence = verdicts(problem, got)["accuracy"].evidence
    assert evidence.summary.startswith("out[77, :] has ")
    assert (evidence.accuracy.axis, evidence.accuracy.start, evidence.accuracy.stop) == (0, 77, 78)
    assert np.argmax(evidence.accuracy.profiles[0]) == 77 * 64 // 200


def test_an_error_as_large_as_the_reported_resolution_is_seen_and_half_of_it_is_not():
    problem, (x, weight) = problem_of("layer_norm", "bfloat16", x=(64, 300), weight=(300,))
    right = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight
    name, resolution = verdicts(problem, right)["accuracy"].resolution
    assert (name, resolution < 0.025) == ("out", True)
    assert verdicts(problem, right * (1 + 1.05 * resolution))["accuracy"].failed
    assert not verdicts(problem, right * (1 + 0.5 * resolution))["accuracy"].failed


@pytest.mark.parametrize("declared", [(), ("tf32",)])
def test_tf32_passes_only_if_it_is_declared(declared):
    problem, operands = problem_of("matmul", "float32", declared, a=(48, 512), b=(512, 40))
    a, b = ((x.astype(np.float32).view(np.int32) & -(1 << 13)).view(np.float32) for x in operands)
    assert any(each.failed for each in verdicts(problem, a @ b).values()) == (not declared)


def test_data_that_is_not_random_is_left_to_the_bound():
    problem, (a, b) = problem_of("matmul", "float32", a=(24, 70), b=(70, 40))
    repeated = Problem(problem.definition, replace(problem.case, random_data=False))
    assert list(verdicts(repeated, a @ b)) == ["value"]


@pytest.mark.parametrize("keys", [3, 300])
def test_large_bfloat16_scores_still_owe_a_finite_result(keys):
    problem, _ = problem_of("attention", "bfloat16", q=(1, 1, 2, 16), v=(1, 1, keys, 16))
    q, k = np.full((1, 1, 2, 16), -8.0), np.full((1, 1, keys, 16), 4.0)
    given = {name: Array.dense(cast(x, "bfloat16")) for name, x in {"q": q, "k": k}.items()}
    problem = Problem(problem.definition, problem.case.with_tensors(**given))
    assert verdicts(problem, q * np.nan)["value"].failed


def test_a_row_that_cancels_is_not_blamed_when_its_noisy_samples_happened_to_be_small():
    expected = problem_of("matmul", "bfloat16", a=(64, 64), b=(64, 64))[0].forward.results[0]
    error = np.sqrt(expected.variance)
    first_row = np.where(np.arange(error.size) < 64, 1e-3, 1.0)
    lucky = replace(
        expected, value=expected.value * first_row, variance=expected.variance * first_row**2
    )
    slices = Errors.of(lucky, error, np.ones(error.size, bool)).slices()
    assert max(each.share for each in slices) < 0.5


def test_a_backward_pass_may_start_from_a_rounded_logsumexp():
    shapes = dict.fromkeys(("q", "k", "v", "out_grad"), (1, 2, 33, 197))
    problem, (q, k, _, flow) = problem_of("attention", "float32", **shapes)
    q, k = (cast(x + 16, "float32") for x in (q, k))
    case = problem.case.with_tensors(q=Array.dense(q), k=Array.dense(k))
    problem = Problem(problem.definition, case.with_attributes(window=1, causal=True))
    # Each query sees one key, so only the rounding of exp2's arguments moves its weight from 1.
    scores = (q * k).sum(-1, keepdims=True) * np.float32(197**-0.5)
    weights = np.exp2(scores.astype(float) * np.log2(np.e) - scores * np.float32(np.log2(np.e)))
    got = cast(weights * flow, "float32")
    found = values(problem, "gradient", 2, Result(got.shape, "float32", Array.dense(got)))
    assert {v.claim.clause: v.status for v in found}["accuracy"] == "pass"


def test_a_sigmoid_that_is_taken_from_a_softplus_is_about_as_accurate_as_the_formula():
    problem, (x,) = problem_of("sigmoid", "float32", x=(40, 500))
    z = (x - 6).astype(np.float32)
    definition = replace(problem.definition, forward=lambda x: sigmoid(x))
    problem = Problem(definition, problem.case.with_tensors(x=Array.dense(z)))
    found = verdicts(problem, 1 - 1 / np.exp(np.log(1 + np.exp(z))))["accuracy"]
    assert found.status == "pass"
    assert 1 < found.excesses[0].ratio < 2.2


@pytest.mark.parametrize("width", [2, 3])
def test_ill_conditioned_rows_are_not_blamed_where_their_noise_cancels(width):
    problem, operands = problem_of("layer_norm", "bfloat16", x=(40_000, width), weight=(width,))
    got = selftest.build("unfused").layer_norm(*(cast(each, "bfloat16") for each in operands))
    assert verdicts(problem, got)["accuracy"].share < 0.5
    assert any(each.failed for each in verdicts(problem, got.astype(float) * 1.1).values())


def test_a_narrow_failure_is_checked_against_more_noisy_evaluations():
    problem, (a, b) = problem_of("matmul", "float32", a=(24, 700), b=(700, 40))
    (expected,) = problem.forward.results
    got = a @ b + 2 * np.sqrt(expected.resampled()).reshape(24, 40)
    unlucky = replace(expected, variance=expected.variance / 16)
    problem.forward = replace(problem.forward, results=(replace(unlucky, resampled=None),))
    assert verdicts(problem, got)["accuracy"].status == "fail"
    problem.forward = replace(problem.forward, results=(unlucky,))
    found = verdicts(problem, got)["accuracy"]
    assert found.status == "pass"
    assert found.excesses[0].ratio == pytest.approx(2, rel=0.1)
    assert verdicts(problem, a @ b + 4 * (got - a @ b))["accuracy"].status == "fail"


def test_autograd_may_add_up_the_smoothed_labels_one_by_one():
    classes, smoothing = 70_001, 0.125
    logits = Array(np.float32([[-30, 0]]), (1, Stretch(classes, 1, (1,))))
    target, flow = Array.dense(np.zeros(1, np.int64)), Array.dense(np.ones((), np.float32))
    definition = catalog.load([])["cross_entropy"]
    attributes = {**definition.operator.defaults, "label_smoothing": smoothing}
    case = Case("float32", {"logits": logits, "target": target, "out_grad": flow}, attributes)
    labels = np.full(classes, smoothing / classes, np.float32)
    labels[0] += 1 - smoothing
    powers = np.exp(logits.expanded().values.astype(float))
    got = cast(powers / powers.sum() * np.cumsum(labels)[-1] - labels, "float32")
    problem = Problem(definition, case)
    found = values(problem, "gradient", 0, packed(got, problem.gradient.results[0].axes))
    statuses = {v.claim.clause: v.status for v in found}
    assert (statuses["large"], statuses["long_sum"]) == ("pass", "fail")
