"""Walks a call's panels and a panel's tiles, for any operator, dtype and layout.

Many panels are shared out among the threads. A few long ones are taken in turn, and each sweep is
shared out in parts. The plan fixes both divisions, so no result depends on the number of threads.
"""

import math
from typing import Any

from .compiling import inline
from .formats import FLOAT64, itemsize, load, store
from .launching import OUT_OF_MEMORY
from .pointers import call, fence, free, malloc, words
from .records import (
    ARRAYS_OFFSET,
    AXIS_WORDS,
    BLOCK,
    BLOCKS,
    COLUMNS,
    CURSOR_WORDS,
    EXTENT,
    LOGARITHMS_OFFSET,
    PACKED,
    RESULT,
    ROWS,
    SIZE,
    STRIDED,
    STRIDES,
    SUMS,
    TILE_OFFSET,
    TILED,
    WRITES,
    as_panel,
    as_plan,
    as_tile,
)
from .terms import SMALLEST, has_second_sum, is_maximum, merge
from .threads import distribute
from .vectors import LANES, get, put, splat, two_sum

_VECTOR = 8 * LANES


@inline
def _locate(cursor: Any, axes: int, count: int, index: int) -> None:
    """Move a cursor to the block that an index names, among `count` axes."""
    for number in range(count):
        axis = words(axes + 8 * AXIS_WORDS * number)
        block = index
        if number < count - 1:
            index, block = divmod(index, axis[BLOCKS])
        start = block * axis[BLOCK]
        cursor[axis[EXTENT]] = axis[SIZE] - start if block == axis[BLOCKS] - 1 else axis[BLOCK]
        for slot in range(STRIDED):
            cursor[slot] += start * axis[STRIDES + slot]


def run(address: int, operands: int, threads: int) -> int:
    """Carry out a plan. Seats lie downwards in memory, as only the first has sums for parts."""
    plan = as_plan(address)
    below = (threads - 1) * plan.seat_bytes
    scratch = malloc(64 + below + plan.sums + 2 * plan.parts * plan.span)
    if not scratch:
        return OUT_OF_MEMORY
    home = (scratch + below + 63) & -64
    panel = as_panel(home)
    panel.plan, panel.operands = address, operands
    panel.threads = threads if plan.parts > 1 else 1
    distribute(plan.pool, 1 if plan.parts > 1 else threads, plan.task, home, plan.tasks)
    free(scratch)
    return 0


