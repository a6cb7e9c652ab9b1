"""Named scenarios. Every case comes from one, whose sentence says what fault it exposes."""

from . import calls, corners, long_axes, sweeps, tiles
from .registry import SENTENCES, named

SEARCH = named("search", "A fault that no fixed scenario foresaw, sought where errors are largest.")
EXAMPLE = named("example", "A kernel is wrong on the example that came with its reference.")

__all__ = ["EXAMPLE", "SEARCH", "SENTENCES", "calls", "corners", "long_axes", "sweeps", "tiles"]
