"""Cases, checks, workers and the command line."""

import importlib
from typing import TYPE_CHECKING, Any

from .model.errors import UsageError

if TYPE_CHECKING:
    from .cli.script import reproduce
    from .generate.strategies import valid_calls
    from .run.api import check, passed
    from .testing.assertion import assert_conforms
    from .testing.pytest_cases import conformance_tests
    from .testing.pytest_problems import problem_tests
    from .testing.warning import ConformanceWarning

__all__ = [
    "ConformanceWarning",
    "UsageError",
    "assert_conforms",
    "check",
    "conformance_tests",
    "passed",
    "problem_tests",
    "reproduce",
    "valid_calls",
]

# Imported on first use, since workers and `--help` import this package too.
_HOMES = {
    "ConformanceWarning": "testing.warning",
    "check": "run.api",
    "reproduce": "cli.script",
    "passed": "run.api",
    "conformance_tests": "testing.pytest_cases",
    "assert_conforms": "testing.assertion",
    "problem_tests": "testing.pytest_problems",
    "valid_calls": "generate.strategies",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
