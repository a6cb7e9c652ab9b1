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
from .formats import (
    FLOAT64,
    fetch,
    itemsize,
    lane_format,
    load,
    load_one,
    store,
    store_inexact,
    store_one,
)
from .pointers import memset, reals
from .records import OTHER, RESULT, RUN, TILE_OFFSET, Tile, X, Y, as_row_plan, as_tile
from .rows import ahead_of_result, vectors
from .vectors import (
    LANES,
    Vector,
    at_least,
    fma,
    lane_max,
    lane_sum,
    magnitude,
    splat_like,
    two_sum,
    unseen,
)

# The panel's arrays. SKIPPED is 1 for a row whose target is ignored. CLASS is its target,
# and at that element CLASS_OFFSET takes the place of OFFSET.
TOP, TOTAL, FACTOR, OFFSET, SPREAD, SKIPPED, CLASS, CLASS_OFFSET = range(8)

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
    """Where the tile at an address keeps its exponentials, or 0 if the plan keeps none."""
    plan = as_row_plan(as_tile(address).plan)
    if plan.in_place:
        return int(as_tile(address).data[RESULT])
    return int(address - TILE_OFFSET + plan.cache if plan.cache_pitch else 0)


@inline
def needs_more_range(largest_grad: Vector, cache: int) -> bool:
    """Whether out_grad is so large that the underflow of a probability would matter."""
    return bool(lane_max(largest_grad) > (LARGEST_GRAD if cache else _LARGEST_GRAD_WITH_OUT))


@inline
def _exponentials(tile: Tile, cache: int, format: int, like: float) -> int:
    """Each row's maximum, its sum of boosted exponentials, and for smoothing its sum of gaps."""
    plan = as_row_plan(tile.plan)
    size, lanes, span = itemsize(format), lane_format(format), plan.span
    columns, last = tile.columns, max(tile.columns - LANES, 0)
    tops, skipped = reals(tile.arrays + TOP * span), reals(tile.arrays + SKIPPED * span)
    totals, spreads = reals(tile.arrays + TOTAL * span), reals(tile.arrays + SPREAD * span)
    zero, first_row, pitch = splat_like(0.0, like), tile.data[X], tile.pitches[X]
    for row in range(tile.rows):
        xs = first_row + row * pitch
        top = other = unseen(load(xs + last * size, format, like), 0, columns, -math.inf)
        # Two running maxima hide the latency of one. A NaN shows later, in the exponentials.
        column = columns if skipped[row] else 0
        while column + LANES < last:
            top = at_least(top, load(xs + column * size, format, like))
            other = at_least(other, load(xs + (column + LANES) * size, format, like))
            column += 2 * LANES
        if column < last:
            top = at_least(top, load(xs + column * size, format, like))
        tops[row] = lane_max(at_least(top, other))

    for row in range(tile.rows):
        xs, kept = first_row + row * pitch, cache + row * plan.cache_pitch
        upcoming = tile.upcoming[X] + row * plan.fetch_pitches[X]
        next_result = ahead_of_result(tile, RESULT, row)
        top, total, run, begin = splat_like(tops[row], like), zero, zero, 0
        while not skipped[row]:
            for start, column in vectors(begin, begin + RUN, columns):
                fetch(upcoming + column * size, format)
                power = boosted_exp(load(xs + column * size, format, like) - top, BOOST, format)
                if cache:
                    fetch(next_result + column * size, format)
                    store(kept + column * itemsize(lanes), power, lanes, False)
                run = run + unseen(power, start, columns, 0.0)
            begin += RUN
            if begin >= columns:
                break
            total, run = two_sum(total, run)
        totals[row] = lane_sum(total + run)

    for row in range(tile.rows if plan.smoothing and not cache else 0):
        xs, top, total, run = first_row + row * pitch, splat_like(tops[row], like), zero, zero
        for begin in range(0, 0 if skipped[row] else columns, RUN):
            total, run = two_sum(total, run)
            for start, column in vectors(begin, begin + RUN, columns):
                gap = fma(load(xs + column * size, format, like), -SHRINK, top * SHRINK)
                run = run + unseen(gap, start, columns, 0.0)
        spreads[row] = lane_sum(total + run)
    return 0


