"""The inner loops that softmax and cross_entropy share, over a tile of whole rows.

The loops leave one number a row in the panel's arrays, and a thread's cache holds the tile's
exponentials, so that each is taken once. A row's last vector overlaps the one before it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .compiling import inline
from .exponentials import boosted_exp
from .formats import FLOAT64, fetch, first_column, itemsize, lane_format, load, store
from .pointers import reals
from .records import OTHER, RESULT, RUN, TILE_OFFSET, Tile, X, Y, as_row_plan, as_tile
from .vectors import (
    LANES,
    Vector,
    at_least,
    at_most,
    fma,
    lane_max,
    lane_min,
    lane_sum,
    magnitude,
    splat_like,
    two_sum,
    unseen,
)

# The panel's arrays. SKIPPED is 1 for a row whose target is ignored.
TOP, TOTAL, FACTOR, OFFSET, SPREAD, SKIPPED, CLASS = range(7)

# Exponentials are kept times 2^BOOST. One that has underflowed even so cannot be brought back
# into range by an out_grad of up to 2^BOOST.
BOOST = 40
LARGEST_GRAD = 2.0**BOOST
SHRINK = 2.0**-64  # Keeps a sum of any number of logits in range.

# What a forward result lost to underflow is within exp's own error, up to this out_grad.
_LARGEST_GRAD_WITH_OUT = 16.0

EXPONENTIALS, RESCALE, PROJECT = range(3)


@inline
def cache_of(address: int) -> int:
    """The cache of the thread whose tile is at an address, or 0 if the plan has none."""
    plan = as_row_plan(as_tile(address).plan)
    return int(address - TILE_OFFSET + plan.cache if plan.cache_pitch else 0)


@inline
def needs_more_range(smallest_out: Vector, largest_grad: Vector, format: int) -> bool:
    """Whether out_grad is so large that the underflow of a probability would matter."""
    underflowed = lane_min(smallest_out) < (2.0**-1022 if format == FLOAT64 else 2.0**-126)
    return bool(lane_max(largest_grad) > (_LARGEST_GRAD_WITH_OUT if underflowed else LARGEST_GRAD))


@inline
def _exponentials(tile: Tile, cache: int, format: int, like: float) -> int:
    """Each row's maximum, its sum of boosted exponentials, and for smoothing its sum of gaps."""
    plan = as_row_plan(tile.plan)
    size, lanes, span = itemsize(format), lane_format(format), plan.span
    columns, last = tile.columns, max(tile.columns - LANES, 0)
    tops, skipped = reals(tile.arrays + TOP * span), reals(tile.arrays + SKIPPED * span)
    zero = splat_like(0.0, like)
    for row in range(tile.rows):
        xs = tile.data[X] + row * tile.pitches[X]
        top = other = unseen(load(xs + last * size, format, like), 0, columns, -math.inf)
        # Two running maxima hide the latency of one. A NaN shows later, in the exponentials.
        for start in range(0, 0 if skipped[row] else last, 2 * LANES):
            top = at_least(top, load(xs + start * size, format, like))
            other = at_least(other, load(xs + min(start + LANES, last) * size, format, like))
        tops[row] = lane_max(at_least(top, other))

    for row in range(tile.rows):
        xs, kept = tile.data[X] + row * tile.pitches[X], cache + row * plan.cache_pitch
        upcoming = tile.upcoming[X] + row * plan.fetch_pitches[X]
        end = 0 if skipped[row] else columns
        top, total, run = splat_like(tops[row], like), zero, zero
        for first in range(0, end, RUN):
            if first:
                total, run = two_sum(total, run)
            for start in range(first, min(first + RUN, columns), LANES):
                column = min(start, last)
                fetch(upcoming + column * size, format)
                power = boosted_exp(load(xs + column * size, format, like) - top, BOOST, format)
                if cache:
                    store(kept + column * itemsize(lanes), power, lanes, False)
                run = run + unseen(power, start, columns, 0.0)
        reals(tile.arrays + TOTAL * span)[row] = lane_sum(total + run)

        if plan.smoothing and not cache:
            top, total, run = top * SHRINK, zero, zero
            for first in range(0, end, RUN):
                total, run = two_sum(total, run)
                for start in range(first, min(first + RUN, columns), LANES):
                    x = load(xs + min(start, last) * size, format, like)
                    run = run + unseen(fma(x, -SHRINK, top), start, columns, 0.0)
            reals(tile.arrays + SPREAD * span)[row] = lane_sum(total + run)
    return 0


