"""A plug-in's constants: how they are read, and what they spare a kernel."""

import pytest

from opconform.harness import UsageError, passed
from opconform.harness.model.domain import Domain

TWO = "\ndef rms_norm(x, weight): pass\ndef matmul(a, b): pass\n"


def core(results):
    return {(each.symptom, each.hint) for each in results.failures if each.level == "core"}


def test_a_plug_in_that_declares_nothing_accepts_everything(described):
    assert described(TWO).domains == {"rms_norm": Domain(), "matmul": Domain()}


def test_a_constant_applies_to_each_operator_as_far_as_it_speaks_of_it(described):
    declared = """
ACCEPTS = {"D": [128, 64, 64], "K": range(64, 0, -16), "N": "M"}
LAYOUTS = "last_contiguous"
VALIDATES = False
OVERWRITES = ("out_grad", "input")
PRECISION = ("tf32", "fast-math")
matmul_grad = None"""
    common = ("last_contiguous", False)
    precision = frozenset({"tf32", "fast-math"})
    domains = described(declared + TWO).domains
    assert domains["rms_norm"] == Domain({"D": (64, 128)}, *common, ("out_grad", "x"), precision)
    assert domains["matmul"].accepts == {"K": range(16, 65, 16), "N": "M"}
    assert domains["matmul"].forward_only


def test_each_constant_may_be_a_dictionary_by_operator(described):
    declared = """
ACCEPTS = {"matmul": {"K": 32}}
LAYOUTS = {"matmul": "contiguous"}
VALIDATES = {"matmul": False}
OVERWRITES = {"matmul": "a"}
PRECISION = {"matmul": "tf32"}
DTYPES = {"matmul": ["bfloat16"]}"""
    description = described(declared + TWO)
    assert description.domains == {
        "rms_norm": Domain(),
        "matmul": Domain({"K": (32,)}, "contiguous", False, ("a",), frozenset({"tf32"})),
    }
    assert description.dtypes_of("matmul") == ("bfloat16",)
    assert set(description.dtypes_of("rms_norm")) == {"float32", "float64"}


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("ACCEPTS = (64, 128)", 'as in {"D": (64, 128)'),
        ("ACCEPTS = lambda D: D % 2 == 0", 'as in {"D": (64, 128)'),
        ("ACCEPTS = {'d': (64,)}", "Did you mean 'D'?"),
        ("ACCEPTS = {'D': ()}", "such as (64, 128)"),
        ("ACCEPTS = {'D': 64.0}", "Give whole sizes"),
        ("ACCEPTS = {'D': (-1, 64)}", "Give whole sizes"),
        ("ACCEPTS = {'D': (0,)}", "one of them above 0"),
        ("ACCEPTS = {'D': range(1 << 70)}", "Give whole sizes"),
        ("ACCEPTS = {'D': lambda n: n > 1}", "such as (64, 128)"),
        ("ACCEPTS = {'M': 'N', 'N': 'M'}", "circle"),
        ("ACCEPTS = {'rms_nrom': {'D': 64}}", "Did you mean 'rms_norm'?"),
        ("ACCEPTS = {'matmul': {'D': 64}}", "which is not in a [#... M K]"),
        ("ACCEPTS = {'rms_norm': (64, 128)}", "{'rms_norm': {'D': (64, 128)}}"),
        ("LAYOUTS = 'contigous'", "Did you mean 'contiguous'?"),
        ("LAYOUTS = True", "last_contiguous"),
        ("VALIDATES = 'no'", "Write True or False"),
        ("OVERWRITES = ('grad_out',)", "out_grad"),
        ("OVERWRITES = True", "out_grad"),
        ("PRECISION = 'fastmath'", "Did you mean 'fast-math'?"),
        ("DTYPES = ()", "float32"),
        ("MAX_CASES = 0", "positive number"),
        ("matmul_grad = False", "matmul_grad = None"),
    ],
)
def test_a_malformed_declaration_is_a_load_error_that_says_how_to_mend_it(described, line, mend):
    with pytest.raises(UsageError) as caught:
        described(line + TWO)
    assert line.partition(" ")[0] in str(caught.value) and mend in str(caught.value)


@pytest.mark.parametrize(
    ("slip", "meant"), [("LAYOUT", "LAYOUTS"), ("DTYPE", "DTYPES"), ("OVERWRITE", "OVERWRITES")]
)
def test_a_misspelt_constant_is_noted(described, slip, meant):
    (note,) = described(f"{slip} = 'x'\nBLOCK = 4{TWO}").implementation.notes
    assert slip in note and f"Did you mean {meant}?" in note


REUSES_OUT_GRAD = """
import numpy as np
MAX_CASES, MAX_ELEMENTS = 12, 300
def relu(x):
    return np.maximum(x, 0)
def relu_grad(x, out_grad):
    out_grad[x <= 0] = 0
    return out_grad
"""


def test_a_kernel_may_write_over_and_return_only_what_it_declares(check_here):
    line = 'OVERWRITES = ("out_grad",)'
    assert ("input_changed", line) in core(check_here(REUSES_OUT_GRAD))
    assert passed(check_here(line + REUSES_OUT_GRAD))
    assert not passed(check_here('OVERWRITES = "x"' + REUSES_OUT_GRAD))


def test_a_torch_kernel_may_write_over_an_input_that_needs_a_gradient(check_here):
    pytest.importorskip("torch")
    results = check_here(
        "ARRAYS, OVERWRITES, MAX_CASES = 'torch', 'x', 9\ndef relu(x): return x.relu_()"
    )
    assert passed(results)
    assert ("relu.gradient", "pass") in {(row.clause, row.status) for row in results.results}


def test_a_kernel_gets_no_call_outside_what_it_declares(check_here, shell):
    results = check_here(
        f"""
        import numpy as np
        ACCEPTS, LAYOUTS, VALIDATES = {{"N": range(8, 64, 8)}}, "contiguous", False
        MAX_CASES = 40
        def softmax(x, axis):
            fits = x.ndim and x.shape[-1] in ACCEPTS["N"] and x.flags.c_contiguous
            if not (fits and x.dtype == np.float32 and -x.ndim <= axis < x.ndim):
                open({str(shell.folder / "outside")!r}, "w").close()
            return x
        """
    )
    assert results.failures and not (shell.folder / "outside").exists()
