"""Turning a plug-in into pytest tests: one for each operator, check and dtype."""

import atexit
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ...reports import terminal
from ...reports.results import Results
from ...reports.verdict import Overview
from ...spec import SpecError
from ...spec.clauses import Check
from ..model import sources
from ..model.errors import UsageError
from ..run import api, runner
from ..run.api import Shape, StrPath
from .pytest_outcomes import attach, fail
from .pytest_problems import reference_tests
from .warning import warn


def conformance_tests(
    implementation: StrPath,
    *,
    ops: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    checks: Sequence[str] = (),
    specs: Sequence[StrPath] = (),
    effort: str = "standard",
    seed: int = 0,
    strict: bool = False,
    timeout: float = 30.0,
    device: str | None = None,
    known: StrPath | None = None,
    sizes: str = "varied",
    shapes: Sequence[Shape] = (),
    precision: Sequence[str] = (),
    budget: float | None = None,
) -> Callable[..., None]:
    """A parametrised test, to assign to a name that starts with test_.

    The arguments are those of `opconform run`. Files are looked for beside the caller first.
    """
    home = Path(sys._getframe(1).f_globals.get("__file__", ".")).parent

    def located(path: StrPath) -> str:
        beside = home / path
        return os.fspath(beside if beside.is_file() else path)

    try:
        files = [
            located(each) for each in ([specs] if isinstance(specs, str | os.PathLike) else specs)
        ]
        options = api.options(
            ops, dtypes, checks, files, effort, seed, strict, None, timeout, device,
            known and located(known), sizes, shapes, precision, budget=budget,
        )  # fmt: skip
        if options.references:
            return reference_tests(located(implementation), options)
        source, definitions = sources.resolve(located(implementation)), runner.operators(options)
        judge = runner.Judge(options)
        atexit.register(judge.close)
        description = judge.worker_for(source).description
        runner.scheduled(options, definitions, [description])
    except UsageError as error:
        raise pytest.Collector.CollectError(f"opconform: {terminal.plain(str(error))}") from None

    def judged(op: str, check: Check, dtypes: Sequence[str]) -> Results:
        started, clock = datetime.now(UTC), time.monotonic()
        judge.worker_for(source).resume(description)
        plan, subject = replace(options.plan, checks=(check,)), judge.subject(source, op)
        judgements = [judge.judged(subject, dtype, plan) for dtype in dtypes]
        timing = (started, time.monotonic() - clock)
        return runner.assemble([description], definitions, judgements, options, timing)

    @pytest.mark.parametrize(
        ("op", "check", "dtype"),
        [
            (op, check, dtype)
            for op in definitions
            if op in description.functions or op in options.ops
            for check in options.plan.checks
            for dtype in options.dtypes or description.dtypes_of(op)
        ],
    )
    def test(request: pytest.FixtureRequest, op: str, check: Check, dtype: str) -> None:
        try:
            results = whole = judged(op, check, [dtype])
            (coverage,) = results.coverage
            if coverage.refused and not coverage.missing:  # It may, if another dtype works.
                whole = judged(op, check, description.dtypes_of(op))
        except (UsageError, SpecError) as error:
            timing = (datetime.now(UTC), 0.0)
            attach(request, runner.assemble([description], {}, [], options, timing, complete=False))
            raise pytest.fail.Exception(terminal.plain(str(error)), pytrace=False) from None
        attach(request, results)
        (standing,) = Overview.of(results).standings
        if standing.outcome == "fail":
            fail(request, results)
        if coverage.missing or (coverage.refused and Overview.of(whole).outcome == "open"):
            fail(request, whole)
        if standing.outcome == "open":
            pytest.skip(f"not judged: {standing.why_unjudged}")
        # The other tests have the other checks, so that is no gap.
        warn(replace(results, coverage=[replace(coverage, checks=[])]), stacklevel=1)

    return test
