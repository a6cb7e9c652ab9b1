"""The inner loops of the elementwise operators, in float32 wherever that loses nothing."""

from collections.abc import Callable

import numpy as np

from .compiling import inline
from .formats import fetch, itemsize, load, store
from .records import OPPOSITE, OTHER, RESULT, Tile, X, Y, as_plan, as_tile
from .vectors import LANES, at_least, at_most, magnitude, negated, splat, where

# Numbered apart from the kinds of term. HUBER_SLOPE reads a residual, and PAIR_SLOPE makes it.
# The upper bound of the Huber kinds is delta. The lower is delta / 2, or -delta for a slope.
CLIP, CLIP_SLOPE, HUBER, HUBER_SLOPE, PAIR_SLOPE, ZERO = range(32, 38)


@inline
def _tile(tile: Tile, kind: int, format: int, lower: float, upper: float) -> None:
    plan = as_plan(tile.plan)
    size, streaming = itemsize(format), plan.streaming != 0 and not plan.outbox
    data, pitches, columns = tile.data, tile.pitches, tile.columns
    upcoming, fetch_pitches = tile.upcoming, plan.fetch_pitches
    last = max(columns - LANES, 0)
    for row in range(tile.rows):
        xs, ys = data[X] + row * pitches[X], data[Y] + row * pitches[Y]
        gs = data[OTHER] + row * pitches[OTHER]
        next_x = upcoming[X] + row * fetch_pitches[X]
        next_y = upcoming[Y] + row * fetch_pitches[Y]
        next_g = upcoming[OTHER] + row * fetch_pitches[OTHER]
        results = data[RESULT] + row * pitches[RESULT] if data[RESULT] else 0
        opposites = data[OPPOSITE] + row * pitches[OPPOSITE] if data[OPPOSITE] else 0
        for start in range(0, columns, LANES):
            at = min(start, last) * size
            if kind == ZERO:
                store(results + at, splat(0.0), format, streaming)
                continue
            fetch(next_x + at, format)
            if (kind != CLIP) & (kind != HUBER):
                fetch(next_g + at, format)
            x = load(xs + at, format, upper)
            if (kind == HUBER) | (kind == PAIR_SLOPE):
                fetch(next_y + at, format)
                x = load(ys + at, format, upper) - x
            if kind == CLIP:
                value = at_most(at_least(x, lower), upper)
            elif kind == CLIP_SLOPE:
                g = load(gs + at, format, upper)
                value = where(x > lower, where(x < upper, g, 0.0), 0.0)
            elif kind == HUBER:
                a = magnitude(x)
                value = where(a <= upper, a * (0.5 * a), upper * (a - lower))
                store(opposites + at, x, format, streaming)
            else:
                value = load(gs + at, format, upper) * at_most(at_least(x, lower), upper)
                if opposites:
                    store(opposites + at, negated(value), format, streaming)
            if (kind < HUBER_SLOPE) | (results != 0):
                store(results + at, value, format, streaming)


def specialised(kind: int, format: int, single: int) -> Callable[[int], int]:
    """The loop for one operator and one dtype, which computes in float32 if `single`."""

    def map_loop(address: int) -> int:
        tile = as_tile(address)
        plan = as_plan(tile.plan)
        if single:
            _tile(tile, kind, format, np.float32(plan.lower), np.float32(plan.upper))  # type: ignore[arg-type]
        else:
            _tile(tile, kind, format, plan.lower, plan.upper)
        return 0

    return map_loop
