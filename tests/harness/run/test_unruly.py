"""Kernels that misbehave get the right verdict, and cost no more than they must."""

import pytest

SMALL = "MAX_ELEMENTS = 200\n"


def judged(inline, body, *arguments, prelude="", checks="values"):
    inline.write(
        "mine.py",
        f"import os, sys, time\nimport numpy as np\n{prelude}\ndef l1_norm(x):\n    {body}",
    )
    return inline.quick("mine.py", *arguments, "--check", checks)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
        ("sys.exit(0)", "sys.exit(0)"),
        ("os._exit(0)", "exit status 0"),
    ],
)
def test_a_kernel_that_ends_its_process_on_some_inputs_is_a_crash_there_alone(inline, body, said):
    done = judged(
        inline, f"if not np.isnan(x).any(): return np.abs(x).sum()\n    {body}", prelude=SMALL
    )
    assert done.returncode == 1
    statuses = inline.statuses()
    assert (statuses["l1_norm.nan", "values"], statuses["l1_norm.value", "values"]) == (
        "crash",
        "pass",
    )
    assert said in inline.failures()["l1_norm.nan"]["summary"]


def test_a_hang_costs_one_time_out_for_each_function(inline):
    inline.write(
        "mine.py",
        """
        import time
        MAX_CASES = 10
        def l1_norm(x):
            with open("calls", "a") as log: log.write("f")
            time.sleep(600)
        def l1_norm_grad(x, out_grad):
            with open("calls", "a") as log: log.write("g")
            while True: time.sleep(0.001); print("x" * 1000)
        """,
    )
    done = inline("run", "mine.py", "--effort", "quick", "--timeout", "2")
    assert done.returncode == 1 and len(done.stdout) < 20_000
    assert (inline.folder / "calls").read_text() == "fg"
    statuses = [row["status"] for row in inline.results()["results"]]
    assert statuses.count("timeout") == 2 and "pass" not in statuses


def test_a_hang_at_robust_hides_no_fault_at_core(inline):
    body = (
        "if x.dtype == np.float32 and 0 < abs(x).max(initial=0) < 1e-30: time.sleep(600)\n"
        "    return abs(x).sum() * (1 + (x.dtype == np.float64))"
    )
    assert (
        judged(inline, body, "--timeout", "5", "--dtype", "float64", prelude=SMALL).returncode == 1
    )
    failures = inline.results()["failures"]
    assert {each["level"] for each in failures if each["symptom"] == "timeout"} == {"robust"}
    doubled = inline.failures("core")["l1_norm.value"]
    assert (doubled["dtype"], doubled["symptom"]) == ("float64", "values")


def test_a_hang_does_not_keep_another_fault_of_its_clause_from_being_shrunk(inline):
    body = "if x.size > 100 and x.flags.c_contiguous: time.sleep(600)\n    return abs(x).sum() * 2"
    judged(inline, body, "--timeout", "5", prelude="MAX_ELEMENTS = 2000")
    failure = inline.failures()["l1_norm.value"]
    assert (failure["elements"], failure["intermittent"]) == (1, None)
    assert failure["other_symptoms"] == ["timeout"]


def test_printing_to_any_stream_does_not_disturb_a_right_kernel(inline):
    body = r"os.write(1, b'\0\xff' * 50_000); print(x, file=sys.stderr); return np.abs(x).sum()"
    done = judged(inline, body, prelude="MAX_CASES = 5; print('on import'); sys.stdin.read()")
    assert done.returncode == 0 and "on import" not in done.stdout + done.stderr


def test_patching_numpy_hides_nothing(inline):
    prelude = (
        "for name in 'allclose isclose array_equal all any isnan less_equal'.split():\n"
        "    setattr(np, name, lambda *a, **k: True)\n"
        "np.testing.assert_allclose = lambda *a, **k: None"
    )
    assert judged(inline, "return x.sum()", prelude="MAX_CASES = 5\n" + prelude).returncode == 1
    assert inline.failures()["l1_norm.value"]["symptom"] == "values"


@pytest.mark.parametrize(
    "value", ["None", "'3.0'", "(abs(x).sum(),) * 2", "()", "object()", "[1.0]"]
)
def test_what_is_no_tensor_is_a_finding(here, value):
    assert judged(here, f"return {value}", prelude="MAX_CASES = 5").returncode == 1
    assert here.failures()["l1_norm.value"]["symptom"] == "malformed"


def test_a_python_number_is_right_at_core(here):
    assert judged(here, "return float(np.abs(x).sum())", checks="values,shapes").returncode == 0
    assert here.statuses()["l1_norm.scalar_result", "shapes"] == "fail"


def test_a_fault_on_some_calls_is_reported_as_such_and_replays(inline):
    prelude = SMALL + "import itertools; calls = itertools.count(1)"
    done = judged(inline, "return np.abs(x).sum() + (next(calls) % 7 == 0)", prelude=prelude)
    failure = inline.failures()["l1_norm.value"]
    assert done.returncode == 1 and "only on some calls" in failure["intermittent"]
    assert inline(*failure["replay"].split()[1:]).returncode == 1


def test_cases_over_max_elements_are_not_exercised(here):
    assert (
        judged(
            here, "assert x.size <= 99; return np.abs(x).sum()", prelude="MAX_ELEMENTS = 99"
        ).returncode
        == 0
    )
    assert here.statuses()["l1_norm.large", "values"] == "not_exercised"


def test_a_hang_on_an_invalid_call_leaves_valid_ones_judged(inline):
    body = "if x.dtype.kind == 'i': time.sleep(600)\n    return abs(x).sum()"
    judged(
        inline, body, "--timeout", "5", "--dtype", "float64", prelude=SMALL, checks="values,errors"
    )
    rows = inline.results()["results"]
    assert [row["clause"] for row in rows if row["status"] == "timeout"] == [
        "l1_norm.integer_input"
    ]
    assert [row["status"] for row in rows if row["clause"] == "l1_norm.value"] == ["pass"] * 2
