"""However a run is ended, its processes end too. If it can, it writes what it has judged."""

import contextlib
import signal
import subprocess
import time

import psutil
import pytest

from opconform.harness.cli import console
from opconform.harness.model import sources
from opconform.harness.run import api, runner

STICKS = """
    import itertools, pathlib, time
    calls = itertools.count()
    def l1_norm(x):
        if next(calls) == 20:
            pathlib.Path("stuck").touch()
            time.sleep(600)
        return abs(x).sum()
"""


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_no_process_outlives_the_command_and_what_was_judged_is_kept(shell, ending):
    shell.write("mine.py", STICKS)
    command = [
        shell.command,
        "run",
        "mine.py",
        "--timeout",
        "600",
        "--dtype",
        "float32",
        "--jobs",
        "1",
    ]

    def as_in_a_terminal():  # The test run itself may be under nohup.
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    with subprocess.Popen(command, cwd=shell.folder, preexec_fn=as_in_a_terminal) as process:
        while not (shell.folder / "stuck").exists():
            assert process.poll() is None
            time.sleep(0.05)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(ending)
        status = process.wait(120)
    deadline = time.monotonic() + 120
    while any(map(is_alive, family)):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert len(family) == 2
    if ending != signal.SIGKILL:
        results = shell.results()
        assert status == 130 and not results["runs"][0]["complete"] and not results["failures"]
        assert shell.statuses()["l1_norm.value", "values"] == "pass"


def test_progress_is_told_within_an_operator(shell):
    plugin = shell.write("mine.py", "MAX_CASES = 10\ndef l1_norm(x): return abs(x).sum()")
    options, told = api.options(["l1_norm"], ["float32"], ["values"], effort="quick"), []
    runner.run([sources.resolve(str(plugin))], options, lambda *news: told.append(news))
    assert told[0] == (0, 1, "mine l1_norm float32: 1 case") and told[-1][:2] == (1, 1)


def test_a_log_gets_progress_ever_less_often(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(console.time, "monotonic", lambda: now)
    with console.progress() as tell:
        for now in range(80):
            tell(0, 1, f"second {now}")
    assert capsys.readouterr().err.splitlines() == [f"[0/1] second {n}" for n in (11, 32, 73)]
