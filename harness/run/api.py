"""The public function: judge implementations, and return the results."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast, get_args

from ...reports.results import Results
from ...spec.clauses import CHECKS, Check
from ...spec.dtypes import FORMATS
from ..checks.verdict import TOO_WIDE
from ..generate.budgets import Effort
from ..model import catalog, sources
from ..model.errors import UsageError, nearest
from ..tracing.specs import with_sizes
from ..triage import known
from . import runner
from .judge import Plan

StrPath = str | os.PathLike[str]


def check(
    *implementations: StrPath,
    ops: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    checks: Sequence[str] = (),
    specs: Sequence[StrPath] = (),
    effort: str = "standard",
    seed: int = 0,
    strict: bool = False,
    jobs: int | None = None,
    timeout: float = 30.0,
    device: str | None = None,
    known: StrPath | None = None,
    out: StrPath | None = None,
    sizes: str = "varied",
) -> Results:
    """Do what `opconform run` does. Reports are written only if `out` is given.

    Raises UsageError where the command would exit 2 for a wrong call, plug-in or spec.
    """
    chosen = options(
        ops, dtypes, checks, specs, effort, seed, strict, jobs, timeout, device, known, sizes
    )
    resolved = sources.resolve_all([os.fspath(each) for each in implementations or ["cpu"]])
    if out is not None:
        prepare(Path(out))
    results = runner.run(resolved, chosen)
    if out is not None:
        results = publish(results, Path(out))
    if not results.runs[0].complete:
        raise KeyboardInterrupt
    if vague := unbounded(results, chosen):
        raise UsageError(vague)
    return results


def passed(results: Results) -> bool:
    """Whether `opconform run` would exit 0 on these results."""
    from ...reports.verdict import exit_status

    return exit_status(results, any(run.strict for run in results.runs)) == 0


def unbounded(results: Results, chosen: runner.Options) -> str | None:
    """The complaint about a formula whose bounds were too wide to judge any value."""
    for op, definition in catalog.load(chosen.specs).items():
        rows = [row for row in results.results if row.clause == f"{op}.value"]
        if any(row.note == TOO_WIDE for row in rows) and not any(row.cases for row in rows):
            return (
                f"{definition.file}: no value of {op} could be judged, since {TOO_WIDE}. "
                "Write the formula in a form that cancels less."
            )
    return None


def options(
    ops: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    checks: Sequence[str] = (),
    specs: Sequence[StrPath] = (),
    effort: str = "standard",
    seed: int = 0,
    strict: bool = False,
    jobs: int | None = None,
    timeout: float = 30.0,
    device: str | None = None,
    known_file: StrPath | None = None,
    sizes: str = "varied",
) -> runner.Options:
    """Check every option, before any long work."""
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs is {jobs}. Give 1 or more.")
    if not 0 < timeout < 1e7:
        raise UsageError(f"--timeout is {timeout}. Give a number of seconds above 0.")
    files = [Path(file) for file in ([specs] if isinstance(specs, str | os.PathLike) else specs)]
    files = [with_sizes(file, sizes) for file in files]
    definitions = catalog.load(files)
    entries = known.read(Path(known_file), definitions) if known_file else known.Known()
    plan = Plan(
        cast(list[Check], chosen_names("check", checks, CHECKS)) or CHECKS,
        cast(Effort, chosen_names("effort", [effort], get_args(Effort))[0]),
        seed,
    )
    return runner.Options(
        plan,
        catalog.select(definitions, _listed(ops)),
        chosen_names("dtype", dtypes, FORMATS),
        files,
        strict,
        jobs,
        timeout,
        device,
        entries,
    )


def _listed(names: Sequence[str]) -> list[str]:
    """One name, several, or several joined by commas."""
    given = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(part.strip() for name in given for part in name.split(",")))


def chosen_names(kind: str, names: Sequence[str], allowed: Iterable[str]) -> list[str]:
    for name in _listed(names):
        if name not in allowed:
            raise UsageError(f"No {kind} is called {name!r}. {nearest(name, allowed)}")
    return _listed(names)


def prepare(directory: Path) -> None:
    """Make sure now that reports can be written later, and leave nothing behind."""
    nearest_existing = next(
        p for p in (directory, *directory.absolute().parents) if p.exists() or p.is_symlink()
    )
    try:
        tempfile.TemporaryFile(dir=nearest_existing).close()
    except OSError as error:
        raise UsageError(
            f"Cannot write to {directory}: {error.strerror}. Choose another folder with --out."
        ) from error


@contextlib.contextmanager
def writing(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write to {directory}: {error}. Choose another --out.") from error


def publish(results: Results, directory: Path) -> Results:
    from ...reports import publish as reports

    with writing(directory):
        return reports.publish(results, directory)
