"""A loss of precision is one finding with the line to add, and hides no fault."""

import pytest

from opconform.harness import passed
from opconform.reports import wording
from opconform.reports.verdict import findings

START = """
import ml_dtypes
import numpy as np
VALIDATES, MAX_ELEMENTS = False, 40_000
def cut(x, dropped):
    bits = np.array(x).view(np.int32) & -(1 << dropped)
    return np.where(np.isnan(x), x, np.asarray(bits).view(np.float32))
"""
MATMUL = """
def matmul(a, b):
    depth = a.shape[-1] // {tile} * {tile} or None
    a, b = a[..., :depth], b[..., :depth, :] if b.ndim > 1 else b[:depth]
    return np.asarray(cut(a, {dropped}) @ cut(b, {dropped}))
"""
IN_16_BITS = """
def rms_norm(x, weight, eps):
    x, weight = (each.astype({dtype}).astype(np.float32) for each in (x, weight))
    out = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + np.float32(eps)) * weight
    return out.astype({dtype}).astype(np.float32)
"""
# Hopper adds 32 products at a time, each cut to 13 bits after the point of the largest addend.
FP8 = """
DTYPES = ("float32",)
def scaled_matmul(a, b, a_scale, b_scale):
    if np.int8 in (a.dtype, b.dtype): raise NotImplementedError
    a, b = a.astype(float), b.astype(float)
    total = np.zeros((len(a), 1, b.shape[1]))
    for k in range(0, len(b), 32):
        terms = np.concatenate([total, a[:, k : k + 32, None] * b[k : k + 32]], 1)
        unit = 2.0 ** (np.frexp(np.abs(terms).max(1, keepdims=True))[1] - 14)
        total = (np.trunc(terms / unit) * unit).sum(1, keepdims=True)
    return (total[:, 0] * a_scale[..., None] * b_scale).astype(np.float32)
"""
# __powf: the logarithm is off by a fixed amount, which a large exponent multiplies.
POWER = """
def raised(x):
    return np.exp2(64 * (np.log2(x.astype(float)) + 2.0**-22)).astype(x.dtype)
"""
POWER_SPEC = """
from opconform.reference import formula
from opconform.spec import Between, Input, Operator
@formula(Operator("raised", inputs=[Input("x", "N", values=Between(0.999, 1.001))]))
def raised(x):
    return x**64.0
"""


def hints(results):
    return [finding.first.hint for finding in findings(results) if finding.level == "core"]


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (MATMUL.format(dropped=13, tile=1), "tf32"),
        (IN_16_BITS.format(dtype="np.float16"), "float16"),
        (IN_16_BITS.format(dtype="ml_dtypes.bfloat16"), "bfloat16"),
        (FP8, "fp8-sums"),
    ],
    ids=lambda each: each[:8].strip(),
)
def test_the_least_loss_is_one_finding_and_its_line_makes_a_pass(check_here, kernel, name):
    line = f'PRECISION = "{name}"'
    results = check_here(START + kernel, checks=["values"])
    assert hints(results) == [line] and not passed(results)
    assert wording.precision(findings(results)[0].first).startswith("within the precision of")
    assert passed(check_here(f"{START}{line}{kernel}", checks=["values"]))


def test_fast_math_allows_for_an_approximate_power(check_here, shell):
    options = {"specs": [shell.write("spec.py", POWER_SPEC)], "checks": ["values"]}
    assert hints(check_here(START + POWER, **options)) == ['PRECISION = "fast-math"']
    assert passed(check_here(START + POWER, precision="fast-math", **options))


def test_a_fault_beside_a_loss_is_a_second_finding_with_no_hint(here):
    here.write("mine.py", START + MATMUL.format(dropped=13, tile=32))
    done = here.quick("mine.py", "--check", "values")
    leaders = [each for each in here.results()["failures"] if each["id"] == each["finding"]]
    assert sorted(each["hint"] for each in leaders) == ["", 'PRECISION = "tf32"']
    assert "when K is over 32 and no multiple of it" in done.stdout
    # Once the fault is mended its case passes, although the loss remains.
    fault = next(each["id"] for each in leaders if not each["hint"])
    here.write("mine.py", START + MATMUL.format(dropped=13, tile=1))
    assert here("replay", f"conformance/failures/{fault}.json").returncode == 0
    assert here.quick("mine.py", "--check", "values", "--precision", "tf32").returncode == 0


@pytest.mark.parametrize(
    "kernel",
    [
        MATMUL.format(dropped=0, tile=32),
        MATMUL.format(dropped=20, tile=1),
        "def matmul(a, b): return np.asarray(a[..., 1:] @ b[..., 1:, :])",
        "def l1_norm(x): return abs(x.ravel()[x.size // 2000 :]).sum()",
        IN_16_BITS.format(dtype="np.float32").replace("(eps)", "(10 * eps)"),
    ],
    ids=["a dropped tail", "three bits", "one lost term", "a few of a long sum", "a wrong epsilon"],
)
def test_no_precision_is_suggested_for_errors_that_it_does_not_explain(check_here, kernel):
    results = check_here(START + kernel, checks=["values"])
    assert not passed(results) and not any(each.hint for each in results.failures)


def test_a_known_fault_hides_no_loss_in_its_row(check_here, shell):
    kernel = MATMUL.format(dropped=13, tile=1).replace(
        "    depth", "    assert len(a) != 2\n    depth", 1
    )
    entry = '[[known]]\nclause = "matmul.value"\nsymptom = "raised"\nreason = "Later."'
    results = check_here(START + kernel, checks=["values"], known=shell.write("known.toml", entry))
    (row,) = (row for row in results.results if row.clause == "matmul.value")
    assert row.status == "fail" and 'PRECISION = "tf32"' in hints(results)
