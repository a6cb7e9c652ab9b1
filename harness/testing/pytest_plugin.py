"""The pytest hooks that merge conformance tests' results into one report.

Every pytest run loads this, so it imports nothing more until a conformance test has reported.
"""

import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

# A test leaves its results, as JSON, under this key; its report then carries them to the
# controller, which under pytest-xdist is another process or another machine.
RESULTS = pytest.StashKey[str]()
_GATHERER = "opconform-gatherer"


class Courier:
    """Registered by the first conformance test that runs in a process."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "call" and RESULTS in item.stash:
            report.opconform_results = item.stash[RESULTS]
        return report


class _Retirement:
    """After a device fault, ends this pytest-xdist worker, so that another takes its place."""

    is_due = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        assertion = sys.modules.get(f"{__package__}.assertion")
        if assertion and assertion.LOST_DEVICES:
            self.is_due = report.opconform_retires = True

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logfinish(self) -> None:
        if self.is_due:
            os._exit(1)


class _Gatherer:
    def __init__(self) -> None:
        self.parts: dict[str, str] = {}
        self.line = ""
        self.uncollected = False
        self.retiring: set[str] = set()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.uncollected |= getattr(report, "opconform_uncollected", False)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if part := getattr(report, "opconform_results", None):
            self.parts[report.nodeid] = part
        if getattr(report, "opconform_retires", False):
            self.retiring.add(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        if crashitem in self.retiring:
            report.longrepr = "opconform replaced this test's worker, since its device had faulted."

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self.parts or self.uncollected:
            from .pytest_report import write

            whole = exitstatus != pytest.ExitCode.INTERRUPTED and not session.shouldfail
            whole = whole and not self.uncollected
            out = session.config.invocation_params.dir / session.config.getoption("opconform_out")
            self.line = write(list(self.parts.values()), out, whole)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.line:
            terminalreporter.write_line(self.line)


def pytest_exception_interact(call: pytest.CallInfo[Any], report: Any) -> None:
    """Mark the report of a file whose conformance tests could not be made."""
    if call.when == "collect" and call.excinfo:
        cause = call.excinfo.value.__context__
        report.opconform_uncollected = type(cause).__module__.startswith("opconform.")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("opconform").addoption(
        "--opconform-out",
        default="conformance",
        metavar="DIR",
        help="Where the merged report of conformance tests goes (default: conformance).",
    )


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        config.pluginmanager.register(_Retirement())
    else:
        config.pluginmanager.register(_Gatherer(), _GATHERER)