@inline
def _rescale(tile: Tile, cache: int, format: int, like: float) -> int:
    """Write each row's exponentials times its FACTOR plus its OFFSET, or 0 for a skipped row."""
    plan = as_row_plan(tile.plan)
    size, lanes, span = itemsize(format), lane_format(format), plan.span
    columns, last, streaming = tile.columns, max(tile.columns - LANES, 0), plan.streaming != 0
    factors, offsets = reals(tile.arrays + FACTOR * span), reals(tile.arrays + OFFSET * span)
    skipped, first_row = reals(tile.arrays + SKIPPED * span), tile.data[RESULT]
    for row in range(tile.rows):
        results, kept = first_row + row * tile.pitches[RESULT], cache + row * plan.cache_pitch
        if skipped[row]:
            memset(results, 0, columns * size)
            continue
        factor, offset = splat_like(factors[row], like), splat_like(offsets[row], like)
        # The cache may be the result itself, so what is written twice is read first.
        target = int(reals(tile.arrays + CLASS * span)[row])
        power = load_one(kept + target * itemsize(lanes), lanes)
        tail = fma(load(kept + last * itemsize(lanes), lanes, like), factor, offset)
        column = 0
        while column < last:
            value = fma(load(kept + column * itemsize(lanes), lanes, like), factor, offset)
            store_inexact(results + column * size, value, format, streaming)
            column += LANES
        store_inexact(results + last * size, tail, format, streaming)
        if plan.samples:
            slope = power * factors[row] + reals(tile.arrays + CLASS_OFFSET * span)[row]
            store_one(results + target * size, slope, format)
    return 0


@inline
def _project(tile: Tile, cache: int, format: int, like: float) -> int:
    """Write y · (g - Σ y·g), where y is the cache over TOTAL, or with no cache the forward result.

    Returns 1, having written nothing, if y needs more range.
    """
    plan = as_row_plan(tile.plan)
    size, span, columns, streaming = itemsize(format), plan.span, tile.columns, plan.streaming != 0
    factors, dots = reals(tile.arrays + FACTOR * span), reals(tile.arrays + OFFSET * span)
    source, pitch = (cache, plan.cache_pitch) if cache else (tile.data[Y], tile.pitches[Y])
    y_format = lane_format(format) if cache else format
    zero = largest = splat_like(0.0, like)
    for row in range(tile.rows):
        ys, gs = source + row * pitch, tile.data[OTHER] + row * tile.pitches[OTHER]
        total, run, begin = zero, zero, 0
        while True:
            for start, column in vectors(begin, begin + RUN, columns):
                y = load(ys + column * itemsize(y_format), y_format, like)
                g = load(gs + column * size, format, like)
                y, g = unseen(y, start, columns, 0.0), unseen(g, start, columns, 0.0)
                largest, run = at_least(largest, magnitude(g)), fma(y, g, run)
            begin += RUN
            if begin >= columns:
                break
            total, run = two_sum(total, run)
        dots[row] = lane_sum(total + run)
    if needs_more_range(largest, cache):
        return 1

    for row in range(tile.rows):
        ys, gs = source + row * pitch, tile.data[OTHER] + row * tile.pitches[OTHER]
        results = tile.data[RESULT] + row * tile.pitches[RESULT]
        next_y = tile.upcoming[Y] + row * plan.fetch_pitches[Y]
        next_g = tile.upcoming[OTHER] + row * plan.fetch_pitches[OTHER]
        next_result = ahead_of_result(tile, RESULT, row)
        inverse = factors[row] if cache else 1.0
        dot, factor = splat_like(dots[row] * inverse, like), splat_like(inverse, like)
        for _, column in vectors(0, columns, columns):
            at = column * size
            fetch(next_g + at, format)
            y = load(ys + column * itemsize(y_format), y_format, like)
            value = y * (load(gs + at, format, like) - dot)
            if cache:
                value = value * factor
            else:
                fetch(next_y + at, format)
                fetch(next_result + at, format)
            store_inexact(results + at, value, format, streaming)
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
        if not cache:  # Inlined apart, so that neither copy tests for the cache in its loops.
            return _project(as_tile(address), 0, format, like)
        return _project(as_tile(address), cache, format, like)

    return softmax_loop
