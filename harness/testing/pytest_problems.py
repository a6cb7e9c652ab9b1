"""PyTorch references as pytest tests: one for each candidate, or each check of a file."""

import atexit
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from ...reports import terminal
from ...reports.results import Results
from ...reports.verdict import Overview
from ..model import spec_files
from ..model.errors import UsageError
from ..pytorch.choices import Entry
from ..run import api, references, runner
from ..run.api import StrPath
from .pytest_outcomes import attach, fail
from .warning import warn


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
    precision: Sequence[str] = (),
    fail_fast: bool = False,
    budget: float | None = None,
    skip_example: bool = False,
) -> Callable[..., None]:
    """A parametrised test, to assign to a name that starts with test_.

    Each PyTorch file under `problems` is the spec of the file at the same place under
    `candidates`. Both folders are looked for beside the caller. The keywords are `opconform run`'s.
    """
    home = Path(sys._getframe(1).f_globals.get("__file__", ".")).parent
    try:
        options = api.options(
            (), dtypes, checks, [home / problems], effort, seed, strict, 1, timeout, device,
            sizes=sizes, precision=precision, fail_fast=fail_fast, budget=budget,
            skip_example=skip_example,
        )  # fmt: skip
        entries = references.entries(options.references, [str(home / candidates)])
    except UsageError as error:
        raise pytest.Collector.CollectError(f"opconform: {terminal.plain(str(error))}") from None
    judge = _judge(options)

    @pytest.mark.parametrize("entry", entries, ids=[each.place for each in entries])
    def test(request: pytest.FixtureRequest, entry: Entry) -> None:
        _conclude(request, _judged(request, judge, entry))

    return test


def reference_tests(implementation: str, options: runner.Options) -> Callable[..., None]:
    """One test for each reference and check. The first of a reference's tests judges them all."""
    (entry,), judge = references.entries(options.references, [implementation]), _judge(options)
    names = [name for file in options.references for name in spec_files.operator_names(file)]
    defined = spec_files.bound_names(Path(entry.source.argument))
    offered = [name for name in names if name in defined] or names
    known: dict[tuple[str, str], Results] = {}

    @pytest.mark.parametrize(
        ("op", "check", "dtype"),
        [
            (op, check, dtype)
            for op in options.ops or offered
            for check in options.plan.checks
            for dtype in options.dtypes or ["example"]
        ],
    )
    def test(request: pytest.FixtureRequest, op: str, check: str, dtype: str) -> None:
        if (op, dtype) not in known:
            choices = replace(judge.errand.choices, dtypes=[dtype] if options.dtypes else [])
            own = replace(judge, errand=replace(judge.errand, choices=choices, ops=[op]))
            known[op, dtype] = _judged(request, own, entry)
            attach(request, known[op, dtype])
        results = known[op, dtype]
        rows = [row for row in results.results if row.check == check]
        if not rows and Overview.of(results).outcome != "open":
            pytest.skip(f"not judged: no case has {check} to check")
        failures = [each for each in results.failures if each.check == check]
        _conclude(request, replace(results, results=rows, failures=failures), attaches=False)

    return test


def _judge(options: runner.Options) -> references.Judge:
    atexit.register((judge := references.Judge(api.errand(options), options.known)).close)
    return judge


def _judged(request: pytest.FixtureRequest, judge: references.Judge, entry: Entry) -> Results:
    out = request.config.invocation_params.dir / request.config.getoption(
        "opconform_out", "conformance"
    )
    judge.errand = replace(judge.errand, files=out / "failures")
    try:
        return judge.judged(entry)
    except UsageError as error:
        raise pytest.fail.Exception(terminal.plain(str(error)), pytrace=False) from None


def _conclude(request: pytest.FixtureRequest, results: Results, attaches: bool = True) -> None:
    if attaches:
        attach(request, results)
    if Overview.of(results).outcome != "pass":
        fail(request, results)
    warn(results, stacklevel=1)
