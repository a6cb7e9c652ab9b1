"""The error that the command line shows as a message, with exit status 2."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """A wrong call, or a plug-in or file that cannot be used. It names the cause and the mend."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known name, or else lists them."""
    names = list(known)
    folded = {candidate.lower(): candidate for candidate in reversed(names)}
    close = difflib.get_close_matches(name.lower(), folded, n=1)
    if name in names or not close:
        return f"Use one of: {', '.join(names)}."
    return f"Did you mean {folded[close[0]]!r}?"
