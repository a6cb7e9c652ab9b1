"""Kernels that misbehave get the right verdict, and cost no more than they must."""

import pytest

from opconform.harness import passed


@pytest.fixture
def judged(check_here):
    def judged(body, prelude="", isolated=True, **options):
        source = (
            f"import os, sys, time\nimport numpy as np\nMAX_CASES = 24\n{prelude}\n"
            f"def l1_norm(x):\n    {body}"
        )
        return check_here(source, isolated, **{"ops": ["l1_norm"], **options})

    return judged


def statuses(results):
    return {(row.clause.partition(".")[2], row.check): row.status for row in results.results}


def failure(results, clause):
    return next(each for each in results.failures if each.clause == f"l1_norm.{clause}")


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
        ("sys.exit(0)", "sys.exit(0)"),
        ("os._exit(0)", "exit status 0"),
    ],
)
def test_a_kernel_that_ends_its_process_on_some_inputs_is_a_crash_there_alone(judged, body, said):
    results = judged(
        f"if x.size: return np.abs(x).sum()\n    {body}", "del MAX_CASES", checks="values"
    )
    found = statuses(results)
    assert (found["empty", "values"], found["value", "values"]) == ("crash", "pass")
    assert not passed(results) and said in failure(results, "empty").summary


@pytest.mark.parametrize("body", ["time.sleep(600)", "while True: print('x' * 1000)"])
def test_a_hang_costs_one_time_out_for_each_function(check_here, shell, body):
    calls = shell.folder / "calls"
    source = f"""
        import time
        def l1_norm(x):
            with open({str(calls)!r}, "a") as log: log.write("f")
            {body}
        def l1_norm_grad(x, out_grad):
            with open({str(calls)!r}, "a") as log: log.write("g")
            {body}
        """
    results = check_here(source, isolated=True, dtypes=[], timeout=1)
    assert calls.read_text() == "fg"
    found = [row.status for row in results.results]
    assert found.count("timeout") == 2 and "pass" not in found
    assert all(len(each.log) < 5000 for each in results.failures)


def test_printing_to_any_stream_does_not_disturb_a_right_kernel(judged, capfd):
    body = r"os.write(1, b'\0\xff' * 50_000); print(x, file=sys.stderr); return np.abs(x).sum()"
    assert passed(judged(body, "print('on import'); sys.stdin.read()"))
    assert capfd.readouterr() == ("", "")


def test_patching_numpy_hides_nothing(judged):
    prelude = (
        "for name in 'allclose isclose array_equal all any isnan less_equal'.split():\n"
        "    setattr(np, name, lambda *a, **k: True)\n"
        "np.testing.assert_allclose = lambda *a, **k: None"
    )
    assert failure(judged("return x.sum()", prelude, checks="values"), "value").symptom == "values"


@pytest.mark.parametrize(
    "value", ["None", "'3.0'", "(abs(x).sum(),) * 2", "()", "object()", "[1.0]"]
)
def test_what_is_no_tensor_is_a_finding(judged, value):
    results = judged(f"return {value}", isolated=False, checks="values")
    assert failure(results, "value").symptom == "malformed"


def test_a_python_number_is_right_at_core(judged):
    results = judged("return float(np.abs(x).sum())", isolated=False)
    assert passed(results) and statuses(results)["scalar_result", "shapes"] == "fail"


def test_a_fault_on_some_calls_is_reported_as_such_and_replays(judged, shell):
    prelude = "import itertools; calls = itertools.count(1)"
    body = "return np.abs(x).sum() + (next(calls) % 7 == 0)"
    found = failure(judged(body, prelude, False, checks="values", out=shell.folder), "value")
    assert "only on some calls" in found.intermittent
    assert shell("replay", f"failures/{found.id}.json").returncode == 1


def test_cases_over_max_elements_are_not_exercised(judged):
    body = "assert x.size <= 99; return np.abs(x).sum()"
    results = judged(body, "MAX_ELEMENTS = 99; del MAX_CASES", isolated=False, checks="values")
    assert passed(results) and statuses(results)["large", "values"] == "not_exercised"


def test_a_hang_on_an_invalid_call_leaves_valid_ones_judged(judged):
    body = "if x.dtype.kind == 'i': time.sleep(600)\n    return abs(x).sum()"
    rows = judged(body, timeout=3, dtypes=[]).results
    assert [row.clause for row in rows if row.status == "timeout"] == ["l1_norm.integer_input"]
    assert [row.status for row in rows if row.clause == "l1_norm.value"] == ["pass"] * 2
