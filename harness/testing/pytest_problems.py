"""A folder of PyTorch problems and one of candidates as pytest tests: one for each problem."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from ...reports import terminal, verdict
from ..model.errors import UsageError
from ..run import api, folders
from ..run.api import StrPath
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
    try:
        options = api.options(
            (), dtypes, checks, [home / problems], effort, seed, strict, 1, timeout, device,
            sizes=sizes,
        )  # fmt: skip
        pairs = folders.pairs(home / problems, home / candidates)
    except UsageError as error:
        raise pytest.Collector.CollectError(f"opconform: {terminal.plain(str(error))}") from None

    @pytest.mark.parametrize("pair", pairs, ids=[pair.place for pair in pairs])
    def test(request: pytest.FixtureRequest, pair: folders.Pair) -> None:
        results = folders.judged(pair, options)
        attach(request, results)
        if verdict.exit_status(results, strict):
            fail(request, results)

    return test
