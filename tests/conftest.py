import contextlib
import json
import os
import subprocess
import sys
import textwrap
import warnings
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")

# Files that cannot even be imported without an extra, or whose helpers cannot.
NEEDS = {
    "impls/cuda/simulated/test_model_operators.py": ["torch"],
    "impls/cuda/test_plans.py": ["torch", "numba_cuda"],
    "impls/cuda/test_ptx.py": ["numba_cuda"],
    "reference/ops/test_against_pytorch.py": ["torch"],
}
collect_ignore_glob = [file for file, modules in NEEDS.items() if not all(map(find_spec, modules))]

PASSED = "opconform/passed"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail any test that is skipped.")
    parser.addoption(
        "--not-passed",
        action="store_true",
        help="Leave out the tests that the last run passed, as after installing an extra.",
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("not_passed"):
        passed = set(config.cache.get(PASSED, []))
        config.hook.pytest_deselected(items=[each for each in items if each.nodeid in passed])
        items[:] = [each for each in items if each.nodeid not in passed]


def pytest_terminal_summary(terminalreporter, config):
    if hasattr(config, "cache") and not config.getoption("not_passed"):
        config.cache.set(PASSED, [each.nodeid for each in terminalreporter.stats.get("passed", [])])


def _refuse_skip(config, report):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("no_skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which --no-skips does not allow: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip(collector.config, (yield))


@dataclass
class Shell:
    """An empty folder, and the installed command run in it as a user would."""

    folder: Path
    command = str(Path(sys.executable).with_name("opconform"))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def __call__(self, *arguments, **environment):
        done = subprocess.run(
            [self.command, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def quick(self, *arguments, **environment):
        return self("run", *arguments, "--effort", "quick", "--dtype", "float32", **environment)

    def results(self, out="conformance"):
        return json.loads((self.folder / out / "results.json").read_text())

    def statuses(self, out="conformance"):
        return {(r["clause"], r["check"]): r["status"] for r in self.results(out)["results"]}

    def failures(self, level=None, out="conformance"):
        found = self.results(out)["failures"]
        return {each["clause"]: each for each in reversed(found) if level in (None, each["level"])}


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


class _NoPool(contextlib.closing):
    """Stands in for the pool of judges, and does their jobs in the calling process."""

    interrupted = False

    def __init__(self, handler, size):
        super().__init__(handler)

    def __enter__(self):
        return self

    def grow(self, size):
        pass

    def run(self, jobs, receive):
        from opconform.harness.run.pool import Interruption

        for job in jobs:
            for item in self.thing.serve(job, Interruption()):
                receive(item)


@pytest.fixture
def inline(tmp_path, monkeypatch, capsys):
    """Like `shell`, but only the worker is another process, which saves two sets of imports."""
    from opconform.harness.cli.app import main
    from opconform.harness.run import runner

    class Inline(Shell):
        def __call__(self, *arguments, **environment):
            for name, value in environment.items():
                monkeypatch.setenv(name, value)
            monkeypatch.setattr(sys, "argv", ["opconform", *map(str, arguments)])
            with pytest.raises(SystemExit) as ending:
                main()
            done = subprocess.CompletedProcess(arguments, ending.value.code, *capsys.readouterr())
            assert "Traceback" not in done.stderr, done.stderr
            return done

    monkeypatch.setattr(runner, "Pool", _NoPool)
    monkeypatch.chdir(tmp_path)
    return Inline(tmp_path)


@pytest.fixture
def here(inline, check_here, monkeypatch):
    """Like `inline`, with the kernel in this process too. It must not crash or hang."""
    from opconform.harness.run import runner
    from opconform.harness.worker.local import LocalWorker

    monkeypatch.setattr(runner, "Worker", LocalWorker)
    return inline


@pytest.fixture
def check_here(shell, monkeypatch):
    """`check` at quick effort in float32, with judge and kernel in this process to save time.

    It takes a plug-in's path or its source. A kernel that may crash or hang needs `isolated`.
    """
    from opconform.harness.run import api, runner
    from opconform.harness.worker.client import Worker
    from opconform.harness.worker.local import LocalWorker

    monkeypatch.setattr(runner, "Pool", _NoPool)
    monkeypatch.setattr(sys, "path", [*sys.path])

    warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, from kernels given NaN or zero.

    def check_here(plugin, isolated=False, **options):
        monkeypatch.setattr(runner, "Worker", Worker if isolated else LocalWorker)
        path = plugin if isinstance(plugin, Path) else shell.write("mine.py", plugin)
        return api.check(path, **{"effort": "quick", "dtypes": ["float32"], "jobs": 1, **options})

    yield check_here
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(shell.folder)):
            del sys.modules[name]
