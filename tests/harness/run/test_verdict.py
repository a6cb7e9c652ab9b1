"""A pass means that values were compared, and its line says what was not."""

import itertools
import types

import pytest

from opconform.harness import check, passed
from opconform.harness.run import sweep
from opconform.reports import wording
from opconform.reports.reasons import Gap, Reason

L1_NORM = """
    import numpy as np
    def l1_norm(x):
        return np.abs(x).sum()
"""
SCALE = """
    from opconform.reference import formula
    from opconform.spec import Input, Operator
    @formula(Operator("scale", inputs=[Input("x", "... D"), Input("weight", "D")]))
    def scale(x, weight):
        return x * weight
"""
FEW = "\n    MAX_CASES = 30"


def verdict(done):
    return next(line for line in reversed(done.stdout.splitlines()) if line[:2].isupper())


@pytest.mark.parametrize(
    ("plugin", "arguments", "said"),
    [
        pytest.param(
            """
    def hardtanh(x, t_min, t_max):
        if t_min > t_max: raise ValueError("the limits cross")
        raise NotImplementedError("to do")""",
            [],
            "hardtanh refused every ordinary call (to do)",
            id="only its checks are written",
        ),
        pytest.param(
            "\n    def l1_nrom(x): return 0\n    def l1_norm_shape(x): return ()",
            [],
            "l1_norm is not defined",
            id="only its shape function has the right name",
        ),
        pytest.param(
            L1_NORM.replace("return", "if x.size: raise NotImplementedError\n        return"),
            [],
            "refused every ordinary call",
            id="it takes only empty tensors",
        ),
        pytest.param(
            L1_NORM + "    def hardtanh(x): raise NotImplementedError",
            [],
            "hardtanh refused every ordinary call",
            id="a stub beside an operator that works",
        ),
        pytest.param(
            L1_NORM + "    def l1_norm_grad(x, out_grad): raise NotImplementedError",
            [],
            "no gradient was compared",
            id="its gradient is a stub",
        ),
        pytest.param(
            L1_NORM,
            ["--op", "l1_norm", "--op", "softmax"],
            "softmax is not defined",
            id="it lacks an operator that was asked for",
        ),
        pytest.param(
            L1_NORM, ["--dtype", "float16"], "float16 is not in DTYPES", id="or such a dtype"
        ),
    ],
)
def test_there_is_no_pass_without_a_comparison(here, plugin, arguments, said):
    here.write("mine.py", plugin + FEW + "\n    VALIDATES = False")
    done = here.quick("mine.py", *arguments, "--check", "values,gradients,shapes")
    assert done.returncode == 2 and said in verdict(done) and said in done.stderr


def test_a_plug_in_that_works_does_not_carry_a_stub_beside_it(here):
    here.write("works.py", L1_NORM + FEW)
    here.write("stub.py", "MAX_CASES = 5\ndef l1_norm(x): raise NotImplementedError")
    results = check("works.py", "stub.py", effort="quick", dtypes=["float32"], checks=["values"])
    assert not passed(results)


def test_a_refused_dtype_is_a_gap_unless_it_was_asked_for(here):
    refusal = "if x.dtype == np.float64: raise NotImplementedError('no doubles')\n        return"
    here.write("mine.py", L1_NORM.replace("return", refusal) + FEW)
    common = ("run", "mine.py", "--effort", "quick", "--check", "values")
    done = here(*common)
    assert done.returncode == 0 and "(no doubles) (in float64)" in verdict(done)
    assert here(*common, "--dtype", "float32,float64").returncode == 2


def test_a_constant_behind_a_tile_constraint_fails(here):
    here.write("scale.py", SCALE)
    here.write(
        "mine.py",
        """
        import numpy as np
        def scale(x, weight):
            if x.shape[-1] % 128: raise NotImplementedError
            return np.full_like(x, 42)
        """,
    )
    assert here.quick("mine.py", "--spec", "scale.py", "--check", "values").returncode == 1
    assert here.failures("core")["scale.value"]["case"]["tensors"]["weight"]["shape"] == [128]


@pytest.mark.parametrize(
    ("plugin", "gaps"),
    [
        pytest.param(
            "def p_norm(x): return np.sqrt(np.square(x).sum(-1))",
            ["never varied porder, axis", "p_norm_grad is not defined"],
            id="attributes that it does not take",
        ),
        pytest.param(
            "MAX_ELEMENTS = 1\ndef l1_norm(x): return np.abs(x).max(initial=0)",
            ["MAX_ELEMENTS = 1", "never reached 2 elements"],
            id="sizes",
        ),
        pytest.param(
            "def l1_norm(x): return abs(x).sum()\ndef l1_norm_backward(x, out_grad): return x",
            ["l1_norm_backward is not judged"],
            id="a gradient under another name",
        ),
        pytest.param(
            "def l1_norm(x):\n"
            "    if np.isnan(x).any() or x.size > 99: raise NotImplementedError('not so')\n"
            "    return abs(x).sum()",
            ["valid calls (not so)", "does not support", "nan", "4,096 elements"],
            id="calls that it refuses",
        ),
        pytest.param(
            "def huber_loss(input, label, delta):\n"
            "    r = abs(label - input)\n"
            "    return np.where(r <= delta, r * r / 2, delta * (r - delta / 2)).astype(r.dtype)",
            ["residual is not returned"],
            id="an output that it leaves out",
        ),
    ],
)
def test_a_pass_states_its_gaps(here, plugin, gaps):
    here.write("mine.py", f"import numpy as np\nVALIDATES = False\n{plugin}")
    done = here.quick("mine.py", "--check", "values,gradients")
    assert done.returncode == 0, done.stdout
    assert [gap for gap in gaps if gap not in verdict(done)] == [], done.stdout


