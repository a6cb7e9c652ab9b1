"""The inner loops of swiglu. X is the gate, Y is up, and OTHER is out_grad."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .compiling import inline
from .exponentials import boosted_exp
from .flags import clear_flags, left_range
from .formats import FLOAT64, fetch, itemsize, load, store, store_inexact
from .pointers import call, fence
from .powers import split
from .records import OPPOSITE, OTHER, RESULT, Tile, X, Y, as_plan, as_tile
from .rows import ahead_of_result, vectors
from .vectors import (
    LANES,
    any_lane,
    at_least,
    at_most,
    fma,
    magnitude,
    negated,
    splat_like,
    unseen,
    where,
)
from .wide import exp, narrowed, read, times

KIND = 64  # Numbered apart from the kinds of term and of map.

# Above this gate the sigmoid and silu's slope round to 1. Below its negative a tile is redone.
_SATURATED = 64.0


@inline
def _fast(tile: Tile, format: int, backward: int, like: float) -> bool:
    """Returns whether some gate is too low for the result to be trusted."""
    plan = as_plan(tile.plan)
    size, streaming = itemsize(format), plan.streaming != 0 and not plan.outbox
    data, pitches, columns = tile.data, tile.pitches, tile.columns
    upcoming, fetch_pitches = tile.upcoming, plan.fetch_pitches
    lowest = splat_like(0.0, like)
    for row in range(tile.rows):
        gates, ups = data[X] + row * pitches[X], data[Y] + row * pitches[Y]
        gs = data[OTHER] + row * pitches[OTHER]
        next_gate = upcoming[X] + row * fetch_pitches[X]
        next_up = upcoming[Y] + row * fetch_pitches[Y]
        next_g = upcoming[OTHER] + row * fetch_pitches[OTHER]
        results = data[RESULT] + row * pitches[RESULT] if data[RESULT] else 0
        up_grads = data[OPPOSITE] + row * pitches[OPPOSITE] if data[OPPOSITE] else 0
        next_result = ahead_of_result(tile, RESULT, row)
        next_up_grad = ahead_of_result(tile, OPPOSITE, row)
        for _, column in vectors(0, columns, columns):
            at = column * size
            fetch(next_result + at, format)
            fetch(next_gate + at, format)
            fetch(next_up + at, format)
            gate = unseen(load(gates + at, format, like), 0, columns, 0.0)
            up = unseen(load(ups + at, format, like), 0, columns, 0.0)
            lowest = at_most(lowest, gate)
            exponent = at_least(negated(gate), -_SATURATED) if backward else negated(gate)
            odds = boosted_exp(exponent, 0, format)
            if not backward:
                store_inexact(results + at, gate / (1.0 + odds) * up, format, streaming)
                continue
            fetch(next_g + at, format)
            fetch(next_up_grad + at, format)
            g = unseen(load(gs + at, format, like), 0, columns, 0.0)
            sigmoid = 1.0 / (1.0 + odds)
            shared = g * sigmoid
            if results:
                slope = fma(odds * sigmoid, negated(exponent), 1.0)
                store_inexact(results + at, shared * up * slope, format, streaming)
            if up_grads:
                store_inexact(up_grads + at, shared * gate, format, streaming)
    return bool(any_lane(lowest < -_SATURATED))


def specialised(format: int, backward: int) -> Callable[[int], int]:
    """The loop for one dtype and direction."""
    double = format == FLOAT64

    def swiglu_loop(address: int) -> int:
        tile = as_tile(address)
        clear_flags(tile.plan)
        like: Any = 0.0 if double else np.float32(0)
        if _fast(tile, format, backward, like) or left_range(tile.plan):
            fence()
            call(as_plan(tile.plan).any_loop, address)
        return 0

    return swiglu_loop


def careful(address: int) -> int:
    """The same results for any dtype, with no intermediate that can leave the range."""
    tile = as_tile(address)
    format, data, pitches = as_plan(tile.plan).format, tile.data, tile.pitches
    size, last = itemsize(format), max(tile.columns - LANES, 0)
    for row in range(tile.rows):
        for start in range(0, tile.columns, LANES):
            at = min(start, last) * size
            gate = load(data[X] + row * pitches[X] + at, format, 0.0)
            up = read(data[Y] + row * pitches[Y] + at, format)
            small = exp(negated(magnitude(gate)))
            odds = narrowed(small)
            larger, rising = 1.0 / (1.0 + odds), gate >= 0.0
            sigmoid = where(rising, 1.0, small[0]) * larger, where(rising, 0.0, small[1])
            silu = times(split(gate), sigmoid)
            result = times(silu, up)
            if data[OTHER]:
                g = read(data[OTHER] + row * pitches[OTHER] + at, format)
                slope = split(fma(where(rising, odds, 1.0) * larger, gate, 1.0))
                result = times(times(g, up), times(sigmoid, slope))
                if data[OPPOSITE]:
                    target = data[OPPOSITE] + row * pitches[OPPOSITE] + at
                    store(target, narrowed(times(g, silu)), format, False)
            if data[RESULT]:
                store(data[RESULT] + row * pitches[RESULT] + at, narrowed(result), format, False)
    return 0
