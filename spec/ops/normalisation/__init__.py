"""Operators that scale a row, a group or a channel by its own statistics."""

from ... import Real


def epsilon(default: float) -> Real:
    return Real(
        "eps", default, low=0.0, notable=(2.0**-7,), span=(1e-8, 1.0), doc="added under the root"
    )