def test_a_check_that_could_not_have_failed_is_not_exercised(here):
    here.write("scale.py", SCALE.replace("x * weight", "x * weight + (x * 0 + 1e11) - 1e11"))
    here.write("mine.py", "def scale(x, weight): return x * weight")
    done = here.quick("mine.py", "--spec", "scale.py", "--check", "values")
    assert done.returncode == 2 and "too wide" in done.stderr and "scale.py" in done.stderr
    assert here.statuses()["scale.value", "values"] == "not_exercised"


def test_the_cases_that_were_left_out_are_counted_by_reason(here):
    here.write("mine.py", L1_NORM + "    MAX_ELEMENTS = 5")
    done = here.quick("mine.py", "--check", "values", "--verbose")
    results = here.results()
    left_out = sum(row["skipped"] for row in results["results"] if row["status"] == "pass")
    left_out += sum(sum(each["dropped"].values()) for each in results["coverage"])
    assert left_out and f"judged, {left_out} skipped." in done.stdout
    assert "cases skipped: it has more than MAX_ELEMENTS = 5 elements" in done.stdout


def test_coverage_has_the_sizes_the_scenarios_and_the_smallest_visible_error(here):
    here.write("scale.py", SCALE)
    here.write("mine.py", "def scale(x, weight): return x * weight")
    done = here.quick(
        "mine.py", "--spec", "scale.py", "--check", "values", "--shape", "D=777", "-v"
    )
    results = here.results()
    (coverage,) = results["coverage"]
    assert coverage["sizes"]["D"][1] >= 777 and "never reached" not in verdict(done)
    assert 2**-25 < coverage["resolution"]["out"] < 2**-18
    assert len(coverage["scenarios"]) > 9 and all(
        map(results["scenarios"].get, coverage["scenarios"])
    )
    page = (here.folder / "conformance/report.html").read_text()
    assert all(name in page for name in coverage["scenarios"])
    for report in (page, done.stdout):
        assert f"{coverage['resolution']['out']:.2g} in out" in report


def test_a_users_spec_replaces_a_built_in_of_its_name_with_a_note(here):
    here.write("own.py", SCALE.replace("scale", "rms_norm"))
    here.write("mine.py", "MAX_CASES = 30\ndef rms_norm(x, weight): return x * weight")
    done = here.quick("mine.py", "--spec", "own.py", "--check", "values")
    assert done.returncode == 0 and "rms_norm is judged by your spec" in done.stdout


def test_library_operators_that_were_never_offered_appear_nowhere(here):
    here.write("mine.py", "MAX_CASES = 30\ndef relu(x): return x.clip(0)")
    done = here.quick("mine.py", "--check", "values", "--verbose")
    files = [path.read_text() for path in (here.folder / "conformance").glob("*.*")]
    assert done.returncode == 0 and len(files) == 4
    for said in (done.stdout, *files):
        assert "relu" in said and "softmax" not in said and "l1_norm" not in said


def test_rewording_every_reason_changes_no_verdict(check_here, monkeypatch):
    def verdicts():
        results = check_here(L1_NORM + "    def hardtanh(x): raise NotImplementedError" + FEW)
        rows = [(row.clause, row.check, row.status, row.reason) for row in results.results]
        return passed(results), rows, [each.reasons for each in results.coverage]

    before = verdicts()
    monkeypatch.setattr(wording, "gap", lambda gap: "something")
    assert verdicts() == before and not before[0]


def test_a_pass_is_one_line_that_says_where_and_how_far(here):
    here.write("mine.py", "VALIDATES, relu_grad = False, None\ndef relu(x): return x.clip(0)")
    line, reports = here.quick("mine.py").stdout.splitlines()
    (coverage,) = here.results()["coverage"]
    extent = (
        f"{sum(coverage['scenarios'].values())} cases of up to {coverage['elements']:,} elements"
    )
    assert line == (
        f"PASS: mine passes core, convention and robust. On cpu in float32: {extent}. "
        "Declared: VALIDATES = False; relu_grad = None."
    )
    assert reports.startswith("Reports: ")


def test_a_failure_is_a_dozen_lines_and_says_when(here):
    here.write(
        "mine.py", "def l1_norm(x): return abs(x.ravel()[: x.size // 64 * 64 or None]).sum()"
    )
    done = here.quick("mine.py", "--check", "values", "--op", "l1_norm")
    first = done.stdout.partition("\n\n")[0]
    assert len(first.splitlines()) <= 12 and "| implementation" not in done.stdout
    assert "is over 64 and no multiple of it, for any values" in first
    assert all(each["scenario"] not in first for each in here.results()["failures"])


def test_fail_fast_leaves_a_plug_in_at_its_first_core_failure(check_here):
    results = check_here(
        "def l1_norm(x): return x.sum()\ndef hardtanh(x): return x", fail_fast=True
    )
    (coverage,) = (each for each in results.coverage if each.checks)
    assert Gap(Reason.FAIL_FAST) in coverage.reasons and sum(coverage.scenarios.values()) < 10
    assert not passed(results)


def test_a_budget_cuts_the_last_cases_and_the_verdict_says_so(check_here, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(sweep, "time", types.SimpleNamespace(monotonic=lambda: next(ticks)))
    results = check_here(L1_NORM, budget=110, effort="standard", checks=["values"])
    (coverage,) = (each for each in results.coverage if each.checks)
    assert passed(results) and "the budget of 110 s cut the last cases" in coverage.gaps
    assert sum(coverage.scenarios.values()) <= 111 and coverage.elements > 65_536
