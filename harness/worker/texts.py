"""Showing a plug-in's objects, whose own `__str__` may be long or may raise."""

from collections.abc import Callable

TEXT_LIMIT = 4000


def text_of(value: object, show: Callable[[object], str] = str) -> str:
    try:
        return "".join(show(value)[:TEXT_LIMIT])
    except Exception:
        return f"<a {type(value).__name__} that cannot be shown>"
