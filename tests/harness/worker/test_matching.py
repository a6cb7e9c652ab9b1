"""Which of a plug-in's functions are operators, and which are only helpers with the same names."""

import pytest

from opconform.harness import UsageError, passed
from opconform.reports import wording

HELPERS = """
import numpy as np
def relu(x):
    return np.where(x > 0, x, 0)
def mean(x):
    return x.mean(-1, keepdims=True)
"""


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        (HELPERS + "def l1_norm(x): pass", {"l1_norm"}),
        (HELPERS + "def rms_norm(x, weight): return relu(mean(x))", {"rms_norm"}),
        (HELPERS + "def _f(x): relu(mean(x))\ng = _f\ndef silu(x): g(x)", {"silu"}),
        (HELPERS + "class F:\n    a = relu, mean\ndef silu(x): F.apply(x)", {"silu"}),
        (HELPERS + "def silu(x): pass\ndef silu_grad(out_grad): relu(mean(0))", {"silu"}),
        ("from scipy_like import softmax\ndef silu(x): softmax(x)", {"silu"}),
        ("def mean(times): pass\ndef silu(x): pass\nif 0: mean([])", {"silu"}),
        ("mean, var = 0.0, 1.0\ndef silu(x): pass", {"silu"}),
        ("from numpy import *\ndef l1_norm(x): pass", {"l1_norm"}),
        # Nothing marks these as helpers.
        (HELPERS, {"relu", "mean"}),
        ("from scipy_like import softmax", {"softmax"}),
        ("def mean(x): pass\ndef var(x):\n    mean = 0\n    return mean", {"mean", "var"}),
        (HELPERS + "def main(): relu(mean(0))", {"relu", "mean"}),
        ("def relu(x): elu(x)\ndef elu(x): relu(x)", {"relu", "elu"}),
        ("def relu(x): pass\nrelu_grad = None\ndef elu(x): relu(x)", {"relu", "elu"}),
        ("def relu(x): pass\ndef relu_(x): pass\ndef elu(x): relu(x)", {"relu", "elu"}),
        (HELPERS + "VALIDATES = {'relu': False}\ndef l1_norm(x): relu(x)", {"l1_norm", "relu"}),
    ],
)
def test_only_the_operators_are_offered(described, shell, text, offered):
    shell.write("scipy_like.py", "def softmax(x, axis=None): pass")
    assert set(described(text).functions) == offered


def test_a_helper_is_noted_and_can_be_asked_for(described):
    text = HELPERS + "def silu(x): relu(mean(x))"
    notes = described(text).implementation.notes
    assert "relu is taken for a helper of silu. To judge it, add --op relu." in notes
    assert "relu" in described(text, "relu").functions


@pytest.mark.parametrize(
    ("text", "gaps"),
    [
        ("def relu(x): pass\ndef sofmax(x): pass", ["sofmax is not judged"]),
        ("def l1_norm(x): pass\ndef silu(x): pass", ["silu is not judged"]),
        ("def relu(x): pass\nDTYPE = ['float16']", ["DTYPE has no effect"]),
        ("def l1_norm(x): silu(x)\ndef silu(x): pass", []),
        ("def relu(x): sofmax(x)\ndef sofmax(x): pass", []),
    ],
)
def test_what_may_be_a_slip_is_a_gap_in_the_verdict(described, text, gaps):
    assert [wording.gap(gap) for own in described(text).gaps.values() for gap in own] == gaps


def test_a_kernel_that_its_decorator_loses_is_a_load_error(described):
    with pytest.raises(UsageError, match="silu is None, as a decorator on line 2"):
        described("def relu(x): pass\n@[].append\ndef silu(x): pass")


def test_an_unused_function_that_does_not_fit_its_operator_is_not_passed_over(described):
    with pytest.raises(UsageError, match=r"softmax takes 'logit'.*--op"):
        described("def softmax(logit): pass\ndef silu(x): pass")


@pytest.mark.parametrize(
    "kernel",
    [
        "def l1_norm(x): return (relu(x) + relu(-x) + np.where(x != x, x, 0)).sum()",
        "def rms_norm(x, weight, eps): return x / np.sqrt(relu(mean(x * x)) + eps) * weight",
    ],
)
def test_the_names_of_its_helpers_do_not_change_a_plug_ins_verdict(check_here, kernel):
    named = f"VALIDATES = False\nMAX_CASES = 20\n{HELPERS}{kernel}"
    renamed = named.replace("relu(", "positive(").replace("mean(x", "average(x")
    first, second = (check_here(text, checks=["values"]) for text in (named, renamed))
    assert {row.op for row in first.results}.isdisjoint({"relu", "mean"})
    assert first.results == second.results and passed(first) == passed(second)
