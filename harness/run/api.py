"""The public function: judge implementations, and return the results."""

import contextlib
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

from ...reports.reasons import Reason
from ...reports.results import Results
from ...reports.verdict import Overview
from ...spec.clauses import CHECKS, Check
from ...spec.dtypes import FORMATS
from ..generate.budgets import Effort
from ..model import catalog, machine, sources, spec_files
from ..model.errors import UsageError, nearest
from ..model.options import Shape as Shape
from ..model.options import chosen_names as chosen_names
from ..model.options import listed, require_seconds, shapes_of
from ..pytorch.choices import CLAUSE_NAMES, Choices, Errand, SizeMode
from ..triage import known
from ..worker.declarations import PRECISIONS
from . import output, references, runner
from .judge import Plan
from .merging import merged, parts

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
    shapes: Sequence[Shape] = (),
    precision: Sequence[str] = (),
    fail_fast: bool = False,
    budget: float | None = None,
    skip_example: bool = False,
    workloads: Sequence[StrPath] = (),
) -> Results:
    """Do what `opconform run` does. Reports are written only if `out` is given.

    Raises UsageError where the command would exit 2 for a wrong call, plug-in or spec.
    """
    with contextlib.nullcontext() if out is None else output.held(Path(out)):
        chosen = options(
            ops, dtypes, checks, specs, effort, seed, strict, jobs, timeout, device, known,
            sizes, shapes, precision, fail_fast, budget, skip_example, workloads,
        )  # fmt: skip
        results = judged(
            [os.fspath(each) for each in implementations],
            chosen,
            None if out is None else Path(out),
        )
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
    skip_example: bool = False,
    workloads: Sequence[StrPath] = (),
) -> runner.Options:
    """Check every option, before any long work."""
    machine.require_posix()
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs is {jobs}. Give 1 or more.")
    require_seconds("--timeout", timeout)
    require_seconds("--budget", budget)
    files = [Path(file) for file in ([specs] if isinstance(specs, str | os.PathLike) else specs)]
    pytorch = [file for file in files if file.exists() and spec_files.is_pytorch(file)]
    if sizes not in get_args(SizeMode):
        raise UsageError(f"--sizes is {sizes!r}. {nearest(sizes, get_args(SizeMode))}")
    needing = {
        f"--sizes {sizes}": sizes != "varied",
        "--skip-example": skip_example,
        "--workloads": workloads,
    }
    for flag in (flag for flag, is_given in needing.items() if is_given and not pytorch):
        raise UsageError(f"{flag} needs a PyTorch reference as --spec.")
    if any(file.is_dir() for file in pytorch) and (ops or known_file or shapes or workloads):
        raise UsageError("A folder of problems takes no --op, --known, --shape or --workloads.")
    declared = [file for file in files if file not in pytorch]
    definitions, clauses = catalog.load(declared), clause_names(declared, pytorch)
    entries = known.read(Path(known_file), clauses) if known_file else known.Known()
    own = [name for name in listed(ops) if name in _reference_names(pytorch)]
    plan = Plan(
        cast(list[Check], chosen_names("check", checks, CHECKS)) or CHECKS,
        cast(Effort, chosen_names("effort", [effort], get_args(Effort))[0]),
        seed,
        fail_fast,
        budget,
    )
    return runner.Options(
        plan,
        own + catalog.select(definitions, [name for name in listed(ops) if name not in own]),
        chosen_names("dtype", dtypes, FORMATS),
        declared,
        strict,
        jobs,
        timeout,
        device,
        entries,
        shapes_of(shapes),
        pytorch,
        sizes,
        frozenset(chosen_names("precision", precision, PRECISIONS)),
        skip_example,
        [Path(each) for each in workloads],
    )


def _reference_names(files: Sequence[Path]) -> list[str]:
    return [name for file in files if file.is_file() for name in spec_files.operator_names(file)]


def clause_names(declared: Sequence[Path], pytorch: Sequence[Path]) -> dict[str, Collection[str]]:
    """By operator, the clauses that a known failure may name."""
    found: dict[str, Collection[str]] = dict.fromkeys(_reference_names(pytorch), CLAUSE_NAMES)
    return {
        name: each.operator.all_clauses for name, each in catalog.load(declared).items()
    } | found


def errand(chosen: runner.Options, out: Path | None = None) -> Errand:
    """The options, for the PyTorch references."""
    plan = chosen.plan
    choices = Choices(
        plan.effort, plan.seed, plan.checks, chosen.strict, chosen.timeout, plan.budget,
        plan.fail_fast, cast(SizeMode, chosen.sizes), chosen.shapes, chosen.skip_example,
        chosen.dtypes, chosen.precision, chosen.device,
    )  # fmt: skip
    return Errand(choices, chosen.ops, chosen.workloads, out and out.resolve() / "failures")


def judged(
    implementations: Sequence[str],
    chosen: runner.Options,
    out: Path | None = None,
    progress: runner.Progress | None = None,
    each: Callable[[Results], None] | None = None,
) -> Results:
    """`each` gets the results of one implementation at a time, as soon as they are whole."""
    names, found = _reference_names(chosen.references), []
    others = [name for name in chosen.ops if name not in names]
    is_mixed = bool(chosen.references and (chosen.specs or others))
    if chosen.references and (len(others) < len(chosen.ops) or not chosen.ops):
        judge = references.Judge(errand(chosen, out), chosen.known)
        entries = references.entries(chosen.references, implementations)
        found.append(
            references.run(entries, judge, chosen.jobs, progress, None if is_mixed else each)
        )
        if not is_mixed or (chosen.ops and not others):
            return found[0]
    resolved = sources.resolve_all([*implementations] or ["cpu"])
    found.append(runner.run(resolved, replace(chosen, ops=others), progress))
    results = merged(found, True) if is_mixed else found[0]
    for part in parts(results) if each else ():
        assert each
        each(part)
    return results
