"""What assert_conforms leaves for the next process, and what happens when its own is lost."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest

pytest.importorskip("torch")

# FAULT says what the kernel does on rows of 2 to 7 elements. The first generated rows are longer.
SCRIPT = """
    import json, os, resource, signal, torch
    from opconform.harness import assert_conforms

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    torch.set_num_threads(1)
    torch.manual_seed(0)

    def twice(x):
        with open("shapes", "a") as log:
            print(json.dumps(x.shape), file=log)
        if 1 < x.shape[1] < 8 and os.environ["FAULT"] == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        return x * (3 if 1 < x.shape[1] < 8 and os.environ["FAULT"] == "value" else 2)

    assert_conforms(twice, lambda x: x + x, torch.randn(3, 8), budget=1e6)
"""
EXAMPLE = [3, 8]


def python(shell, *arguments, **environment):
    inherited = {name: each for name, each in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=shell.folder,
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )


def script(shell, fault, *arguments):
    """The finished process, and the shapes other than the example's that its kernel got."""
    log = shell.write("shapes", "")
    done = python(shell, shell.write("script.py", SCRIPT), *arguments, FAULT=fault)
    return done, [each for each in map(json.loads, log.read_text().splitlines()) if each != EXAMPLE]


def test_a_native_crash_names_its_case_and_the_next_run_tries_that_first(shell):
    done, (first, *_, fatal) = script(shell, "crash")
    case = f"x: float32{fatal}"
    assert done.returncode == -signal.SIGSEGV and f"opconform's case {case}" in done.stderr
    (journal,) = shell.folder.glob("conformance/twice-*.unfinished")
    assert journal.read_text().startswith(case)

    done, shapes = script(shell, "none")
    assert done.returncode == 0, done.stderr
    assert f"The last run died on this case, which is tried again: {case}" in done.stderr
    assert shapes[0] == fatal != first and not journal.exists()


def test_each_run_of_a_script_has_its_own_report_and_tries_the_stored_failure_first(shell):
    done, shapes = script(shell, "value", "first")
    assert "replay | python" in done.stderr and shapes[0][1] > 8
    first = shell.folder / re.search(r"Reports: (.*)/report.html", done.stderr)[1]
    stored = shell.results(first)["failures"][0]["case"]["tensors"]["x"]["shape"]

    done, shapes = script(shell, "value", "second")
    assert done.returncode == 1 and shapes[0] == stored
    (second,) = set(shell.folder.glob("conformance/*")) - {first}

    assert script(shell, "none", "first")[0].returncode == 0
    assert list(shell.folder.glob("conformance/*/results.json")) == [second / "results.json"]


def test_an_xdist_worker_is_replaced_after_a_device_fault(shell):
    pytest.importorskip("xdist")
    shell.write("test_device.py", """
        import os
        from pathlib import Path

        def test_faulting(monkeypatch):
            import torch
            from opconform.harness import assert_conforms
            from opconform.harness.pytorch.kernels import candidate

            def stray(x):
                monkeypatch.setattr(candidate, "_is_lost", lambda device: True)
                raise RuntimeError("CUDA error: an illegal memory access was encountered")

            Path("faulted").write_text(str(os.getpid()))
            assert_conforms(stray, lambda x: x + x, torch.ones(8))

        def test_next():
            assert Path("faulted").read_text() != str(os.getpid())

        def test_last():
            test_next()
        """)  # fmt: skip
    done = python(shell, "-m", "pytest", "-q", "-n", "1", "-p", "no:cacheprovider")
    assert "later tests in this process cannot be trusted" in done.stdout, done.stdout
    assert "opconform replaced this test's worker" in done.stdout and "2 passed" in done.stdout
