"""Numbers arranged on axes, and the three ways to make more: elementwise, gathered and reduced."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import repeat
from operator import or_
from typing import NamedTuple

from . import axes as geometry
from . import bounded
from .arithmetic import CURRENT, ROBUST_TERMS
from .axes import Axes, Stretch
from .bounded import Number

# A gradient that does not flow, as into a branch not taken. Unlike a zero, it stays zero when
# multiplied by infinity, so it is recognised by identity.
ABSENT: Number = tuple([0.0, 0.0])  # type: ignore[assignment]  # noqa: C409


class Grid(NamedTuple):
    """Stored elements in C order. Each mark has a bit for every clause that governs its element."""

    axes: Axes
    data: list[Number]
    marks: list[int] | None = None

    def gathered(self, axes: Axes, index: Sequence[int]) -> "Grid":
        """The elements at flat positions. Position -1 gives an absent one."""
        data = [*self.data, ABSENT]
        marks = self.marks and [*self.marks, 0]
        return Grid(axes, [data[at] for at in index], marks and [marks[at] for at in index])

    def spread(self, axes: Axes) -> "Grid":
        if axes == self.axes:
            return self
        source, target = geometry.stored(self.axes), geometry.stored(axes)
        if len(self.data) == 1:
            size = math.prod(target)
            return Grid(axes, self.data * size, self.marks and self.marks * size)
        return self.gathered(axes, geometry.broadcast_map(source, target))

    def marked(self, bit: int, where: Iterable[object]) -> "Grid":
        extra = [bit if flag else 0 for flag in where]
        return Grid(self.axes, self.data, union([self.marks, extra])) if any(extra) else self


def union(marks: Iterable[list[int] | None]) -> list[int] | None:
    present = [each for each in marks if each]
    return reduce(lambda a, b: list(map(or_, a, b)), present) if present else None


def aligned(grids: Sequence[Grid]) -> list[Grid]:
    axes = reduce(geometry.broadcast, [grid.axes for grid in grids])
    return [grid.spread(axes) for grid in grids]


def elementwise(
    rule: Callable[..., Number], grids: Sequence[Grid], *extras: float, new: bool = True
) -> Grid:
    """Apply a rule with broadcasting. `new` results are intermediates, whose range counts."""
    grids = aligned(grids)
    data = list(map(rule, *[grid.data for grid in grids], *map(repeat, extras)))
    return Grid(
        grids[0].axes,
        CURRENT.get().observe(data) if new else data,
        union([grid.marks for grid in grids]),
    )


def grouped(grid: Grid, over: tuple[int, ...]) -> tuple[Axes, list[list[int]], list[int] | None]:
    """A reduction's axes with ones kept, each result's elements, and each element's count."""
    axes = tuple(1 if at in over else axis for at, axis in enumerate(grid.axes))
    reduced = tuple(grid.axes[at] for at in over)
    CURRENT.get().summed.update(axis for axis in reduced if isinstance(axis, Stretch))
    return axes, geometry.groups(geometry.stored(grid.axes), over), geometry.counts(reduced)


def group_marks(grid: Grid, groups: Sequence[Sequence[int]]) -> list[int] | None:
    marks = grid.marks
    return marks and [reduce(or_, (marks[at] for at in group), 0) for group in groups]


def summed(
    grid: Grid,
    axes: Axes,
    groups: Sequence[Sequence[int]],
    counts: Iterable[Sequence[int] | None],
    roundings: float = 1.0,
    zeros: bool = False,
) -> tuple[Grid, list[Number]]:
    """The sum of each group, with `roundings` charged for each term; and each one's additions."""
    arithmetic = CURRENT.get()
    rate = arithmetic.accumulator.roundoff * roundings
    most = ROBUST_TERMS if "long_sum" in arithmetic.strict else math.inf
    data, additions = [], []
    for group, weights in zip(groups, counts, strict=False):
        terms = [grid.data[at] for at in group]
        number, charged, added = bounded.total(terms, weights, rate, most, zeros)
        if charged > ROBUST_TERMS:
            arithmetic.tighter.add("long_sum")
        if charged > 1 and arithmetic.narrow:
            number = bounded.multiply(number, bounded.ONE, arithmetic.format.roundoff)
        data.append(number)
        additions.append(added)
    return Grid(axes, arithmetic.observe(data), group_marks(grid, groups)), additions


def scattered(grid: Grid, axes: Axes, index: Sequence[int], counts: Sequence[int] | None) -> Grid:
    """Undo `gathered`: sum each element, `counts` times, into the position that it came from."""
    groups: list[list[int]] = [[] for _ in range(math.prod(geometry.stored(axes)) + 1)]
    for at, source in enumerate(index):
        groups[source].append(at)
    groups.pop()
    weights = ([counts[at] for at in group] if counts else None for group in groups)
    return summed(grid, axes, groups, weights)[0]
