"""A kernel that raises past a large size has a limit, and is judged inside it."""

import pytest

from opconform.harness import ConformanceWarning, passed
from opconform.harness.testing.warning import warn
from opconform.reports.reasons import SizeRule

KERNEL = """
import numpy as np
VALIDATES = False
def rms_norm(x, weight, eps):
    if {refused}:
        raise RuntimeError("too large")
    wide = x.astype(float)
    out = wide / np.sqrt(np.square(wide).mean(-1, keepdims=True) + eps) * weight
    return (out * ({factor})).astype(x.dtype)
"""


def judged(check_here, refused, factor="1", start="", **options):
    source = start + KERNEL.format(refused=refused, factor=factor)
    return check_here(source, checks=["values"], **options)


@pytest.mark.parametrize("limit", [8192, 20_011])
def test_a_limit_is_named_exactly_and_is_a_warning(check_here, limit):
    results = judged(check_here, f"x.shape[-1] > {limit}")
    (coverage,) = results.coverage
    assert passed(results) and coverage.limits == [SizeRule("D", "at_most", limit)]
    assert coverage.sizes["D"][1] == limit
    with pytest.warns(ConformanceWarning, match=f"Limits: D is at most {limit:,}"):
        warn(results)


def test_a_limit_on_the_number_of_rows_is_one_on_the_product_of_their_axes(check_here):
    results = judged(check_here, "np.prod(x.shape[:-1]) > 16_383", effort="standard")
    assert passed(results) and {rule.size for rule in results.coverage[0].limits} == {16_383}


def test_a_limit_hides_no_fault_just_inside_it(check_here):
    results = judged(check_here, "x.shape[-1] > 20_000", "1 + (x.shape[-1] > 19_000)")
    assert results.coverage[0].limits and {each.symptom for each in results.failures} == {"values"}


@pytest.mark.parametrize(
    ("refused", "options"),
    [
        ("x.shape[-1] > 8191", {}),
        ("x.shape[-1] > 8192", {"strict": True}),
        ("x.shape[-1] > 8192", {"shapes": ["D=9000"]}),
        ("x.shape[-1] > 8192", {"start": 'ACCEPTS = {"D": range(1, 1 << 20)}'}),
        ("x.shape[-1] > 8192 and x.shape[-1] % 2", {}),
    ],
    ids=["too low", "strict", "a given shape", "inside ACCEPTS", "no upper limit"],
)
def test_other_exceptions_fail_the_run(check_here, refused, options):
    assert not passed(judged(check_here, refused, **options))
