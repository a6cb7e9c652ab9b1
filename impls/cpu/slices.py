"""Plans the fused operators, whose tiles hold whole slices and stay in the cache between steps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .calls import Shape
from .native import sweeps
from .native.compiling import processor
from .native.records import COLUMN_SUMS, COLUMNS, HEADER, RESULT, ROWS, STRIDED, RowPlan, X
from .native.vectors import LANES
from .tiling import (
    STREAMED_BYTES,
    Axis,
    crosses,
    describe,
    lay_out_scratch,
    merged_axes,
    padded,
    task_count,
)

_TILE = 4096  # Elements that stay in the fastest cache with their intermediates.
_MOST_ROWS = 128
_SHORT = 24  # Slices of fewer elements are quicker side by side, even if they must be transposed.
_LONGEST_FETCHED = 1 << 16  # The next row would push a longer one's intermediates out of the cache.
_RUN_BYTES = 256  # What is read in one place before a long stride.
_MOST_ELEMENTS = 1 << 21  # The largest tile that such runs may make, unless its slices are longer.
# On these a streamed copy takes a quarter longer than one whose result is prefetched.
_SLOW_TO_STREAM = ("skylake-avx512", "cascadelake", "cooperlake")
_ROWS_A_SUM, _MOST_SUMS = 128, 64  # Each task has its own column sums to clear and to merge.


def _tile_axes(axes: list[Axis], itemsize: int, sideways: bool) -> tuple[Axis, Axis]:
    """The axes down and along a tile, with their blocks. The reduced one is never cut."""
    for reduced in (True, False):
        if not any(axis.reduced == reduced for axis in axes):
            axes.append(Axis(1, reduced, (0,) * STRIDED))
    whole = next(axis for axis in axes if axis.reduced)
    kept = [axis for axis in axes if not axis.reduced]
    whole.block, count = whole.size, _TILE // whole.size
    run = min(_RUN_BYTES // itemsize, _MOST_ELEMENTS // whole.size)

    side = next((axis for axis in kept if axis.size >= LANES), None)
    if sideways and side and (whole.size < _SHORT or side.strides[X] == itemsize):
        side.block = min(max(count, run, LANES) // LANES * LANES, side.size)
        return whole, side
    side = next((axis for axis in kept if crosses(axis, whole, itemsize)), kept[0])
    count = min(count, _MOST_ROWS)
    if crosses(side, whole, itemsize):
        count = max(count // LANES * LANES, run)
    side.block = max(min(count, side.size), 1)
    return side, whole


def planned_slices(
    dtype: np.dtype[Any],
    shape: Shape,
    order: Sequence[int],
    axis: int,
    strides: Mapping[int, Shape],
    cost: int,
    cache: Literal["none", "tile", "result", "column sums"],
    sideways: bool,
    **fields: float,
) -> tuple[RowPlan, object]:
    """The plan for a tensor that is not empty, and a table that must outlive it.

    A slice along `axis` is a row of a tile or, if `sideways` allows it and it is quicker, a column.
    `cache` is what a thread keeps beside a tile: nothing, a number for each of its elements, the
    same but in the result where that can hold them, or running sums down its columns. Other
    arguments are as in `planned`.
    """
    itemsize, size = dtype.itemsize, math.prod(shape)
    axes = merged_axes(shape, order, [axis], strides)
    down, along = _tile_axes(axes, itemsize, sideways)
    down.extent, along.extent = ROWS, COLUMNS
    length = along.size if along.reduced else down.size

    plan = RowPlan(parts=1, period=1, columns=length, reduce_kind=-1, **fields)
    table = describe(plan, sweeps.map_panel, dtype, axes, down, along)
    plan.tasks = min(task_count(size * cost), plan.panels)
    aligned = all(each.strides[RESULT] % 64 == 0 for each in axes if each is not along)
    direct = along.strides[RESULT] == itemsize and along.size >= LANES
    plan.streaming = (
        aligned
        and direct
        and size * itemsize >= STREAMED_BYTES
        and processor() not in _SLOW_TO_STREAM
    )
    for slot in range(RESULT if cache == "none" or length <= _LONGEST_FETCHED else 0):
        if along.reduced and along.strides[slot] == itemsize:
            plan.write_leads[slot] = down.block * down.strides[slot]

    plan.sums = plan.cache = lay_out_scratch(plan, strides, down, along, itemsize)
    width = along.block + LANES
    if cache == "column sums":
        plan.cache_pitch = padded(width * 8)
        plan.sums += COLUMN_SUMS * plan.cache_pitch
        plan.partial_bytes = HEADER + COLUMN_SUMS * plan.cache_pitch
        height = size // length
        plan.tasks = min(plan.tasks, max(height // _ROWS_A_SUM, 1 + (height >= LANES)), _MOST_SUMS)
    elif cache == "result" and along.reduced and direct and itemsize >= 4 and not plan.streaming:
        plan.in_place, plan.cache_pitch = True, down.strides[RESULT]
    elif cache != "none" or plan.by_column:
        plan.cache_pitch = padded(width * max(itemsize, 4))
        plan.sums += down.block * plan.cache_pitch
    plan.seat_bytes = plan.sums + 2 * plan.span + 64
    return plan, table
