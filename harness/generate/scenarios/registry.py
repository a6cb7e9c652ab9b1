"""How a scenario gets its name and its sentence."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import wraps
from typing import ParamSpec

from ...model.structure import Scope
from .. import attributes
from ..attributes import MAIN_SETTINGS
from ..outline import Outline

Arguments = ParamSpec("Arguments")

SENTENCES: dict[str, str] = {}


def named(name: str, sentence: str) -> str:
    """Enter a scenario, with a sentence on the fault that it exposes. Returns its name."""
    if SENTENCES.setdefault(name, sentence) != sentence:
        raise ValueError(f"two scenarios are called {name}")
    return name


def scenario(
    sentence: str,
) -> Callable[[Callable[Arguments, Iterable[Outline]]], Callable[Arguments, Iterator[Outline]]]:
    """Enter a function that yields outlines as a scenario, under the function's name."""

    def entered(
        function: Callable[Arguments, Iterable[Outline]],
    ) -> Callable[Arguments, Iterator[Outline]]:
        name = named(function.__name__, sentence)

        @wraps(function)
        def outlines(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Iterator[Outline]:
            return (replace(each, scenario=name) for each in function(*args, **kwargs))

        return outlines

    return entered


def main_settings(scope: Scope) -> list[attributes.Setting]:
    """MAIN_SETTINGS settings, the likeliest first. They repeat if the operator has fewer."""
    return (attributes.settings(scope) * MAIN_SETTINGS)[:MAIN_SETTINGS]
