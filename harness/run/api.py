"""The public function: judge implementations, and return the results."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import cast, get_args

from ...reports.reasons import Reason
from ...reports.results import Results
from ...reports.verdict import Overview
from ...spec.clauses import CHECKS, Check
from ...spec.dtypes import FORMATS
from ..generate.budgets import Effort
from ..model import catalog, machine, sources
from ..model.errors import UsageError, nearest
from ..tracing.specs import with_sizes
from ..triage import known
from ..worker.declarations import PRECISIONS
from . import folders, output, runner
from .judge import Plan

StrPath = str | os.PathLike[str]
Shape = str | Mapping[str, int]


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
    shapes: Sequence[Shape] = (),
    precision: Sequence[str] = (),
    fail_fast: bool = False,
    budget: float | None = None,
) -> Results:
    """Do what `opconform run` does. Reports are written only if `out` is given.

    Raises UsageError where the command would exit 2 for a wrong call, plug-in or spec.
    """
    with contextlib.nullcontext() if out is None else output.held(Path(out)):
        chosen = options(
            ops, dtypes, checks, specs, effort, seed, strict, jobs, timeout, device, known,
            sizes, shapes, precision, fail_fast, budget,
        )  # fmt: skip
        results = judged([os.fspath(each) for each in implementations], chosen)
        if out is not None:
            results = output.publish(results, Path(out))
    if not results.runs[0].complete:
        raise KeyboardInterrupt
    for each in results.coverage:
        if any(
            gap.because and gap.because.reason == Reason.FORMULA_CANCELS for gap in each.reasons
        ):
            raise UsageError(f"{each.missing}.")
    return results


def passed(results: Results) -> bool:
    """Whether `opconform run` would exit 0 on these results."""
    return Overview.of(results).outcome == "pass"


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
    shapes: Sequence[Shape] = (),
    precision: Sequence[str] = (),
    fail_fast: bool = False,
    budget: float | None = None,
) -> runner.Options:
    """Check every option, before any long work."""
    machine.require_posix()
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs is {jobs}. Give 1 or more.")
    if not 0 < timeout < 1e7:
        raise UsageError(f"--timeout is {timeout}. Give a number of seconds above 0 and below 1e7.")
    if budget is not None and not 0 < budget < 1e7:
        raise UsageError(f"--budget is {budget}. Give a number of seconds above 0 and below 1e7.")
    files = [Path(file) for file in ([specs] if isinstance(specs, str | os.PathLike) else specs)]
    marked = [with_sizes(file, sizes) for file in files]
    problems = next((file for file in files if file.is_dir()), None)
    if problems:
        if len(files) > 1 or ops or known_file or shapes:
            raise UsageError(
                "A folder of problems takes no --op, --known, --shape or other --spec."
            )
        marked = []
    elif sizes != "varied" and marked == files:
        raise UsageError(
            f"--sizes {sizes} needs a PyTorch file as --spec. For others, use --shape."
        )
    own_shapes = [
        _shape(each) for each in ([shapes] if isinstance(shapes, str | Mapping) else shapes)
    ]
    definitions = catalog.load(marked)
    clauses = {name: each.operator.all_clauses for name, each in definitions.items()}
    entries = known.read(Path(known_file), clauses) if known_file else known.Known()
    plan = Plan(
        cast(list[Check], chosen_names("check", checks, CHECKS)) or CHECKS,
        cast(Effort, chosen_names("effort", [effort], get_args(Effort))[0]),
        seed,
        fail_fast,
        budget,
    )
    return runner.Options(
        plan,
        catalog.select(definitions, _listed(ops)),
        chosen_names("dtype", dtypes, FORMATS),
        marked,
        strict,
        jobs,
        timeout,
        device,
        entries,
        own_shapes,
        problems,
        sizes,
        frozenset(chosen_names("precision", precision, PRECISIONS)),
    )


def judged(
    implementations: Sequence[str], chosen: runner.Options, progress: runner.Progress | None = None
) -> Results:
    if chosen.problems is None:
        return runner.run(sources.resolve_all([*implementations] or ["cpu"]), chosen, progress)
    if len(implementations) != 1:
        raise UsageError("With a folder of problems, give one folder of candidates.")
    return folders.run(folders.pairs(chosen.problems, Path(implementations[0])), chosen, progress)


def _listed(names: Sequence[str]) -> list[str]:
    """One name, several, or several joined by commas."""
    given = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(part.strip() for name in given for part in name.split(",")))


def chosen_names(kind: str, names: Sequence[str], allowed: Iterable[str]) -> list[str]:
    for name in _listed(names):
        if name not in allowed:
            raise UsageError(f"No {kind} is called {name!r}. {nearest(name, allowed)}")
    return _listed(names)


def _shape(given: Shape) -> dict[str, int]:
    """Sizes of named dimensions, from a mapping or from text such as "B=1 S=2048"."""
    if isinstance(given, str):
        parts = re.sub(r"\s*=\s*", "=", given).replace(",", " ").split()
        pairs = [part.partition("=")[::2] for part in parts]
    else:
        pairs = [(name, str(size)) for name, size in given.items()]
    is_sound = all(name.isidentifier() and re.fullmatch(r"[0-9]{1,12}", n) for name, n in pairs)
    if not (pairs and is_sound and len(dict(pairs)) == len(pairs)):
        raise UsageError(f'--shape is {given!r}. Give each dimension one size, as in "B=1 S=2048".')
    return {name: int(size) for name, size in pairs}
