"""Dense cases: their sizes, their values, and what they may cost."""

import json
import math
import tracemalloc
from collections import Counter
from dataclasses import asdict, replace
from functools import cache
from random import Random

import numpy as np
import pytest

from opconform.harness.generate.budgets import budget_for, time_shares_for
from opconform.harness.generate.compose import compose, valid_frame
from opconform.harness.generate.dimensions import dimensions
from opconform.harness.generate.patterns import PATTERNS
from opconform.harness.generate.scenarios import tiles
from opconform.harness.generate.tiling import Tiling
from opconform.harness.model.domain import Domain
from opconform.harness.model.records import from_record, to_record
from opconform.harness.model.structure import Scope, in_domain, refusal_of
from opconform.harness.run.suite import Suite
from opconform.reference.ops import DEFINITIONS
from opconform.reports.reasons import Reason


def scope_of(op, **changes):
    return replace(Scope.whole(DEFINITIONS[op].operator), backward=False, **changes)


def dense(scope, dtype="float32", effort="quick", **limits):
    suite = Suite(DEFINITIONS[scope.op.name], scope, dtype, effort, **limits)
    _, _, trials, _ = suite.fixed_trials()
    return [trial.case for trial in trials if trial.probe == "forward"], suite.dropped


@cache
def quick(op, dtype="float32"):
    return dense(scope_of(op), dtype)[0]


def values_in(pattern, op="softmax", dtype="float32"):
    scope = scope_of(op)
    outline = Tiling(scope, dtype, Random(0)).outline((35, 400), pattern=pattern)
    case = compose(scope, dtype, outline, Random(0))
    return case.tensors["x"].values.astype(float)


@pytest.mark.parametrize("op", DEFINITIONS)
def test_every_operator_gets_a_valid_case_that_is_long_in_all_its_tiled_dimensions(op):
    scope = scope_of(op)
    outline = next(tiles.dense_cases(scope, "bfloat16", "0"))
    sizes = valid_frame(scope, "bfloat16", outline, Random(0)).arguments | {
        name: size for name, size in outline.form.sizes.items() if name.startswith("...")
    }
    assert min(sizes[name] for name in dimensions(scope.op).tiled) > 16
    assert not refusal_of(scope.op, compose(scope, "bfloat16", outline, Random(0)))


def test_quick_effort_meets_tiles_from_both_sides_in_three_unequal_dimensions_at_once():
    sizes = {(*c.shapes["a"][-2:], c.shapes["b"][-1]) for c in quick("matmul")}
    unequal = [each for each in sizes if len(set(each)) == 3]
    assert any(min(each) > 256 and all(0 < n % 64 < 8 for n in each) for each in unequal)
    assert any(min(each) > 128 and all(n % 64 > 56 for n in each) for each in unequal)
    assert any(all(n % 128 == 0 for n in each) for each in unequal)


def test_attention_gets_batches_grouped_heads_and_a_diagonal_past_a_tile_of_64():
    calls = [(c.shapes["q"], c.shapes["k"], c.attributes["causal"]) for c in quick("attention")]
    assert any(q[0] > 1 and q[1] > k[1] > 1 and min(q[2], k[2]) > 32 for q, k, _ in calls)
    assert any(causal and q[2] == k[2] > 65 for q, k, causal in calls)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_dtypes_get_as_many_cases_as_float32(dtype):
    op = DEFINITIONS["rms_norm"].operator
    for effort in ("quick", "standard", "deep"):
        assert budget_for(effort, dtype, None) == budget_for(effort, "float32", None)
        assert time_shares_for(effort, op, dtype) == time_shares_for(effort, op, "float32")
    assert len(quick("rms_norm", dtype)) == len(quick("rms_norm")) == 40


def test_a_kernel_for_whole_tiles_gets_as_many_cases_and_a_third_tile():
    scope = scope_of("rms_norm", domain=Domain({"D": range(128, 1 << 20, 128)}, "contiguous"))
    cases, dropped = dense(scope)
    assert len(cases) == len(quick("rms_norm")) and not dropped
    assert all(in_domain(scope, case) for case in cases)
    assert {1, 2, 3} <= {case.shapes["x"][-1] // 128 for case in cases}


def test_masked_runs_lie_at_the_start_middle_and_end_and_never_fill_a_row():
    masked = np.isneginf(values_in("masked_runs"))
    kinds = {(row[0], row[200], row[-1]) for row in masked.tolist()}
    assert {(True, False, False), (True, True, False), (False, True, False)} < kinds
    assert (False, True, True) in kinds and not masked.all(-1).any()


def test_values_are_like_a_models():
    normal = values_in("normal")
    assert abs(normal.mean()) < 0.05 and abs(normal.std() - 1) < 0.05
    channels = values_in("outlier_channels").std(0)
    assert 0 < np.count_nonzero(channels > 10 * np.median(channels)) < 10
    assert values_in("large_mean").mean() > 100
    assert values_in("peaked").max() > math.log(np.finfo("float32").max)
    rows = values_in("cancelling")
    assert (abs(rows.sum(-1)) < abs(rows[:, :200].sum(-1)) / 50).all()


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_large_case_is_stored_in_a_few_kilobytes_and_comes_back_bit_for_bit(pattern):
    scope = scope_of("cross_entropy")
    outline = Tiling(scope, "bfloat16", Random(0)).outline((9, 20_000), pattern=pattern)
    case = compose(scope, "bfloat16", outline, Random(1))
    record = to_record(case)
    assert len(json.dumps(asdict(record))) < 5000
    again = from_record(record, "bfloat16")
    for name, array in case.tensors.items():
        assert again.tensors[name].values.tobytes() == array.values.tobytes()


def test_a_given_shape_is_judged_at_just_those_sizes():
    cases, _ = dense(scope_of("matmul", shapes=({"M": 3, "K": 1500},)), max_cases=1)
    (given,) = [case for case in cases if case.scenario == "given_shape"]
    assert given.shapes["a"] == (3, 1500)


def test_a_given_shape_may_pass_the_usual_limit_on_a_dimension():
    cases, _ = dense(scope_of("attention", shapes=({"S": 3, "D": 512},)), max_cases=1)
    given = [case for case in cases if case.scenario == "given_shape"]
    assert {case.shapes["k"][2:] for case in given} == {(3, 512)}
    assert {case.attributes["causal"] for case in given} == {False, True}


@pytest.mark.parametrize(
    ("op", "shape", "reason"),
    [
        ("matmul", {"M": 10**6, "K": 10**6, "N": 10**6}, Reason.REFERENCE_TOO_LARGE),
        ("softmax", {"N": 10**12}, Reason.REFERENCE_TOO_LARGE),
    ],
)
def test_a_case_too_large_is_counted_before_anything_is_allocated(op, shape, reason):
    tracemalloc.start()
    try:
        cases, dropped = dense(scope_of(op, shapes=(shape,)), max_cases=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert dropped == Counter({reason: 1})
    assert "given_shape" not in {case.scenario for case in cases}
    assert peak < 20 << 20


def test_no_dense_case_passes_a_plug_ins_limit_on_elements():
    cases, _ = dense(scope_of("softmax"), max_elements=40_000)
    assert 20_000 < max(case.elements for case in cases) <= 40_000


def test_a_costly_operator_gets_smaller_cases_and_loses_no_scenario():
    cases, dropped = dense(scope_of("conv2d"))
    assert len(cases) == 40 and not dropped
    assert min(cases[0].shapes["x"][1:]) > 16
