"""Checking the options that every way of running shares, before any long work."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from .errors import UsageError, nearest

Effort = Literal["quick", "standard", "deep"]
Shape = str | Mapping[str, int]


def listed(names: Sequence[str]) -> list[str]:
    """One name, several, or several joined by commas."""
    given = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(part.strip() for name in given for part in name.split(",")))


def chosen_names(kind: str, names: Sequence[str], allowed: Iterable[str]) -> list[str]:
    for name in listed(names):
        if name not in allowed:
            raise UsageError(f"No {kind} is called {name!r}. {nearest(name, allowed)}")
    return listed(names)


def require_seconds(option: str, seconds: float | None) -> None:
    if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < 1e7):
        raise UsageError(f"{option} is {seconds}. Give a number of seconds above 0 and below 1e7.")


def shapes_of(given: Shape | Sequence[Shape]) -> list[dict[str, int]]:
    return [_shape(each) for each in ([given] if isinstance(given, str | Mapping) else given)]


def _shape(given: Shape) -> dict[str, int]:
    """Sizes of named dimensions, from a mapping or from text such as "B=1 S=2048"."""
    pairs = []
    if isinstance(given, str):
        parts = re.sub(r"\s*=\s*", "=", given).replace(",", " ").split()
        pairs = [part.partition("=")[::2] for part in parts]
    elif isinstance(given, Mapping):
        pairs = [(str(name), str(size)) for name, size in given.items()]
    is_sound = all(name.isidentifier() and re.fullmatch(r"[0-9]{1,12}", n) for name, n in pairs)
    if not (pairs and is_sound and len(dict(pairs)) == len(pairs)):
        raise UsageError(f'--shape is {given!r}. Give each dimension one size, as in "B=1 S=2048".')
    return {name: int(size) for name, size in pairs}
