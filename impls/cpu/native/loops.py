"""The inner loops of the norms: one tile, with a slice to a row or a slice to a column.

A row's last vector overlaps the one before it. Lanes seen twice are written twice and summed once.
"""

import math
from collections.abc import Callable

from .compiling import inline
from .formats import fetch, itemsize, load, load_difference, store
from .pointers import reals
from .records import OPPOSITE, OTHER, RESULT, RUN, A, B, C, D, Tile, X, Y, as_plan, as_tile
from .terms import (
    SCALED,
    SIGN,
    SMALLEST,
    has_second_sum,
    is_maximum,
    is_power,
    is_quick,
    logarithm,
    merge,
    reads_other,
    term,
)
from .vectors import (
    LANES,
    Vector,
    get,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    negated,
    put,
    splat,
    where,
)


@inline
def _add_row(kind: int, sums: int, span: int, first: Vector, second: Vector) -> None:
    """Kept out of `_tile`: Numba drops writes through pointers in a function with a closure."""
    total = reals(sums)
    if is_maximum(kind):
        total[0] = max(total[0], lane_max(first))
    elif kind == SMALLEST:
        total[0] = min(total[0], lane_min(first))
    else:
        total[0] += lane_sum(first)
    if has_second_sum(kind):
        reals(sums + span)[0] += lane_sum(second)


@inline
def _tile(tile: Tile, kind: int, format: int, paired: int) -> None:
    plan = as_plan(tile.plan)
    size, span, streaming = itemsize(format), plan.span, plan.streaming != 0 and not plan.outbox
    rows, columns, arrays, sums = tile.rows, tile.columns, tile.arrays, tile.sums
    writes, other = kind >= SIGN, reads_other(kind)
    high = plan.slope_high if writes else plan.order_high
    low = plan.slope_low if writes else plan.order_low
    settings = high, low, plan.degree, plan.unsigned
    data, pitches = tile.data, tile.pitches
    xs, ys, gs, results, opposites = data[X], data[Y], data[OTHER], data[RESULT], data[OPPOSITE]
    x_pitch, y_pitch, g_pitch = pitches[X], pitches[Y], pitches[OTHER]
    result_pitch, opposite_pitch = pitches[RESULT], pitches[OPPOSITE]
    last = max(columns - LANES, 0)
    second_input = Y if paired else OTHER
    next_x, next_x_pitch = tile.upcoming[X], plan.fetch_pitches[X]
    next_y, next_y_pitch = tile.upcoming[second_input], plan.fetch_pitches[second_input]

    powers, quick, logs = is_power(kind), is_quick(kind, format), tile.logarithms

    def read(row: int, at: int) -> Vector:
        if paired:
            return load_difference(xs + row * x_pitch + at, ys + row * y_pitch + at, format)
        return load(xs + row * x_pitch + at, format, 0.0)

    def prepare(row: int, column: int, slot: int, constants: Vector) -> None:
        """Two short loops overlap their iterations. One that takes a whole power cannot."""
        whole, rest = logarithm(kind, format, read(row, column * size), constants, high + low)
        put(logs + 16 * slot, whole)
        if not quick:
            put(logs + 16 * slot + 8 * LANES, rest)

    def look_ahead(row: int, column: int) -> None:
        fetch(next_x + row * next_x_pitch + column * size, format)
        if other | (paired != 0):
            fetch(next_y + row * next_y_pitch + column * size, format)

    def visit(
        row: int, column: int, slot: int, first: Vector, second: Vector, constants: Vector
    ) -> tuple[Vector, Vector]:
        at = column * size
        x = g = rest = read(row, at)
        if powers:
            g, rest = get(logs + 16 * slot), get(logs + 16 * slot + 8 * LANES)
        elif other:
            g = load(gs + row * g_pitch + at, format, 0.0)
        value, total, second = term(kind, format, x, g, rest, first, second, constants, settings)
        if writes & (results != 0):
            store(results + row * result_pitch + at, value, format, streaming)
        if writes & (paired != 0) & (opposites != 0):
            store(opposites + row * opposite_pitch + at, negated(value), format, streaming)
        # Only dist sums its slopes.
        return first if writes & (paired == 0) & (kind != SCALED) else total, second

    identity, zero = splat(math.inf if kind == SMALLEST else 0.0), splat(0.0)
    if plan.by_column:
        # A few rows at a time share each load of the sums, and are each still read in order.
        top, start, gapless = 0, 0, plan.gapless
        height = 8 if columns >= 8 * LANES else RUN // LANES
        while top < rows:
            column, bottom = min(start, last), min(top + height, rows)
            at = arrays + 8 * column
            constants = (
                get(at + A * span),
                get(at + B * span),
                get(at + C * span),
                get(at + D * span),
            )
            first, second = identity, zero
            for row in range(top, bottom if powers else top):
                prepare(row, column, (row - top) * LANES, constants)
            for row in range(top, bottom):
                if gapless:  # Memory serves requests fastest in the order of their addresses.
                    look_ahead(top, column * (bottom - top) + (row - top) * LANES)
                else:
                    look_ahead(row, column)
                first, second = visit(row, column, (row - top) * LANES, first, second, constants)
            if sums:
                if start > column:
                    first = where(lane_numbers() >= start - column, first, identity)
                    second = where(lane_numbers() >= start - column, second, zero)
                at = sums + 8 * column
                put(at, merge(kind, get(at), first))
                if has_second_sum(kind):
                    put(at + span, get(at + span) + second)
            start += LANES
            if start >= columns:
                top, start = bottom, 0
        return

    whole = columns - columns % LANES
    step = plan.slice_step
    for row in range(rows):
        at = arrays + row * step
        constants = (
            splat(reals(at + A * span)[0]),
            splat(reals(at + B * span)[0]),
            splat(reals(at + C * span)[0]),
            splat(reals(at + D * span)[0]),
        )
        row_first, row_second = identity, zero
        for start in range(0, whole, RUN):
            first, second = identity, zero
            stop = min(start + RUN, whole)
            for column in range(start, stop if powers else start, LANES):
                prepare(row, column, column - start, constants)
            for column in range(start, stop, LANES):
                look_ahead(row, column)
                first, second = visit(row, column, column - start, first, second, constants)
            row_first, row_second = merge(kind, row_first, first), row_second + second
        if whole < columns:
            if powers:
                prepare(row, last, 0, constants)
            first, second = visit(row, last, 0, row_first, row_second, constants)
            # A lane is new if it lies within half the remainder of the remainder's middle.
            offset = lane_numbers() - (0.5 * (whole + columns - 1) - last)
            reach = 0.25 * (columns - whole) * (columns - whole)
            row_first = where(offset * offset < reach, first, row_first)
            row_second = where(offset * offset < reach, second, row_second)
        if sums:
            _add_row(kind, sums + row * step, span, row_first, row_second)


def specialised(kind: int, format: int, paired: int) -> Callable[[int], int]:
    """The loop for one kind of term and one dtype, over x or, if `paired`, over x - y."""

    def loop(tile: int) -> int:
        _tile(as_tile(tile), kind, format, paired)
        return 0

    return loop


def any_loop(address: int) -> int:
    """The loop for rare kinds of term, which branches on the kind and the dtype as it runs."""
    tile = as_tile(address)
    plan = as_plan(tile.plan)
    _tile(tile, tile.kind, plan.format, plan.paired)
    return 0
