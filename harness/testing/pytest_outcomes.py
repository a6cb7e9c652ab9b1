"""What a conformance test does with its results."""

from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import pytest

from ...reports import storage, terminal
from ...reports.results import Results
from .pytest_plugin import RESULTS, Courier

_COURIER = "opconform-courier"


def attach(request: pytest.FixtureRequest, results: Results) -> None:
    """Have a test's results merged into the session's report."""
    if not request.config.pluginmanager.has_plugin(_COURIER):
        request.config.pluginmanager.register(Courier(), _COURIER)
    request.node.stash[RESULTS] = storage.dumps(results)


def fail(request: pytest.FixtureRequest, results: Results) -> NoReturn:
    out = Path(request.config.getoption("opconform_out", "conformance")) / "failures"
    failures = [replace(f, replay=f"opconform replay {out / f.id}.json") for f in results.failures]
    pytest.fail(terminal.summary(replace(results, failures=failures), False), pytrace=False)
