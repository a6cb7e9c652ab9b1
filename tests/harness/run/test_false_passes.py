"""Wrong kernels whose fault a lenient clause, or a refusal, could cover."""

import pytest

from opconform.harness import passed

ATTENTION = """
import numpy as np
VALIDATES, MAX_ELEMENTS = False, 1 << 13
def attention(q, k, v, causal):
    L, S = q.shape[2], k.shape[2]
    k, v = (each.astype(float).repeat(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = q @ k.swapaxes(-1, -2) * q.shape[-1] ** -0.5
    scores = np.where(np.tri(L, S, {diagonal}, bool) | (not causal), scores, -np.inf)
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return (powers / powers.sum(-1, keepdims=True) @ v * ({factor})).astype(q.dtype)
"""
SCALED = """
import numpy as np
VALIDATES = False
def scaled_matmul(a, b, a_scale, b_scale):
    if a.dtype.name != "{taken}": raise NotImplementedError
    out = a.astype(float)[:, :{depth}] @ b.astype(float)[:{depth}]
    return (out * a_scale[..., None] * b_scale).astype(a_scale.dtype)
"""


def failed(results, level):
    return {each.clause.partition(".")[2] for each in results.failures if each.level == level}


@pytest.mark.parametrize(
    "fault", ["os._exit(1)", "raise ValueError", "return (x > 0).astype(x.dtype)"]
)
def test_a_fault_of_size_is_not_put_down_to_the_values_of_its_case(check_here, fault):
    source = f"import os\ndef relu(x):\n    if x.size == 17: {fault}\n    return x.clip(0)"
    results = check_here(source, isolated=True, checks=["values"])
    assert "value" in failed(results, "core")


@pytest.mark.parametrize(
    ("diagonal", "factor", "core", "convention"),
    [
        ("0", "1", set(), False),
        ("S - L", "1", set(), True),
        ("0", "1 + (causal and L != S)", {"either_corner"}, True),
        ("S - L if L == 1 else 0", "1", {"either_corner"}, True),
    ],
    ids=["first key", "last key", "garbage", "one corner for decoding and another for the rest"],
)
def test_causal_attention_may_take_either_corner_but_only_one(
    here, diagonal, factor, core, convention
):
    here.write("mine.py", ATTENTION.format(diagonal=diagonal, factor=factor))
    assert here.quick("mine.py", "--check", "values").returncode == bool(core)
    failures = here.failures("core")
    assert {name.partition(".")[2] for name in failures} - {"accuracy"} == core
    assert ("attention.causal_corner" in here.failures()) == convention
    for failure in failures.values():
        assert here("replay", f"conformance/failures/{failure['id']}.json").returncode == 1


@pytest.mark.parametrize("taken", ["float8_e4m3fn", "float8_e5m2"])
def test_cases_move_to_the_input_dtypes_that_a_kernel_takes(check_here, taken):
    right = check_here(SCALED.format(taken=taken, depth=None), checks=["values"])
    assert passed(right) and right.coverage[0].sizes["K"][1] > 4096
    assert not passed(check_here(SCALED.format(taken=taken, depth=1024), checks=["values"]))
