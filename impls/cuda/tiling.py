"""How a tensor's elements are shared among threads. This is arithmetic on shapes, and needs no GPU.

Kernels see `outer × inner` rows of `length` elements. A block takes `across` rows with `lanes`
threads on each, and a long row is shared among `splits` blocks.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from .kernel import Geometry, Grid
from .tensor import Ints

BATCH = 4  # A thread should have at least this many loads to issue together.


class Frame(NamedTuple):
    """Rows, and what decides their tiles.

    `leading`: neighbouring rows lie closer in memory than a row's neighbouring elements.
    `whole`: all the rows fold into one result.
    """

    outer: int
    inner: int
    length: int
    leading: bool = False
    whole: bool = False


class Stage(NamedTuple):
    """One launch.

    A stage folds the data, or with `parts` that many partial states of each row, `pitch` states
    apart from `source` on. A `final` one then finishes its rows. Any other leaves a state for each
    split from `target` on.
    """

    rows: int
    inner: int
    length: int
    groups: int
    splits: int
    lanes: int
    lane_shift: int
    across: int
    row_shift: int
    run: int
    parts: int = 0
    pitch: int = 0
    source: int = 0
    target: int = 0
    final: int = 1

    def grid(self, geometry: Geometry) -> Grid:
        return Grid(min(self.groups * self.splits, geometry.blocks), geometry.threads)


def collapse(axes: Iterable[int], shape: Ints, strides: Sequence[Ints]) -> list[tuple[int, Ints]]:
    """The fewest (size, stride in each tensor) that cover some axes, slowest first.

    The order is that of the first tensor among those that are broadcast least.
    """
    dims = [(shape[axis], tuple(own[axis] for own in strides)) for axis in axes if shape[axis] != 1]
    guides = sorted(range(len(strides)), key=lambda i: sum(not steps[i] for _, steps in dims))
    dims.sort(key=lambda dim: [-abs(dim[1][i]) or -math.inf for i in guides])
    merged: list[tuple[int, Ints]] = []
    for size, steps in dims:
        if merged and merged[-1][1] == tuple(size * step for step in steps):
            size *= merged.pop()[0]
        merged.append((size, steps))
    return merged


def arrange(
    shape: Ints, strides: tuple[Ints, ...], axes: Ints | None, threads: int
) -> tuple[Frame, tuple[Ints, ...]] | None:
    """Rows along `axes`, and three strides for each tensor, or None if three are too few.

    With no `axes` any rows will do, since all of them are one reduction, or none is.
    """
    unit = (1, (0,) * len(strides))
    others = [axis for axis in range(len(shape)) if axes is None or axis not in axes]
    rows = collapse(others, shape, strides)
    if axes is not None:
        along = collapse(axes, shape, strides)
        if math.prod(shape[axis] for axis in axes) == 0:
            along = [(0, unit[1])]
    elif 0 in shape:
        rows, along = [], [(0, unit[1])]
    elif rows:
        longest = max(range(len(rows)), key=lambda dim: rows[dim][0])
        along = [rows.pop(-1 if rows[-1][0] >= threads else longest)]
    else:
        along = []
    if len(rows) > 2 or len(along) > 1:
        return None
    outer, inner, last = [unit, unit, *rows, *(along or [unit])][-3:]
    closer = (abs(a) < abs(b) for a, b in zip(inner[1], last[1], strict=True) if a and b)
    leading = inner[0] > 1 and next(closer, True)
    frame = Frame(outer[0], inner[0], last[0], leading, whole=axes is None)
    return frame, tuple(zip(outer[1], inner[1], last[1], strict=True))


def power_of_two(count: int) -> int:
    """The least one that is at least `count`."""
    return 1 << max(count - 1, 0).bit_length()


def ceiling(count: int, each: int) -> int:
    return -(-count // each)


def tile(frame: Frame, geometry: Geometry, blocks: int) -> Stage:
    """Coalesced loads first, and then enough tiles for `blocks` blocks, if there is the work."""
    rows, threads, warp = frame.outer * frame.inner, geometry.threads, geometry.warp
    busy = power_of_two(ceiling(frame.length, BATCH))  # More lanes would have idle loads.
    if frame.leading:
        side = min(warp, power_of_two(frame.inner))
        lanes, most = min(warp // side, busy), min(threads // side, busy)
    else:
        # Eight lanes read whole sectors, so short rows need not pay for a deep tree.
        most = min(threads, busy)
        lanes = min(most, max(warp // 4, power_of_two(ceiling(frame.length, geometry.share))))
    while lanes < most and ceiling(rows, threads // lanes) < blocks:
        lanes *= 2
    across = threads // lanes
    groups = ceiling(rows, across)
    splits = max(min(blocks // groups, frame.length // (lanes * geometry.share)), 1)
    shifts = (across.bit_length() - 1, 0) if frame.leading else (0, lanes.bit_length() - 1)
    return Stage(
        rows, frame.inner, frame.length, groups, splits, lanes, shifts[0], across, shifts[1],
        geometry.run,
    )  # fmt: skip


@lru_cache(maxsize=4096)
def schedule(frame: Frame, geometry: Geometry, goal: str) -> tuple[tuple[Stage, ...], int]:
    """The launches for some rows, and how many partial states they store.

    The `goal` is to "map" the elements, "reduce" the rows, reduce them and "sweep" them again, or
    "keep" each row's state, which is then the last stored.
    """
    if goal == "map":
        # With no tree to pay for, small tiles are cheap, and leave the last wave short.
        fine = geometry._replace(share=min(geometry.share, 4 * BATCH))
        return (tile(frame, fine, geometry.blocks),), 0
    data = tile(frame, geometry, geometry.resident)
    parts = data.splits * (data.rows if frame.whole else 1)
    if parts == 1 and goal != "keep":
        return (data,), 0
    # A sweeping block merges its row's states itself, when that is one batch of loads.
    merging = merges(frame, geometry, parts, goal, data.lanes * BATCH if goal == "sweep" else 1)
    stages = data._replace(final=0), *merging.stages
    if goal == "sweep":
        pitch = 0 if frame.whole else merging.parts
        stages += (data._replace(parts=merging.parts, pitch=pitch, source=merging.source),)
    return stages, merging.stored


class Merging(NamedTuple):
    """Launches that leave `parts` states of each row from `source` on, of `stored` in all."""

    stages: tuple[Stage, ...]
    parts: int
    source: int
    stored: int


def merges(frame: Frame, geometry: Geometry, parts: int, goal: str, few: int = 1) -> Merging:
    """Merge `parts` states of each result until `few` are left. To "reduce", also conclude."""
    rows = 1 if frame.whole else frame.outer * frame.inner
    stages: tuple[Stage, ...] = ()
    source, stored = 0, rows * parts
    while parts > few:
        merge = tile(Frame(1, rows, parts), geometry, geometry.resident)._replace(inner=frame.inner)
        merge = merge._replace(parts=parts, pitch=parts, source=source, target=stored, final=0)
        if goal == "reduce" and merge.splits == 1:
            return Merging((*stages, merge._replace(final=1)), 0, stored, stored)
        stages += (merge,)
        parts, source, stored = merge.splits, stored, stored + rows * merge.splits
    return Merging(stages, parts, source, stored)
