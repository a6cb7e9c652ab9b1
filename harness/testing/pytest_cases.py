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

from ...reports import storage, terminal, verdict
from ...spec import SpecError
from ...spec.clauses import Check
from ..model import sources
from ..model.errors import UsageError
from ..run import api, runner
from ..run.api import StrPath
from .pytest_plugin import RESULTS, Courier

_COURIER = "opconform-courier"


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
            known and located(known),
        )  # fmt: skip
        source, definitions = sources.resolve(located(implementation)), runner.operators(options)
        judge = runner.Judge(options)
        atexit.register(judge.close)
        description = judge.worker_for(source).description
        runner.scheduled(options, definitions, [description])
    except UsageError as error:
        raise pytest.Collector.CollectError(f"opconform: {terminal.plain(str(error))}") from None

    @pytest.mark.parametrize(
        ("op", "check", "dtype"),
        [
            (op, check, dtype)
            for op in definitions
            if op in description.functions
            for check in options.plan.checks
            for dtype in options.dtypes or description.implementation.dtypes
        ],
    )
    def test(request: pytest.FixtureRequest, op: str, check: Check, dtype: str) -> None:
        if not request.config.pluginmanager.has_plugin(_COURIER):
            request.config.pluginmanager.register(Courier(), _COURIER)
        started, clock = datetime.now(UTC), time.monotonic()
        try:
            plan = replace(options.plan, checks=(check,))
            judgement = judge.judged(judge.subject(source, op), dtype, plan)
        except (UsageError, SpecError) as error:
            raise pytest.fail.Exception(terminal.plain(str(error)), pytrace=False) from None
        timing = (started, time.monotonic() - clock)
        results = runner.assemble(
            [description.implementation], definitions, [judgement], options, timing
        )
        request.node.stash[RESULTS] = storage.dumps(results)
        status = verdict.exit_status(results, strict)
        if status == 1:
            out = Path(request.config.getoption("opconform_out", "conformance")) / "failures"
            failures = [
                replace(f, replay=f"opconform replay {out / f.id}.json") for f in results.failures
            ]
            pytest.fail(terminal.summary(replace(results, failures=failures), False), pytrace=False)
        if status == 2:
            reasons = dict.fromkeys(row.note for row in results.results)
            pytest.skip(terminal.plain(f"not judged: {'; '.join(list(reasons)[:2])}"))

    return test