@inline
def _rescale(tile: Tile, cache: int, format: int, like: float) -> int:
    """Write each row's exponentials times its FACTOR plus its OFFSET, or 0 for a skipped row."""
    plan = as_row_plan(tile.plan)
    size, lanes, span = itemsize(format), lane_format(format), plan.span
    columns, last, streaming = tile.columns, max(tile.columns - LANES, 0), plan.streaming != 0
    for row in range(tile.rows):
        results = tile.data[RESULT] + row * tile.pitches[RESULT]
        kept = cache + row * plan.cache_pitch
        if reals(tile.arrays + SKIPPED * span)[row]:
            for start in range(0, columns, LANES):
                store(results + min(start, last) * size, splat_like(0.0, like), format, streaming)
            continue
        factor = splat_like(reals(tile.arrays + FACTOR * span)[row], like)
        offset = splat_like(reals(tile.arrays + OFFSET * span)[row], like)
        for start in range(first_column(results, format, streaming), columns, LANES):
            column = min(max(start, 0), last)
            value = fma(load(kept + column * itemsize(lanes), lanes, like), factor, offset)
            store(results + column * size, value, format, streaming)
    return 0


@inline
def _project(tile: Tile, cache: int, format: int, like: float) -> int:
    """Write y · (g - Σ y·g), where y is the cache over TOTAL, or with no cache the forward result.

    Returns 1, having written nothing, if y needs more range.
    """
    plan = as_row_plan(tile.plan)
    size, lanes, span = itemsize(format), lane_format(format), plan.span
    columns, last, streaming = tile.columns, max(tile.columns - LANES, 0), plan.streaming != 0
    totals, dots = reals(tile.arrays + TOTAL * span), reals(tile.arrays + OFFSET * span)
    source, pitch = (cache, plan.cache_pitch) if cache else (tile.data[Y], tile.pitches[Y])
    zero = largest = splat_like(0.0, like)
    smallest = splat_like(1.0, like)
    for row in range(tile.rows):
        ys, gs = source + row * pitch, tile.data[OTHER] + row * tile.pitches[OTHER]
        total, run = zero, zero
        for first in range(0, columns, RUN):
            if first:
                total, run = two_sum(total, run)
            for start in range(first, min(first + RUN, columns), LANES):
                y = load(ys + min(start, last) * itemsize(lanes), lanes, like)
                y = unseen(y, 0, columns, 1.0)
                g = unseen(load(gs + min(start, last) * size, format, like), start, columns, 0.0)
                largest, run = at_least(largest, magnitude(g)), fma(y, g, run)
                if not cache:
                    smallest = at_most(smallest, y)
        dots[row] = lane_sum(total + run)
    if needs_more_range(smallest, largest, format):
        return 1

    for row in range(tile.rows):
        ys, gs = source + row * pitch, tile.data[OTHER] + row * tile.pitches[OTHER]
        results = tile.data[RESULT] + row * tile.pitches[RESULT]
        next_y = tile.upcoming[Y] + row * plan.fetch_pitches[Y]
        next_g = tile.upcoming[OTHER] + row * plan.fetch_pitches[OTHER]
        divisor = totals[row] if cache else 1.0
        dot, factor = splat_like(dots[row] / divisor, like), splat_like(1.0 / divisor, like)
        for start in range(first_column(results, format, streaming), columns, LANES):
            column = min(max(start, 0), last)
            at = column * size
            fetch(next_g + at, format)
            y = load(ys + column * itemsize(lanes), lanes, like)
            value = y * (load(gs + at, format, like) - dot)
            if cache:
                value = value * factor
            else:
                fetch(next_y + at, format)
            store(results + at, value, format, streaming)
    return 0


def specialised(step: int, format: int) -> Callable[[int, int], int]:
    """One of the loops for one dtype. It takes the addresses of a tile and of the cache."""
    double, exponentials, rescale = format == FLOAT64, step == EXPONENTIALS, step == RESCALE

    def softmax_loop(address: int, cache: int) -> int:
        like: Any = 0.0 if double else np.float32(0)
        if exponentials:
            return _exponentials(as_tile(address), cache, format, like)
        if rescale:
            return _rescale(as_tile(address), cache, format, like)
        return _project(as_tile(address), cache, format, like)

    return softmax_loop
