"""Exit 1 means a wrong kernel. Any other trouble has its own status, and one line."""

import errno
import os
import re
import subprocess
import sys

import pytest

from opconform.harness.model import catalog
from opconform.harness.run import output, runner
from opconform.reports import publish

RIGHT = "MAX_CASES = 10\ndef l1_norm(x): return abs(x).sum()"
SPEC = """
    import sys
    from opconform.reference import formula
    from opconform.spec import Input, Operator, Output
    AT_IMPORT
    @formula(Operator("double", inputs=[Input("x")], outputs=[Output()]))
    def double(x):
        IN_FORMULA
        return x + x
"""
NO_SPACE = os.strerror(errno.ENOSPC)


def refusal(done):
    assert done.returncode == 2, done.stdout
    (line,) = done.stderr.splitlines()
    return line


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
        (["--shape", "D=big"], "one size"),
        (["mien.py"], "Did you mean 'mine.py'?"),
        (["toch"], "Did you mean 'torch'?"),
        (["mine.py", "--out", "mine.py/reports"], "Cannot write"),
        (["mine.py", "--op", "dist"], "defines l1_norm"),
        (["mine.py", "--shape", "Q=4"], "no operator here has"),
        (["mine.py", "--spec", "none.py"], "does not exist"),
        (["mine.py", "--known", "none.toml"], "--write-known"),
        (["mine.py", "--known", "deep.toml"], "nested too deeply"),
    ],
)
def test_a_wrong_call_names_the_cause_and_the_mend(here, arguments, said):
    here.write("mine.py", RIGHT)
    here.write("deep.toml", "known = " + "[" * 5000 + "]" * 5000)
    assert said in refusal(here("run", *arguments))
    assert not (here.folder / "conformance").exists()


def test_help_works_and_an_unknown_flag_exits_2(here):
    assert here("run", "--strcit").returncode == 2
    for command in ([], ["run"], ["replay"], ["report"]):
        done = here(*command, "--help")
        assert done.returncode == 0 and "Usage" in done.stdout


@pytest.mark.parametrize("place", ["AT_IMPORT", "IN_FORMULA"])
@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("while True: pass", "did not finish"),
        ("sys.exit(0)", "SystemExit|ended the"),
        ("1 / 0", "ZeroDiv"),
    ],
)
def test_a_spec_that_hangs_exits_or_raises_is_named(inline, monkeypatch, place, code, said):
    if "while" in code:
        monkeypatch.setattr(runner, "_LEAST_FORMULA_SECONDS", 0.1)
        monkeypatch.setattr(catalog, "IMPORT_SECONDS", 0.1 if place == "AT_IMPORT" else 600)
    spec = SPEC.replace(place, code).replace("AT_IMPORT", "").replace("IN_FORMULA", "")
    inline.write("own.py", spec)
    inline.write("mine.py", "def double(x): return x + x")
    timeout = "0.1" if "while" in code else "600"
    line = refusal(inline.quick("mine.py", "--spec", "own.py", "--timeout", timeout))
    assert re.search(rf"own\.py, line \d+: .*({said})", line)


def test_a_closed_pipe_is_not_a_wrong_kernel(shell):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([shell.command, "spec", "dist"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_full_disk_under_the_output_is_named(shell):
    with open("/dev/full", "w") as full:
        command = [shell.command, "spec", "dist"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert NO_SPACE in refusal(done)


def test_a_full_disk_under_the_reports_is_named(here, monkeypatch):
    def write(path, text):
        raise OSError(errno.ENOSPC, NO_SPACE)

    monkeypatch.setattr(publish, "write_atomically", write)
    here.write("mine.py", RIGHT)
    assert f"conformance: {NO_SPACE}" in refusal(here.quick("mine.py", "--check", "values"))


def test_a_full_disk_under_a_kernels_cache_is_not_its_fault(here):
    here.write("mine.py", "def l1_norm(x): open('/dev/full', 'wb', 0).write(b'code')")
    assert NO_SPACE in refusal(here.quick("mine.py"))


def test_windows_is_pointed_to_wsl(here, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert "WSL" in refusal(here("run"))


def test_a_run_that_cannot_load_leaves_no_earlier_pass_in_view(here):
    here.write("mine.py", RIGHT)
    assert here.quick("mine.py", "--check", "values").returncode == 0
    here.write("mine.py", "def l1_norm(x:")
    assert here.quick("mine.py").returncode == 2
    left = [path.name for path in (here.folder / "conformance").glob("*.*")]
    assert left == ["previous-results.json"]


def test_two_runs_do_not_share_a_folder(here):
    with output.held(here.folder / "conformance"):
        assert "Another run is writing" in refusal(here("run"))
