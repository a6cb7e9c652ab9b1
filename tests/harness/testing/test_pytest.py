import re
import subprocess
import sys

import pytest

MINE = """
    import numpy as np
    MAX_CASES = 40
    def l1_norm(x):
        return np.nansum(np.abs(x))
    def l1_norm_grad(x, out_grad):
        return np.sign(x) * out_grad
"""
TESTS = """
    from opconform.harness import conformance_tests
    test_mine = conformance_tests("mine.py", effort="quick")
"""
# execnet's own socket server, bound to the loopback address on a port that the system picks.
SERVER = """
import socket
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], flush=True)
socketserver.execmodel = get_execmodel("thread")
socketserver.startserver(server, loop=False)
"""


def run_pytest(shell, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=shell.folder, capture_output=True, text=True, timeout=600)


def verdicts(shell, out):
    results = shell.results(out)
    rows = {
        (row["clause"], row["check"], row["dtype"], row["status"], row["cases"])
        for row in results["results"]
        if row["op"] == "l1_norm"
    }
    return rows, {(each["id"], each["finding"]) for each in results["failures"]}


@pytest.fixture
def project(shell):
    shell.write("tests/mine.py", MINE)
    shell.write("tests/test_mine.py", TESTS)
    return shell


def test_pytest_gives_the_commands_verdicts_serially_and_on_a_remote_worker(project):
    pytest.importorskip("xdist")
    project("run", "tests/mine.py", "--effort", "quick", "--out", "command")
    serial = run_pytest(project, "--opconform-out", "serial")
    assert "2 failed, 8 passed" in serial.stdout and "l1_norm.nan" in serial.stdout
    assert verdicts(project, "serial") == verdicts(project, "command")

    command = [sys.executable, "-c", SERVER]
    with subprocess.Popen(command, cwd=project.folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            remote = f"socket=127.0.0.1:{server.stdout.readline().strip()}//chdir={project.folder}"
            spread = run_pytest(
                project, "-v", "-v", "--dist=load", "--tx=popen", f"--tx={remote}",
                "--opconform-out", "spread",
            )  # fmt: skip
        finally:
            server.kill()
    assert "[gw0]" in spread.stdout and "[gw1]" in spread.stdout, spread.stdout + spread.stderr
    assert verdicts(project, "spread") == verdicts(project, "serial")


def test_tests_are_selected_by_operator_check_and_dtype(project):
    done = run_pytest(project, "-k", "l1_norm and gradients and float64")
    assert "1 passed, 9 deselected" in done.stdout and "warning" not in done.stdout
    assert {row["check"] for row in project.results()["results"]} == {"gradients"}


def test_what_keeps_the_command_from_passing_fails_a_test(project):
    project.write(
        "tests/mine.py",
        """
        MAX_CASES, LAYOUT = 10, "any"
        def relu(x):
            if x.itemsize == 8: raise NotImplementedError("no doubles")
            return x.clip(0)
        def silu(x): raise NotImplementedError("to do")
        """,
    )
    lacking = 'test_lacking = conformance_tests("mine.py", ops=["relu", "gelu"], effort="quick")'
    project.write("tests/test_mine.py", TESTS + f"    {lacking}")
    done = run_pytest(project, "-rA", "-k", "values and not (lacking and (relu or float64))")
    outcomes = re.findall(r"^(PASSED|FAILED) \S+::(\S+)", done.stdout, re.MULTILINE)
    assert sorted(outcomes) == [
        ("FAILED", "test_lacking[gelu-values-float32]"),
        ("FAILED", "test_mine[silu-values-float32]"),
        ("FAILED", "test_mine[silu-values-float64]"),
        ("PASSED", "test_mine[relu-values-float32]"),
    ]
    assert "1 skipped" in done.stdout and "opconform: NO PASS" in done.stdout
    assert "ConformanceWarning: mine passes. Gaps: LAYOUT has no effect" in done.stdout


def test_a_plug_in_that_cannot_load_is_a_collection_error_with_the_cause(project):
    project.write("tests/mine.py", "def l1_norm(y): pass")
    project.write("conformance/results.json", "an earlier run's")
    done = run_pytest(project)
    assert done.returncode == 2 and "l1_norm takes 'y'" in done.stdout
    assert not (project.folder / "conformance" / "results.json").exists()


def test_an_unrelated_run_loads_next_to_nothing_and_writes_nothing(shell):
    shell.write(
        "test_other.py",
        """
        import sys
        def test_it():
            assert not {"numpy", "numba", "opconform.spec", "opconform.reports"} & set(sys.modules)
        """,
    )
    assert "1 passed" in run_pytest(shell).stdout
    assert not (shell.folder / "conformance").exists()
