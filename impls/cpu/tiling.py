"""Divides a call into panels, tiles and tasks, from its shapes and strides alone."""

import ctypes
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .buffers import Array
from .calls import Layout, Shape
from .native import staging, sweeps
from .native.compiling import address
from .native.formats import CODES, FLOAT64
from .native.launching import launcher
from .native.pointers import Word
from .native.records import (
    ARRAYS,
    ARRAYS_OFFSET,
    COLUMNS,
    OPPOSITE,
    RESULT,
    ROWS,
    STRIDED,
    TILED,
    UNUSED,
    Plan,
    RowPlan,
    X,
)
from .native.threads import POOL
from .native.vectors import LANES

_TILE = 8192  # Elements that stay in the fastest caches from one sweep to the next.
_WIDEST = 2048  # Slices side by side in a panel.
_GRAIN = 16384  # Cheap elements that are worth a task.
_MOST_TASKS = 256
_LEAD = 2048  # Bytes by which a prefetch runs ahead.
# A *lone sweep* reads one tensor's contiguous rows and writes only their sums, as p_norm does. It
# goes so fast that it must prefetch further ahead, and that a panel's own cost shows. Since nothing
# need stay in the cache, its panels grow to this many elements, while there are enough to share.
_LONE_LEAD, _LONE_PANEL, _LEAST_PANELS = 8192, 65536, 8
STREAMED_BYTES = 1 << 24  # Results this large would only push the inputs out of the cache.


