"""Hypothesis's search, steered by a score, with every setting fixed so that a seed decides it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import hypothesis
from hypothesis import configuration
from hypothesis.strategies import SearchStrategy

Example = TypeVar("Example")

# Scores must be finite. Anything this far past its bound has failed already.
_HIGHEST_SCORE = 1e6

_CONSTANT_DRAWER = (
    "hypothesis.internal.conjecture.providers.HypothesisProvider._maybe_draw_constant"
)


class _Stopped(BaseException):
    """Leaves Hypothesis at once, which on an ordinary error would replay the example."""


def maximise(
    examples: SearchStrategy[Example],
    score: Callable[[Example], float | None],
    count: int,
    seed: str,
) -> None:
    """Score about `count` examples: some drawn at random, and the rest near the best so far.

    A score of None ends the search.
    """

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.target],
        database=None,
        deadline=None,
        derandomize=False,
        print_blob=False,
        backend="hypothesis",
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(examples)
    def climb(example: Example) -> None:
        try:
            found = score(example)
        except Exception as error:
            raise _Stopped from error
        if found is None:
            raise _Stopped
        hypothesis.target(found if found < _HIGHEST_SCORE else _HIGHEST_SCORE)

    try:
        with _apart_from_the_project():
            climb()
    except _Stopped as stopped:
        if stopped.__cause__:
            raise stopped.__cause__ from None


@contextmanager
def _apart_from_the_project() -> Iterator[None]:
    """Keep Hypothesis from reading the user's source files, and from writing in their folder.

    It favours constants that it finds in loaded modules, and has no setting against that. A seed
    would then give other cases under pytest than under the command line.
    """
    home: Any = configuration.storage_directory(intent_to_write=False)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    configuration.set_hypothesis_home_dir(cache / "opconform" / "hypothesis")
    try:
        with mock.patch(_CONSTANT_DRAWER, lambda *_, **__: None, create=True):
            yield
    finally:
        configuration.set_hypothesis_home_dir(getattr(home, "path", home))
