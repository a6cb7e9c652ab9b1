"""What rms_norm and layer_norm do with a call, a task and a tile, for any dtype.

The gradients of weight and bias are sums down the columns. A thread adds a few dozen rows in its
cache, folds them into its task's float64 sums, and the tasks' sums are added in order at the end.
A task that overflowed or underflowed starts again with the careful loop.
"""

import math

from .compiling import inline
from .flags import clear_flags, left_range
from .formats import FLOAT64, itemsize, lane_format, load, store
from .launching import OUT_OF_MEMORY
from .pointers import call, fence, free, malloc, memset, words
from .powers import split
from .records import (
    BIAS,
    BIAS_GRAD,
    BIAS_SUM,
    COLUMN_SUMS,
    HEADER,
    OTHER,
    RESULT,
    SHRUNK_SUMS,
    TILE_OFFSET,
    WEIGHT,
    WEIGHT_GRAD,
    RowPlan,
    X,
    as_panel,
    as_row_plan,
    as_tile,
)
from .vectors import LANES, Vector, any_lane, get, magnitude, put, splat, two_sum, where
from .wide import added, empty_sum, inverse_root, minus, narrowed, plus, read, times, total_over

_FOLDED_ROWS = 64
_SHRINK_BY = 200  # A power of two that keeps any sum down a column within float64's range.
_SHRINK = 2.0**-_SHRINK_BY
_PARTIALS = WEIGHT_GRAD  # While the tasks run, this operand is the address of their sums.

# The careful loop's passes over a row. The second corrects the mean's rounding.
_MEAN, _RESIDUE, _VARIANCE, _LEVEL, _SLOPE, _WRITE = range(6)