def task(first_home: int, index: int, seat: int) -> int:
    """Run the operator's program on each panel of one task."""
    first = as_panel(first_home)
    plan = as_plan(first.plan)
    home = first_home - seat * plan.seat_bytes
    panel = as_panel(home)
    if seat:
        panel.plan, panel.operands, panel.threads = first.plan, first.operands, 1
    panel.arrays, panel.sums = home + ARRAYS_OFFSET, home + plan.sums
    cursor, operands = panel.cursor, words(panel.operands)
    for slot in range(RESULT):
        as_tile(home + TILE_OFFSET).staged_from[slot] = 0
    for number in range(index * plan.panels // plan.tasks, (index + 1) * plan.panels // plan.tasks):
        for slot in range(STRIDED):
            cursor[slot] = operands[slot]
        cursor[ROWS] = cursor[COLUMNS] = 1
        _locate(cursor, plan.axes, plan.kept_axes, number)
        panel.width = cursor[COLUMNS] if plan.by_column else cursor[ROWS]
        call(plan.program, home)
    if plan.streaming:
        fence()
    return 0


def sweep(home: int, kind: int, action: int) -> int:
    """Visit every element of a panel. With SUMS, its two sums are left at `panel.sums`."""
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    panel.kind, panel.action = kind, action
    distribute(plan.pool, panel.threads, plan.part, home, plan.parts)
    if plan.parts > 1 and action & SUMS:
        extreme = is_maximum(kind) or kind == SMALLEST
        for which in range(2 if has_second_sum(kind) else 1):
            sums = panel.sums + which * plan.span
            for at in range(sums, sums + 8 * panel.width, 8 * LANES):
                total, error = get(at), splat(0.0)
                for part in range(1, plan.parts):
                    addend = get(at + 2 * part * plan.span)
                    if extreme and not which:
                        total = merge(kind, total, addend)
                    else:
                        total, error = two_sum(total, addend + error)
                put(at, total + error)
    return 0


def part(panel_home: int, index: int, seat: int) -> int:
    """Sweep a run of tiles. Operands whose rows are not contiguous pass through buffers."""
    panel = as_panel(panel_home)
    plan = as_plan(panel.plan)
    home = panel_home - seat * plan.seat_bytes
    tile = as_tile(home + TILE_OFFSET)
    kind, span, size = panel.kind, plan.span, itemsize(plan.format)
    loop = plan.map_loop if kind == plan.map_kind else plan.any_loop
    loop = plan.reduce_loop if kind == plan.reduce_kind else loop
    begin, end = 0, plan.tiles
    if plan.parts > 1:
        begin, end = index * end // plan.parts, (index + 1) * end // plan.parts
        for slot in range(RESULT):
            tile.staged_from[slot] = 0

    sums = panel.sums + 2 * index * span if panel.action & SUMS else 0
    totals = home + plan.totals
    tile.plan, tile.kind, tile.arrays, tile.sums = panel.plan, kind, panel.arrays, sums
    tile.logarithms = home + LOGARITHMS_OFFSET
    count = (2 if has_second_sum(kind) else 1) if sums else 0
    # Every so often, sums move into totals and leave their rounding errors behind.
    folds = count if end - begin > plan.period and not (is_maximum(kind) or kind == SMALLEST) else 0
    for which in range(count):
        identity = math.inf if kind == SMALLEST and not which else 0.0
        for at in range(which * span, which * span + 8 * panel.width, 8 * LANES):
            put(sums + at, identity)
            if folds:
                put(totals + at, 0.0)

    cursor, operands = tile.cursor, words(panel.operands)
    axes = plan.axes + 8 * AXIS_WORDS * plan.kept_axes
    slots = TILED if panel.action & WRITES else RESULT
    leads = plan.write_leads if panel.action & WRITES else plan.read_leads
    pitch, unfolded = plan.buffer_pitch, 0
    tile.data[RESULT] = tile.data[RESULT + 1] = 0
    for number in range(begin, end):
        for slot in range(CURSOR_WORDS):
            cursor[slot] = panel.cursor[slot]
        _locate(cursor, axes, plan.reduced_axes, number)
        rows, columns = tile.rows, tile.columns = cursor[ROWS], cursor[COLUMNS]
        for slot in range(RESULT):
            tile.upcoming[slot] = cursor[slot] + leads[slot]
        for slot in range(slots):
            source, buffer = cursor[slot] if operands[slot] else 0, home + plan.buffers[slot]
            tile.data[slot], tile.pitches[slot] = source, plan.pitches[slot]
            if source and buffer != home:
                tile.data[slot], tile.pitches[slot] = buffer, pitch
                shape = rows << 32 | columns
                if slot >= RESULT or (
                    tile.staged_from[slot] == source and tile.staged_shape[slot] == shape
                ):
                    continue
                tile.staged_from[slot], tile.staged_shape[slot] = source, shape
                down, step = plan.pitches[slot], plan.steps[slot]
                call(plan.copy, buffer, pitch, size, source, down, step, rows, columns)
        call(loop, home + TILE_OFFSET)
        for slot in range(RESULT, slots):
            if operands[slot] and plan.buffers[slot]:
                down, step = plan.pitches[slot], plan.steps[slot]
                buffer, length = home + plan.buffers[slot], rows * columns * size
                target = home + plan.outbox if plan.outbox and length >= _VECTOR else cursor[slot]
                call(plan.copy, target, down, step, buffer, pitch, size, rows, columns)
                for start in range(0, length if target != cursor[slot] else 0, _VECTOR):
                    at = min(start, length - _VECTOR)
                    store(cursor[slot] + at, get(target + at), FLOAT64, True)
        unfolded += 1
        if unfolded == plan.period or number == end - 1:
            unfolded = 0
            for which in range(folds):
                for at in range(which * span, which * span + 8 * panel.width, 8 * LANES):
                    total, error = two_sum(get(totals + at), get(sums + at))
                    put(totals + at, total)
                    put(sums + at, total if number == end - 1 else error)
    if plan.streaming and plan.parts > 1:
        fence()
    return 0


def transfer(home: int, slot: int, array: int, action: int) -> int:
    """Read an operand with one element a slice into a float64 array, or with WRITES write it."""
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    format, width, stride = plan.format, panel.width, plan.slice_strides[slot]
    size = itemsize(format)
    direct = stride == size and width >= LANES
    packed = panel.cursor[slot] if direct else panel.arrays + PACKED * plan.span
    last = max(width - LANES, 0)
    if action & WRITES:
        for start in range(0, width, LANES):
            at = min(start, last)
            store(packed + at * size, get(array + 8 * at), format, direct and plan.streaming != 0)
        if not direct:
            call(plan.copy, panel.cursor[slot], 0, stride, packed, 0, size, 1, width)
    else:
        if not direct:
            call(plan.copy, packed, 0, size, panel.cursor[slot], 0, stride, 1, width)
        for start in range(0, width, LANES):
            at = min(start, last)
            put(array + 8 * at, load(packed + at * size, format, 0.0))
    return 0


def map_panel(home: int) -> int:
    """The program of every elementwise operator."""
    plan = as_plan(as_panel(home).plan)
    call(plan.sweep, home, plan.map_kind, WRITES)
    return 0