@dataclass
class Axis:
    size: int
    reduced: bool
    strides: Shape
    block: int = 1
    extent: int = UNUSED

    @property
    def blocks(self) -> int:
        """Along a row, a remainder of less than one vector joins the block before it."""
        least = LANES if self.extent == COLUMNS else 1
        return max((self.size - least) // self.block + 1, min(self.size, 1))


def memory_order(layout: Layout) -> list[int]:
    """The axes from the fastest in memory to the slowest. Broadcast axes come last."""
    axes = reversed(range(len(layout.shape)))
    return sorted(axes, key=lambda axis: abs(layout.strides[axis]) or math.inf)


def dense(shape: Shape, order: Sequence[int], itemsize: int) -> Shape:
    """The strides of an array without gaps whose axes lie in this order."""
    strides = [0] * len(shape)
    for axis in order:
        strides[axis], itemsize = itemsize, itemsize * max(shape[axis], 1)
    return tuple(strides)


def merged_axes(
    shape: Shape, order: Sequence[int], reduced: Collection[int], strides: Mapping[int, Shape]
) -> list[Axis]:
    axes: list[Axis] = []
    for number in order:
        if shape[number] == 1:
            continue
        steps = tuple(strides[slot][number] if slot in strides else 0 for slot in range(STRIDED))
        axis = Axis(shape[number], number in reduced, steps)
        if axes and axes[-1].reduced == axis.reduced:
            inner = axes[-1]
            if steps == tuple(step * inner.size for step in inner.strides):
                inner.size *= axis.size
                continue
        axes.append(axis)
    return axes


def _tile_axes(axes: list[Axis], itemsize: int) -> tuple[Axis, Axis]:
    """The axes down and along a tile. At most one is kept, so a slice is a row or a column."""
    while len(axes) < 2 or not any(axis.reduced for axis in axes):
        axes.append(Axis(1, True, (0,) * STRIDED))
    long = [axis for axis in axes if axis.size >= LANES]
    along = long[0] if long else max(axes, key=lambda axis: axis.size)
    others = [axis for axis in axes if axis is not along and (along.reduced or axis.reduced)]
    crossing = [axis for axis in others if crosses(axis, along, itemsize)]
    down = (crossing or others)[0]
    down.extent, along.extent = ROWS, COLUMNS
    return down, along


def crosses(down: Axis, along: Axis, itemsize: int) -> bool:
    """Whether some operand is contiguous down a tile, and so must be transposed."""
    return any(
        down.strides[slot] == itemsize and along.strides[slot] not in (0, itemsize)
        for slot in range(TILED)
    )


def _is_one_block(down: Axis, along: Axis, slot: int, itemsize: int) -> bool:
    """Whether an operand's tile lies in memory without gaps, but transposed."""
    return down.strides[slot] == itemsize and along.strides[slot] == down.size * itemsize


def _is_lone_sweep(along: Axis, slots: Collection[int], itemsize: int) -> bool:
    is_alone = [slot for slot in slots if slot < TILED] == [X]
    return is_alone and along.reduced and along.size >= LANES and along.strides[X] == itemsize


def _choose_blocks(down: Axis, along: Axis, itemsize: int, size: int, lone: bool) -> None:
    rows, columns = 256, _TILE
    if crosses(down, along, itemsize):
        rows, columns = 64, min(_TILE // min(max(down.size, 1), 64), 2048 // itemsize)
    elif not along.reduced:
        rows, columns = 64, _WIDEST
        if down.size < 256:  # Too short to share out in parts, so there must be enough panels.
            columns = min(max(size // max(down.size, 1) // 16, 256), _WIDEST)
    count = max(-(-along.size // columns), 1)
    along.block = max(-(-along.size // (count * LANES)), 1) * LANES
    tile = _TILE
    if lone and not down.reduced:
        tile = min(max(size // _LEAST_PANELS, _TILE), _LONE_PANEL)
    down.block = min(max(tile // along.block, 1), rows)
    if down.block > LANES:
        down.block -= down.block % LANES
    down.block = max(min(down.block, down.size), 1)


def _prefetching(plan: Plan | RowPlan, down: Axis, along: Axis, itemsize: int) -> None:
    """Have the loops fetch what comes next, so that memory is busy in every step of a program."""
    for slot in range(RESULT):
        pitch, step = down.strides[slot], along.strides[slot]
        read = write = _LEAD
        if _is_one_block(down, along, slot, itemsize):
            read = write = along.block * step
            pitch = along.block * itemsize
        elif step != itemsize:
            read = write = pitch = 0
        elif not along.reduced:
            read = write = min(down.block, 8) * pitch if pitch > _LEAD // 8 else _LEAD
        elif along.block * itemsize <= _LEAD and pitch > along.block * itemsize:
            read = write = 4 * pitch
        elif not down.reduced and along.size <= _TILE:  # The next panel, while writing this one.
            write = down.block * pitch
        plan.read_leads[slot], plan.write_leads[slot], plan.fetch_pitches[slot] = read, write, pitch
    plan.gapless = plan.fetch_pitches[X] == min(along.block, along.size) * itemsize


def padded(size: int) -> int:
    """A number of bytes as an odd number of cache lines, so that rows fall in different sets."""
    return (-(-size // 64) | 1) * 64


def task_count(work: int) -> int:
    """How many tasks some work is worth."""
    return min(work // _GRAIN, _MOST_TASKS) if work >= 4 * _GRAIN else 1


def describe(
    plan: Plan | RowPlan,
    program: Callable[[int], int],
    dtype: np.dtype[Any],
    axes: list[Axis],
    down: Axis,
    along: Axis,
) -> object:
    """Tell a plan its kernels and how to walk the axes. Returns a table that must outlive it."""
    itemsize = dtype.itemsize
    kept = [axis for axis in axes if not axis.reduced]
    swept = [axis for axis in axes if axis.reduced]
    plan.format, plan.pool = CODES[dtype.char], POOL.address
    plan.program, plan.copy = address(program), address(staging.copier(itemsize))
    for kernel in (sweeps.task, sweeps.sweep, sweeps.part, sweeps.transfer):
        setattr(plan, kernel.__name__, address(kernel))
    rows = [
        (axis.size, axis.block, axis.blocks, axis.extent, *axis.strides) for axis in kept + swept
    ]
    table = (Word * sum(map(len, rows)))(*(word for row in rows for word in row))
    plan.axes, plan.kept_axes, plan.reduced_axes = ctypes.addressof(table), len(kept), len(swept)
    plan.by_column, plan.slice_step = not along.reduced, 0 if down.reduced else 8
    plan.pitches[:], plan.steps[:] = down.strides[:TILED], along.strides[:TILED]
    plan.slice_strides[:] = (along if plan.by_column else down).strides

    _prefetching(plan, down, along, itemsize)

    plan.panels = math.prod(axis.blocks for axis in kept)
    plan.tiles = math.prod(axis.blocks for axis in swept)
    return table


def lay_out_scratch(
    plan: Plan | RowPlan, slots: Collection[int], down: Axis, along: Axis, itemsize: int
) -> int:
    """Place a thread's arrays and staging buffers, and return the offset after them."""
    staged = [
        slot
        for slot in slots
        if slot < TILED and (along.strides[slot] != itemsize or along.size < LANES)
    ]
    columns = along.block + LANES
    plan.span = padded(8 * (columns if plan.by_column else 1 if down.reduced else down.block) + 128)
    plan.buffer_pitch = padded(columns * itemsize)
    plan.totals = ARRAYS_OFFSET + ARRAYS * plan.span
    offset = plan.totals + 2 * plan.span
    for slot in staged:
        plan.buffers[slot], offset = offset, offset + down.block * plan.buffer_pitch
    return int(offset)


def planned(
    program: Callable[[int], int],
    dtype: np.dtype[Any],
    shape: Shape,
    order: Sequence[int],
    reduced: Collection[int],
    strides: Mapping[int, Shape],
    cost: int = 1,
    **fields: float,
) -> Callable[..., object]:
    """A function of the operands, in the order of their slots, that runs a program on each panel.

    `strides` has those of each operand, by slot, for every axis of `shape`. `cost` is the work for
    an element, in multiples of a plain sum's.
    """
    itemsize, size = dtype.itemsize, math.prod(shape)
    axes = merged_axes(shape, order, reduced, strides)
    down, along = _tile_axes(axes, itemsize)
    lone = _is_lone_sweep(along, strides, itemsize)
    _choose_blocks(down, along, itemsize, size, lone)

    plan = Plan(unsigned=2**63 - 1, **fields)
    table = describe(plan, program, dtype, axes, down, along)
    if lone and plan.read_leads[X] == _LEAD:
        plan.read_leads[X] = _LONE_LEAD
    plan.period = max(64 // down.block, 1) if plan.format == FLOAT64 else 1 << 16
    shares = task_count(size * cost)
    parts = min(plan.tiles, size * cost // _GRAIN // max(plan.panels, 1), shares)
    if plan.by_column:  # Each part has a row of sums to clear and to merge.
        parts = min(parts, math.prod(axis.size for axis in axes if axis.reduced) // 64, 16)
    plan.parts = parts if plan.panels < min(parts, 8) else 1
    plan.tasks = 1 if plan.parts > 1 else max(min(shares, plan.panels), 1)
    written = size if max(strides.keys() & {RESULT, RESULT + 1}, default=0) else 0
    aligned = all(step % 64 == 0 for step in down.strides[RESULT:TILED])
    plan.streaming = aligned and written * itemsize >= STREAMED_BYTES

    offset = lay_out_scratch(plan, strides, down, along, itemsize)
    results = strides.keys() & {RESULT, OPPOSITE}
    whole = all(_is_one_block(down, along, slot, itemsize) for slot in results)
    if whole and down.block == down.size and written * itemsize >= STREAMED_BYTES:
        plan.streaming, plan.outbox = True, offset
        offset += down.block * plan.buffer_pitch
    plan.sums, plan.seat_bytes = offset, offset + 2 * plan.span + 64
    return runner(sweeps.run, plan, plan.parts > 1 or plan.tasks > 1, table)


def runner(
    kernel: Callable[..., int], plan: ctypes.Structure, parallel: bool, *tables: object
) -> Callable[..., int]:
    """A function of the operands that launches a kernel, and keeps its plan alive."""
    launch, entry, where, threads = (
        launcher(),
        address(kernel),
        ctypes.addressof(plan),
        POOL.threads,
    )

    def run(*operands: Array | None, _alive: object = (plan, tables)) -> int:
        return launch(entry, where, threads() if parallel else 1, operands)

    return run
