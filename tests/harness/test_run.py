import json
import os
import signal
import subprocess
import time

import psutil
import pytest

RIGHT = """
    import numpy as np

    def l1_norm(x):
        return np.abs(x).sum()

    def l1_norm_grad(x, out_grad):
        return np.sign(x) * out_grad
"""
WRONG = RIGHT.replace("np.abs(x)", "x")


def test_the_six_line_plug_in_passes_core_beside_a_users_own_spec_and_reference(shell):
    for name in ("spec.py", "reference.py", "harness.py", "reports.py", "random.py"):
        shell.write(name, "raise SystemExit('the wrong module')")
    shell.write("kernels/mine.py", RIGHT)
    done = shell("run", "kernels/mine.py", "--dtype", "float32")
    assert done.returncode == 0
    statuses = shell.statuses()
    for row in (("value", "values"), ("gradient", "gradients"), ("large", "gradients")):
        assert statuses[f"l1_norm.{row[0]}", row[1]] == "pass"
    assert (
        statuses["dist.value", "values"] == statuses["l1_norm.in_place", "memory"] == "unsupported"
    )
    assert not shell.failures("core")
    assert not (shell.folder / ".hypothesis").exists()


def test_a_missing_abs_is_one_finding_on_one_element_and_replays_until_mended(shell):
    shell.write("mine.py", WRONG)
    done = shell("run", "mine.py", "--effort", "quick")
    assert done.returncode == 1
    failures = [each for each in shell.results()["failures"] if each["symptom"] == "values"]
    assert len(failures) > 2
    assert {each["finding"] for each in failures} == {"mine-l1_norm.value-values-float32"}
    failure = shell.failures()["l1_norm.value"]
    assert failure["case"]["tensors"]["x"]["preview"] == [-1.0]
    assert failure["replay"] in done.stdout
    replay = failure["replay"].split()[1:]
    assert shell(*replay).returncode == 1
    shell.write("other.py", RIGHT)
    assert shell(*replay, "other.py").returncode == 0
    shell.write("mine.py", RIGHT)
    assert shell(*replay).returncode == 0
    shell.write("mine.py", "def l1_norm(x): raise NotImplementedError")
    assert shell(*replay).returncode == 2


def test_a_convention_fails_only_a_strict_run(shell):
    shell.write("mine.py", RIGHT.replace("np.sign(x)", "np.copysign(np.ones_like(x), x)"))
    assert shell.quick("mine.py").returncode == 0
    assert shell.quick("mine.py", "--strict").returncode == 1
    assert shell.statuses()["l1_norm.grad_at_zero", "gradients"] == "fail"


def test_a_seed_repeats_a_run_and_checks_do_not_affect_each_other(shell):
    shell.write("mine.py", WRONG)
    shell.quick("mine.py", "--seed", "7", "--out", "all")
    shell.quick("mine.py", "--seed", "7", "--check", "values", "--out", "one", CI="1")
    rows = [row for row in shell.results("all")["results"] if row["check"] == "values"]
    assert rows == shell.results("one")["results"]


def test_our_cpu_kernels_pass_every_clause_and_each_is_exercised(shell):
    done = shell("run", "cpu", "--strict", "--seed", "5", "--timeout", "120")
    assert done.returncode == 0, done.stdout
    rows = shell.results()["results"]
    assert {row["clause"] for row in rows if row["status"] == "pass"} == {r["clause"] for r in rows}
    assert {row["status"] for row in rows if row["dtype"] in ("float32", "float64")} == {"pass"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--op", "pnorm"], "Did you mean 'p_norm'?"),
        (["--dtype", "float23"], "Did you mean 'float32'?"),
        (["--check", "value"], "Did you mean 'values'?"),
        (["--effort", "max"], "quick, standard, deep"),
        (["--seed", "x"], "whole number"),
        (["--jobs", "0"], "1 or more"),
        (["--timeout", "0"], "above 0"),
        (["--strcit"], "--strict"),
        (["mien.py"], "Did you mean 'mine.py'?"),
        (["toch"], "Did you mean 'torch'?"),
        (["mine.py", "--out", "mine.py/reports"], "Cannot write"),
        (["mine.py", "--op", "dist"], "defines l1_norm"),
        (["mine.py", "--dtype", "float16"], "not in DTYPES"),
        (["mine.py", "--spec", "none.py"], "does not exist"),
        (["mine.py", "--known", "none.toml"], "--write-known"),
    ],
)
def test_a_wrong_call_exits_2_with_the_cause_and_the_mend(shell, arguments, said):
    shell.write("mine.py", RIGHT)
    done = shell("run", *arguments)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


def test_a_run_that_judges_nothing_exits_2(shell):
    shell.write("mine.py", "def l1_norm(x): raise NotImplementedError('no kernel yet')")
    done = shell.quick("mine.py")
    assert (done.returncode, "no kernel yet" in done.stderr) == (2, True)


def test_files_with_one_stem_run_side_by_side(shell):
    shell.write("old/mine.py", WRONG)
    shell.write("new/mine.py", RIGHT)
    assert shell.quick("old/mine.py", "new/mine.py").returncode == 1
    assert {each["impl"] for each in shell.results()["failures"] if each["level"] == "core"} == {
        "old-mine"
    }


def test_entry_points_are_listed_and_run(shell):
    shell.write("site/packaged.py", RIGHT)
    shell.write("site/packaged-1.dist-info/METADATA", "Name: packaged\nVersion: 1\n")
    shell.write(
        "site/packaged-1.dist-info/entry_points.txt",
        "[opconform.implementations]\nshipped = packaged\nbroken = absent_module\n",
    )
    site = {"PYTHONPATH": str(shell.folder / "site")}
    assert shell.quick("shipped", **site).returncode == 0
    lines = {line.split()[0]: line for line in shell("list", **site).stdout.splitlines() if line}
    assert "yes" in lines["shipped"] and "l1_norm" in lines["shipped"]
    assert "No module named 'absent_module'" in lines["broken"]


def test_ctrl_c_leaves_no_process_and_writes_what_was_judged(shell):
    shell.write(
        "mine.py",
        """
        import itertools, pathlib, time
        calls = itertools.count()
        def l1_norm(x):
            if next(calls) == 20:
                pathlib.Path("stuck").touch()
                time.sleep(600)
            return abs(x).sum()
        """,
    )
    command = [shell.command, "run", "mine.py", "--timeout", "600"]
    with subprocess.Popen(command, cwd=shell.folder, start_new_session=True) as process:
        while not (shell.folder / "stuck").exists():
            assert process.poll() is None
            time.sleep(0.05)
        family = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120) == 130
    assert family and not [each for each in family if each.is_running()]
    results = json.loads((shell.folder / "conformance/results.json").read_text())
    assert results["runs"][0]["complete"] is False
    assert shell.statuses()["l1_norm.value", "values"] == "pass"
    assert not results["failures"]
