"""The inner loops of rms_norm and layer_norm, over a tile of whole rows.

A first pass over the tile takes each row's moments, and a second writes the result. The weight and
bias have been converted to the lanes' format. Nothing here guards against overflow: see flags.py.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .compiling import inline
from .formats import FLOAT64, fetch, itemsize, lane_format, load, store, store_inexact
from .pointers import reals, words
from .records import (
    BIAS,
    BIAS_SUM,
    OTHER,
    RESULT,
    RUN,
    TILE_OFFSET,
    WEIGHT,
    WEIGHT_SUM,
    X,
    as_panel,
    as_row_plan,
    as_tile,
)
from .rows import ahead_of_result, vectors
from .vectors import fma, lane_max, lane_sum, negated, splat_like, two_sum, unseen

# The panel's arrays. With y = (x - SHIFT) · INVERSE + OFFSET, the output is y · weight + bias, and
# x's gradient is (g · weight - LEVEL + y · SLOPE) · INVERSE.
SHIFT, INVERSE, OFFSET, LEVEL, SLOPE = range(5)


@inline
def _moments(address: int, format: int, centred: int, backward: int, like: float) -> None:
    """Moments are taken about 0, and again about the mean wherever that would cancel digits."""
    tile = as_tile(address)
    plan, operands = as_row_plan(tile.plan), words(as_panel(address - TILE_OFFSET).operands)
    size, lanes, span, weights = itemsize(format), lane_format(format), plan.span, operands[WEIGHT]
    columns, zero, share = tile.columns, splat_like(0.0, like), plan.inverse_columns
    shifts, inverses = reals(tile.arrays + SHIFT * span), reals(tile.arrays + INVERSE * span)
    offsets, averages = reals(tile.arrays + OFFSET * span), reals(tile.arrays + LEVEL * span)
    products = reals(tile.arrays + SLOPE * span)
    for row in range(tile.rows):
        xs, gs = tile.data[X] + row * tile.pitches[X], tile.data[OTHER] + row * tile.pitches[OTHER]
        shift, attempts = like, 0
        while True:
            firsts = squares = levels = slopes = first = square = level = slope = zero
            begin = 0
            while True:
                for start, column in vectors(begin, begin + RUN, columns):
                    x = unseen(load(xs + column * size, format, like), start, columns, shift)
                    if centred:
                        x = x - shift
                        first = first + x
                    square = fma(x, x, square)
                    if backward:
                        g = unseen(load(gs + column * size, format, like), start, columns, 0.0)
                        g = g * load(weights + column * itemsize(lanes), lanes, like)
                        level, slope = level + g, fma(g, x, slope)
                begin += RUN
                if begin >= columns:
                    break
                firsts, first = two_sum(firsts, first)
                squares, square = two_sum(squares, square)
                levels, level = two_sum(levels, level)
                slopes, slope = two_sum(slopes, slope)
            mean = lane_sum(firsts + first) * share if centred else 0.0
            variance = lane_sum(squares + square) * share - mean * mean
            attempts += 1
            # The second attempt's shift is the rounded mean, and the third's is nearest to it.
            if not centred or attempts == 3 or not 4.0 * mean * mean > variance:
                break
            shift = lane_max(splat_like(shift, like) + mean)
        inverses[row] = 0.0 if variance < 0.0 else variance
        if centred:
            shifts[row], offsets[row] = shift, mean
        if backward:
            average = averages[row] = lane_sum(levels + level) * share if centred else 0.0
            products[row] = average * mean - lane_sum(slopes + slope) * share

    # In a loop of their own, the roots and divisions of short rows overlap.
    for row in range(tile.rows):
        inverse = inverses[row] = 1.0 / math.sqrt(inverses[row] + plan.epsilon)
        if centred:
            offsets[row] *= -inverse
        if backward:
            products[row] *= inverse


@inline
def _write(address: int, format: int, centred: int, backward: int, like: float) -> None:
    tile, home = as_tile(address), address - TILE_OFFSET
    plan, operands = as_row_plan(tile.plan), words(as_panel(home).operands)
    size, lanes, span = itemsize(format), lane_format(format), plan.span
    columns, streaming = tile.columns, plan.streaming != 0
    weights, biases = operands[WEIGHT], operands[BIAS]
    weight_sums = home + plan.cache + WEIGHT_SUM * plan.cache_pitch
    bias_sums = home + plan.cache + BIAS_SUM * plan.cache_pitch
    for row in range(tile.rows):
        xs, gs = tile.data[X] + row * tile.pitches[X], tile.data[OTHER] + row * tile.pitches[OTHER]
        results = tile.data[RESULT] + row * tile.pitches[RESULT]
        next_x = tile.upcoming[X] + row * plan.fetch_pitches[X]
        next_g = tile.upcoming[OTHER] + row * plan.fetch_pitches[OTHER]
        arrays = tile.arrays + 8 * row
        inverse = splat_like(reals(arrays + INVERSE * span)[0], like)
        shift = offset = level = slope = splat_like(0.0, like)
        if centred:
            shift = splat_like(reals(arrays + SHIFT * span)[0], like)
            offset = splat_like(reals(arrays + OFFSET * span)[0], like)
        if backward:
            level = splat_like(reals(arrays + LEVEL * span)[0], like)
            slope = splat_like(reals(arrays + SLOPE * span)[0], like)
        next_result = ahead_of_result(tile, RESULT, row)
        for start, column in vectors(0, columns, columns):
            at, beside = column * size, column * itemsize(lanes)
            fetch(next_x + at, format)
            x = unseen(load(xs + at, format, like), 0, columns, 0.0)
            y = fma(x - shift, inverse, offset) if centred else x * inverse
            weight = load(weights + beside, lanes, like)
            if backward:
                fetch(next_g + at, format)
                g = unseen(load(gs + at, format, like), 0, columns, 0.0)
                value = fma(y, slope, fma(g, weight, negated(level)) if centred else g * weight)
                value, own = value * inverse, start * itemsize(lanes)
                sums = fma(g, y, load(weight_sums + own, lanes, like))
                store(weight_sums + own, sums, lanes, False)
                if centred:
                    store(bias_sums + own, g + load(bias_sums + own, lanes, like), lanes, False)
            elif centred:
                value = fma(y, weight, load(biases + beside, lanes, like))
            else:
                value = y * weight
            fetch(next_result + at, format)
            store_inexact(results + at, value, format, streaming)


def specialised(format: int, centred: int, backward: int) -> Callable[[int], int]:
    """The loop for one dtype and direction: layer_norm's if `centred`, or else rms_norm's."""
    double = format == FLOAT64

    def moment_loop(address: int) -> int:
        like: Any = 0.0 if double else np.float32(0)
        _moments(address, format, centred, backward, like)
        _write(address, format, centred, backward, like)
        return 0

    return moment_loop
