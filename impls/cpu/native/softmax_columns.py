"""The loops of softmax_rows.py, for a tile whose slices are its columns.

Each takes a few rows at a time, which share one load of their columns' numbers and are still read
in order. A row's last vector overlaps the one before it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .compiling import inline
from .exponentials import boosted_exp
from .formats import FLOAT64, converted, fetch, itemsize, lane_format, load, store, store_inexact
from .records import OTHER, RESULT, Tile, X, Y, as_row_plan, as_tile
from .softmax_rows import (
    BOOST,
    CLASS,
    CLASS_OFFSET,
    EXPONENTIALS,
    FACTOR,
    OFFSET,
    RESCALE,
    SHRINK,
    SKIPPED,
    SPREAD,
    TOP,
    TOTAL,
    needs_more_range,
)
from .vectors import (
    LANES,
    Vector,
    at_least,
    fma,
    get,
    magnitude,
    put,
    splat_like,
    two_sum,
    unseen,
    where,
)

_HEIGHT = 8  # As many rows as the fastest cache has ways, so that any pitch suits it.


@inline
def _clear(at: int, span: int, sums: int, errors: int) -> None:
    put(at + sums * span, 0.0)
    put(at + errors * span, 0.0)


@inline
def _add(sums: int, errors: int, addend: Vector, format: int) -> None:
    """Add to a vector of float64 sums, which for float64 data carry their rounding errors."""
    if format == FLOAT64:
        total, error = two_sum(get(sums), get(errors) + converted(addend, 0.0))
        put(sums, total)
        put(errors, error)
    else:
        put(sums, get(sums) + converted(addend, 0.0))


@inline
def _exponentials(tile: Tile, cache: int, format: int, like: float) -> int:
    plan = as_row_plan(tile.plan)
    size, lanes, span, arrays = itemsize(format), lane_format(format), plan.span, tile.arrays
    rows, columns, last = tile.rows, tile.columns, tile.columns - LANES
    xs, pitch, cache_pitch = tile.data[X], tile.pitches[X], plan.cache_pitch
    spreads = plan.smoothing != 0 and not tile.data[RESULT]
    for first in range(0, rows, _HEIGHT):
        for start in range(0, columns, LANES):
            column = min(start, last)
            tops = arrays + TOP * span + 8 * column
            top = load(tops, FLOAT64, like) if first else splat_like(-math.inf, like)
            for row in range(first, min(first + _HEIGHT, rows)):
                fetch(xs + (row + _HEIGHT) * pitch + column * size, format)
                top = at_least(top, load(xs + row * pitch + column * size, format, like))
            store(tops, top, FLOAT64, False)
    for start in range(0, columns, LANES):
        _clear(arrays + 8 * start, span, TOTAL, FACTOR)
        _clear(arrays + 8 * start, span, SPREAD, OFFSET)

    for first in range(0, rows, _HEIGHT):
        for start in range(0, columns, LANES):
            column = min(start, last)
            at, kept = arrays + 8 * column, cache + column * itemsize(lanes)
            top = load(at + TOP * span, FLOAT64, like)
            total = spread = splat_like(0.0, like)
            for row in range(first, min(first + _HEIGHT, rows)):
                fetch(xs + (row + _HEIGHT) * pitch + column * size, format)
                x = load(xs + row * pitch + column * size, format, like)
                power = boosted_exp(x - top, BOOST, format)
                store(kept + row * cache_pitch, power, lanes, False)
                total = total + power
                if spreads:
                    spread = spread + fma(x, -SHRINK, top * SHRINK)
            _add(at + TOTAL * span, at + FACTOR * span, unseen(total, start, columns, 0.0), format)
            if spreads:
                spread = unseen(spread, start, columns, 0.0)
                _add(at + SPREAD * span, at + OFFSET * span, spread, format)
    return 0


@inline
def _rescale(tile: Tile, cache: int, format: int, like: float) -> int:
    plan = as_row_plan(tile.plan)
    size, lanes, span, arrays = itemsize(format), lane_format(format), plan.span, tile.arrays
    rows, columns, streaming = tile.rows, tile.columns, plan.streaming != 0
    results, pitch, cache_pitch = tile.data[RESULT], tile.pitches[RESULT], plan.cache_pitch
    for first in range(0, rows, _HEIGHT):
        for start in range(0, columns, LANES):
            column = min(start, columns - LANES)
            at, kept = arrays + 8 * column, cache + column * itemsize(lanes)
            factor = load(at + FACTOR * span, FLOAT64, like)
            offset = load(at + OFFSET * span, FLOAT64, like)
            live = load(at + SKIPPED * span, FLOAT64, like) == 0.0
            class_offset, to_class = offset, splat_like(-1.0, like)
            if plan.samples:
                class_offset = load(at + CLASS_OFFSET * span, FLOAT64, like)
                to_class = converted(get(at + CLASS * span) - first, like)
            for row in range(first, min(first + _HEIGHT, rows)):
                addend, to_class = where(to_class == 0.0, class_offset, offset), to_class - 1.0
                value = fma(load(kept + row * cache_pitch, lanes, like), factor, addend)
                value = where(live, value, 0.0)
                store_inexact(results + row * pitch + column * size, value, format, streaming)
    return 0


@inline
def _project(tile: Tile, cache: int, format: int, like: float) -> int:
    plan = as_row_plan(tile.plan)
    size, lanes, span, arrays = itemsize(format), lane_format(format), plan.span, tile.arrays
    rows, columns, last = tile.rows, tile.columns, tile.columns - LANES
    ys, y_pitch = (cache, plan.cache_pitch) if cache else (tile.data[Y], tile.pitches[Y])
    gs, g_pitch, streaming = tile.data[OTHER], tile.pitches[OTHER], plan.streaming != 0
    results, pitch = tile.data[RESULT], tile.pitches[RESULT]
    largest, y_format = splat_like(0.0, like), lanes if cache else format
    for start in range(0, columns, LANES):
        _clear(arrays + 8 * start, span, OFFSET, SPREAD)
        if not cache:
            put(arrays + FACTOR * span + 8 * start, 1.0)
    for first in range(0, rows, _HEIGHT):
        for start in range(0, columns, LANES):
            column, dot = min(start, last), splat_like(0.0, like)
            for row in range(first, min(first + _HEIGHT, rows)):
                y_at = ys + row * y_pitch + column * itemsize(y_format)
                g_at = gs + row * g_pitch + column * size
                fetch(y_at + _HEIGHT * y_pitch, format)
                fetch(g_at + _HEIGHT * g_pitch, format)
                y, g = load(y_at, y_format, like), load(g_at, format, like)
                largest, dot = at_least(largest, magnitude(g)), fma(y, g, dot)
            at = arrays + 8 * column
            _add(at + OFFSET * span, at + SPREAD * span, unseen(dot, start, columns, 0.0), format)
    if needs_more_range(largest, cache):
        return 1

    for at in range(arrays, arrays + 8 * columns, 8 * LANES):
        put(at + OFFSET * span, get(at + OFFSET * span) * get(at + FACTOR * span))
    for first in range(0, rows, _HEIGHT):
        for start in range(0, columns, LANES):
            column = min(start, last)
            dot = load(arrays + OFFSET * span + 8 * column, FLOAT64, like)
            factor = load(arrays + FACTOR * span + 8 * column, FLOAT64, like)
            for row in range(first, min(first + _HEIGHT, rows)):
                y_at = ys + row * y_pitch + column * itemsize(y_format)
                g_at = gs + row * g_pitch + column * size
                fetch(y_at + _HEIGHT * y_pitch, format)
                fetch(g_at + _HEIGHT * g_pitch, format)
                value = load(y_at, y_format, like) * (load(g_at, format, like) - dot) * factor
                store_inexact(results + row * pitch + column * size, value, format, streaming)
    return 0


def specialised(step: int, format: int) -> Callable[[int, int], int]:
    """One of the loops for one dtype. A tile must be at least one vector wide."""
    double, exponentials, rescale = format == FLOAT64, step == EXPONENTIALS, step == RESCALE

    def softmax_column_loop(address: int, cache: int) -> int:
        like: Any = 0.0 if double else np.float32(0)
        if exponentials:
            return _exponentials(as_tile(address), cache, format, like)
        if rescale:
            return _rescale(as_tile(address), cache, format, like)
        return _project(as_tile(address), cache, format, like)

    return softmax_column_loop
