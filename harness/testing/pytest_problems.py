"""A folder of PyTorch problems and one of candidates as pytest tests: one for each problem."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ...reports import terminal, verdict
from ...reports.results import Results
from ..model import sources
from ..model.errors import UsageError
from ..run import api, runner
from ..run.api import StrPath
from ..tracing import specs
from ..worker.client import Worker
from .in_process import judged_whole
from .pytest_cases import attach, fail


def problem_tests(
    problems: StrPath,
    candidates: StrPath,
    *,
    sizes: str = "varied",
    dtypes: Sequence[str] = (),
    checks: Sequence[str] = (),
    effort: str = "quick",
    seed: int = 0,
    strict: bool = False,
    timeout: float = 30.0,
    device: str | None = None,
) -> Callable[..., None]:
    """A parametrised test, to assign to a name that starts with test_.

    Each PyTorch file under `problems` is the spec of the file at the same place under
    `candidates`. Both folders are looked for beside the caller. The keywords are `opconform run`'s.
    """
    home = Path(sys._getframe(1).f_globals.get("__file__", ".")).parent
    spec_folder, plugin_folder = (home / problems).resolve(), (home / candidates).resolve()
    found = [path for path in sorted(spec_folder.rglob("*.py")) if specs.gives_examples(path)]
    try:
        usual = api.options((), dtypes, checks, (), effort, seed, strict, 1, timeout, device)
        if not found or not plugin_folder.is_dir():
            lacking = f"no folder {plugin_folder}" if found else f"no problem in {spec_folder}"
            raise UsageError(f"There is {lacking}. Check the path.")
        marked = {path: specs.with_sizes(path, sizes) for path in found}
    except UsageError as error:
        raise pytest.Collector.CollectError(f"opconform: {terminal.plain(str(error))}") from None

    @pytest.mark.parametrize("problem", [str(path.relative_to(spec_folder)) for path in found])
    def test(request: pytest.FixtureRequest, problem: str) -> None:
        options = replace(usual, specs=[marked[spec_folder / problem]])
        started, clock = datetime.now(UTC), time.monotonic()
        try:
            results = _judged(plugin_folder, problem, options)
        except UsageError as error:
            # The report says that the problem was not judged, and so does the test.
            note = terminal.plain(f"{problem} was not judged. {error}")
            empty = runner.assemble([], {}, [], options, (started, time.monotonic() - clock), False)
            attach(request, replace(empty, runs=[replace(empty.runs[0], notes=[note])]))
            raise pytest.fail.Exception(note, pytrace=False) from None
        attach(request, results)
        if verdict.exit_status(results, strict):
            fail(request, results)

    return test


def _judged(folder: Path, problem: str, options: runner.Options) -> Results:
    """Each candidate has a worker to itself, since one may patch PyTorch or corrupt memory."""
    source = replace(sources.resolve(str(folder / problem)), name=folder.name)
    runner.operators(options)  # The tracer must be there before the worker, which shares it.
    with Worker(options.load(source), options.timeout) as worker:
        return judged_whole(worker, options)
