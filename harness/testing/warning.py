"""A pass's limits and gaps as a warning, since the output of a passing test is hidden."""

import warnings

from ...reports.results import Results
from ...reports.verdict import Overview


class ConformanceWarning(UserWarning):
    """A kernel passed, but only inside a limit, or with something left unjudged."""


def warn(results: Results, stacklevel: int = 2) -> None:
    """Issue one warning for each implementation that passed with limits or gaps."""
    for standing in Overview.of(results).standings:
        if standing.outcome == "pass" and (said := standing.reservations):
            message = f"{standing.name} passes. {said}."
            warnings.warn(message, ConformanceWarning, stacklevel=stacklevel + 1)