def run(address: int, table: int, threads: int) -> int:
    """Convert the weight and bias to the lanes' format, run the tasks, and merge their sums."""
    plan, operands = as_row_plan(address), words(table)
    columns, lanes = plan.columns, lane_format(plan.format)
    pitch = 8 * LANES * (columns // LANES + 1)
    scratch = malloc(64 + 3 * pitch + plan.tasks * plan.partial_bytes)
    if not scratch:
        return OUT_OF_MEMORY
    packed, weight_grad = (scratch + 63) & -64, operands[WEIGHT_GRAD]
    partials = operands[_PARTIALS] = packed + 3 * pitch
    for which in range(2 if plan.centred and not plan.partial_bytes else 1):
        format, step, copy = _parameter(plan, which)
        source, size = operands[WEIGHT + which], itemsize(format)
        target = packed + (1 + which) * pitch
        if not source:
            memset(target, 0, pitch)
        elif format == lanes and step == size and columns >= LANES:
            continue
        else:
            if step != size or columns < LANES:
                put(packed, 0.0)
                call(copy, packed, 0, size, source, 0, step, 1, columns)
                source = packed
            for start in range(0, columns, LANES):
                column = max(min(start, columns - LANES), 0)
                value = load(source + column * size, format, 0.0)
                store(target + column * itemsize(lanes), value, lanes, False)
        operands[WEIGHT + which] = target

    status: int = call(plan.plain_run, address, table, threads)
    for which in range(0 if status else 2):
        target = operands[BIAS_GRAD] if which else weight_grad
        format, _, copy = _parameter(plan, which)
        size, sums = itemsize(format), partials + HEADER + which * plan.cache_pitch
        for start in range(0, columns if target else 0, LANES):
            at = target + min(start, columns - LANES) * size if columns >= LANES else packed
            store(at, _merged(plan, partials, sums + 8 * start), format, False)
        if target and columns < LANES:
            call(copy, target, 0, size, packed, 0, size, 1, columns)
    free(scratch)
    return status


@inline
def _parameter(plan: RowPlan, which: int) -> tuple[int, int, int]:
    """The format, stride and copying kernel of the weight (0) or the bias (1)."""
    if which:
        return plan.bias_format, plan.bias_step, plan.bias_copy
    return plan.weight_format, plan.weight_step, plan.weight_copy


@inline
def _merged(plan: RowPlan, partials: int, first: int) -> Vector:
    """The total of every task's vector, of which the first task's is at `first`."""
    total = shrunk = splat(0.0)
    for offset in range(0, plan.tasks * plan.partial_bytes, plan.partial_bytes):
        total = total + get(first + offset)
    if not any_lane(total - total != 0.0):
        return total
    for offset in range(0, plan.tasks * plan.partial_bytes, plan.partial_bytes):
        if words(partials + offset)[0]:
            shrunk = shrunk + get(first + offset + SHRUNK_SUMS * plan.cache_pitch)
        else:
            shrunk = shrunk + get(first + offset) * _SHRINK
    return where(magnitude(total) < math.inf, total, shrunk / _SHRINK)


def task(first_home: int, index: int, seat: int) -> int:
    address = as_panel(first_home).plan
    plan = as_row_plan(address)
    home = first_home - seat * plan.seat_bytes
    panel = as_panel(home)
    panel.partials = words(as_panel(first_home).operands)[_PARTIALS] + index * plan.partial_bytes
    for careful in range(2):
        panel.careful, panel.unfolded = careful, 0
        if plan.partial_bytes:
            used = (COLUMN_SUMS if careful else 1 + plan.centred) * plan.cache_pitch
            words(panel.partials)[0] = careful
            memset(panel.partials + HEADER, 0, used)
            memset(home + plan.cache, 0, used)
        clear_flags(address)
        call(plan.plain_task, first_home, index, seat)
        if panel.unfolded:
            call(plan.fold, home)
        if not left_range(address):
            break
        fence()
    return 0


def fold(home: int) -> int:
    """Move the sums in a thread's cache into its task's, and leave the rounding errors behind."""
    panel = as_panel(home)
    plan = as_row_plan(panel.plan)
    lanes = lane_format(plan.format)
    for which in range(1 + plan.centred):
        recent = home + plan.cache + which * plan.cache_pitch
        totals = panel.partials + HEADER + which * plan.cache_pitch
        for start in range(0, plan.columns, LANES):
            at = recent + start * itemsize(lanes)
            total, error = get(totals + 8 * start), splat(0.0)
            if lanes == FLOAT64:
                total, error = two_sum(total, get(at))
            else:
                total = total + load(at, lanes, 0.0)
            put(totals + 8 * start, total)
            store(at, error, lanes, False)
    panel.unfolded = 0
    return 0


def tile_loop(address: int) -> int:
    tile, panel = as_tile(address), as_panel(address - TILE_OFFSET)
    plan = as_row_plan(tile.plan)
    if panel.careful:
        for row in range(tile.rows):
            call(plan.any_loop, address, row)
        return 0
    call(plan.fast_loop, address)
    if plan.partial_bytes:
        panel.unfolded += tile.rows
        if panel.unfolded >= _FOLDED_ROWS:
            call(plan.fold, address - TILE_OFFSET)
    return 0


@inline
def _add_down(home: int, which: int, start: int, term: Vector) -> None:
    """The careful loop adds straight to its task's sums, and keeps their errors in the cache."""
    plan = as_row_plan(as_panel(home).plan)
    at = which * plan.cache_pitch + 8 * start
    totals, errors = as_panel(home).partials + HEADER + at, home + plan.cache + at
    total, error = two_sum(get(totals), term + get(errors))
    put(totals, total)
    put(errors, error)


def careful_row(address: int, row: int) -> int:
    """One row of any of the four loops, with no intermediate that can leave the range."""
    tile, home = as_tile(address), address - TILE_OFFSET
    plan, operands = as_row_plan(tile.plan), words(as_panel(home).operands)
    format, columns, backward = plan.format, tile.columns, tile.data[OTHER] != 0
    size, lanes, last = itemsize(format), lane_format(format), max(columns - LANES, 0)
    xs, gs = tile.data[X] + row * tile.pitches[X], tile.data[OTHER] + row * tile.pitches[OTHER]
    mean = residue = level = slope = split(splat(0.0))
    inverse = split(splat(1.0))
    for step in range(_WRITE + 1):
        for_centred = step < _VARIANCE or step == _LEVEL
        for_backward = _VARIANCE < step < _WRITE
        if (for_centred and not plan.centred) or (for_backward and not backward):
            continue
        running = empty_sum()
        for start in range(0, columns, LANES):
            column = min(start, last)
            y = read(xs + column * size, format)
            for shift in range(min(step, 2) if plan.centred else 0):
                y = minus(y, residue if shift else mean)
            term = y = times(y, inverse)
            if step == _VARIANCE:
                term = times(y, y)
            elif step > _VARIANCE:
                g = read(gs + column * size, format) if backward else y
                term = times(g, read(operands[WEIGHT] + column * itemsize(lanes), lanes))
                if step == _SLOPE:
                    term = times(term, y)
            if step < _WRITE:
                running = added(running, term, start, columns)
                continue
            if backward:
                term = times(minus(minus(term, level), times(y, slope)), inverse)
                for which in range(COLUMN_SUMS):
                    mantissa, exponent = g if which % SHRUNK_SUMS == BIAS_SUM else times(g, y)
                    drop = _SHRINK_BY if which >= SHRUNK_SUMS else 0
                    _add_down(home, which, start, narrowed((mantissa, exponent - drop)))
            elif plan.centred:
                term = plus(term, read(operands[BIAS] + column * itemsize(lanes), lanes))
            target = tile.data[RESULT] + row * tile.pitches[RESULT] + column * size
            store(target, narrowed(term), format, False)
        average = total_over(running, float(columns))
        if step == _MEAN:
            mean = average
        elif step == _RESIDUE:
            residue = average
        elif step == _VARIANCE:
            inverse = inverse_root(plus(average, split(splat(plan.epsilon))))
        elif step == _LEVEL:
            level = average
        else:
            slope = average
    return 0
