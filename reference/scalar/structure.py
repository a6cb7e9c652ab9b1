"""The scalar rules that rearrange elements, each as a map from new positions to old."""

import math
from collections.abc import Sequence

from .. import axes as geometry
from ..axes import Axes, NotPlanted, Stretch, offsets, stored, strides
from ..graph import Node
from ..marks import KINK
from ..shapes import replaced
from . import bounded
from .bounded import Number
from .evaluator import ScalarEvaluator
from .grid import Grid, union


def reshape(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    return Grid(node.axes, x.data, x.marks, x.additions)


def broadcast(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    return x.spread(node.axes)


def transpose(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    index = geometry.walk(stored(x.axes), node.params["order"])
    additions = x.additions and [x.additions[at] for at in index]
    return x.gathered(node.axes, index)._replace(additions=additions)


def _picked(axes: Axes, picks: Sequence[range | None]) -> list[int]:
    sizes = stored(axes)
    return offsets(
        [at * step for at in (range(size) if picked is None else picked)]
        for picked, size, step in zip(picks, sizes, strides(sizes), strict=True)
    )


def slice_(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    return x.gathered(node.axes, _picked(x.axes, node.params["picks"]))


def unslice(run: ScalarEvaluator, node: Node, x: Grid, _: Grid) -> Grid:
    inverse = [-1] * math.prod(stored(node.axes))
    for at, position in enumerate(_picked(node.axes, node.params["picks"])):
        inverse[position] = at
    return x.gathered(node.axes, inverse)


def concatenate(run: ScalarEvaluator, node: Node, a: Grid, b: Grid) -> Grid:
    axis = node.params["axis"]
    index: list[int] = []
    left, right = (math.prod(stored(grid.axes)[axis:]) for grid in (a, b))
    for row in range(math.prod(stored(node.axes)[:axis])):
        index += range(row * left, (row + 1) * left)
        index += range(len(a.data) + row * right, len(a.data) + (row + 1) * right)
    marks = [mark for grid in (a, b) for mark in grid.marks or [0] * len(grid.data)]
    return Grid((), a.data + b.data, marks if any(marks) else None).gathered(node.axes, index)


def window_positions(node: Node, whole: Axes, windows: Axes) -> list[int]:
    """For each element of the windows, its flat position in the whole."""
    rank, steps = len(node.params["size"]), strides(stored(whole))
    lead = len(whole) - rank
    moves = [*[1] * lead, *node.params["stride"], *node.params["dilation"]]
    return offsets(
        [at * move * step for at in range(size)]
        for size, move, step in zip(stored(windows), moves, steps + steps[lead:], strict=True)
    )


def windows(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    return x.gathered(node.axes, window_positions(node, x.axes, node.axes))


def looked_up(table: Axes, index: Grid, axis: int) -> list[int]:
    """For each element of an index, the flat position in the table that it names, or else -1."""
    extent, (length,) = table[axis], geometry.lengths(table[axis : axis + 1])
    rows = [int(value) if value == value else -1 for value, _ in index.data]
    if max(rows, default=-1) >= length:
        raise IndexError(f"index {max(rows)} is past a table of {length} rows")
    if isinstance(extent, Stretch):
        if missing := {row for row in rows if row >= 0} - extent.planted.keys():
            raise NotPlanted(extent, missing)
        rows = [extent.planted.get(row, -1) for row in rows]
    sizes, steps = stored(replaced(table, axis, 1)), strides(stored(table))
    starts = offsets(
        [at * step * (own != 1) for at in range(size)]
        for own, size, step in zip(sizes, stored(index.axes), steps, strict=True)
    )
    pairs = zip(starts, rows, strict=True)
    return [start + row * steps[axis] if row >= 0 else -1 for start, row in pairs]


def gather(run: ScalarEvaluator, node: Node, x: Grid, index: Grid) -> Grid:
    index = index.spread(node.axes)
    found = x.gathered(node.axes, looked_up(x.axes, index, node.params["axis"]))
    data = [bounded.UNKNOWN if at[1] else n for n, at in zip(found.data, index.data, strict=True)]
    return Grid(node.axes, data, union([found.marks, index.marks]))


def argsort(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    """A position is in doubt if its key could change places with another, and a kink if it ties."""
    axis, sizes = node.params["axis"], stored(x.axes)
    size = math.prod(stored(node.axes))
    data: list[Number] = [bounded.ZERO] * size
    marks = [0] * size
    lanes = zip(*(geometry.groups(s, (axis,)) for s in (sizes, stored(node.axes))), strict=True)
    for lane, places in lanes:
        keys = [x.data[at] for at in lane]
        ranks = [(value != value, value if value == value else 0.0) for value, _ in keys]
        order = sorted(range(len(keys)), key=ranks.__getitem__, reverse=node.params["descending"])
        spread = 2 * max((error for _, error in keys), default=0.0)
        common = x.marks_among(lane)
        for rank, place in enumerate(places):
            own, others = order[rank], order[max(rank - 1, 0) : rank] + order[rank + 1 : rank + 2]
            close = any(
                ranks[own] == ranks[other]
                or spread == bounded.INF
                or abs(keys[own][0] - keys[other][0]) <= spread
                for other in others
            )
            data[place] = float(own), float(len(keys)) if close and spread else 0.0
            marks[place] = common | KINK * close
    return Grid(node.axes, data, marks if any(marks) else None)


def per_row(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    rows, width = stored(x.axes)
    entries = [int(value) for value, _ in x.data]
    made = (node.params["function"](entries[at * width : (at + 1) * width]) for at in range(rows))
    return Grid(node.axes, [(float(value), 0.0) for row in made for value in row])
