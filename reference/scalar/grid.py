"""Numbers arranged on axes: what the scalar evaluator makes of each node."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from .. import axes as geometry
from ..axes import Axes
from .bounded import Number

# A gradient that does not flow, as into a branch not taken. Unlike a zero, it stays zero when
# multiplied by infinity, so it is recognised by identity.
ABSENT: Number = tuple([0.0, 0.0])  # type: ignore[assignment]  # noqa: C409


class Grid(NamedTuple):
    """Stored elements in C order, and their marks if any has one.

    A sum also has `additions`, which `bounded.started` needs if something is added to it.
    """

    axes: Axes
    data: list[Number]
    marks: list[int] | None = None
    additions: list[Number] | None = None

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
        return self._replace(marks=union([self.marks, extra])) if any(extra) else self

    def marks_among(self, positions: Iterable[int]) -> int:
        return reduce(or_, map(self.marks.__getitem__, positions), 0) if self.marks else 0


def union(marks: Iterable[list[int] | None]) -> list[int] | None:
    present = [each for each in marks if each]
    return reduce(lambda a, b: list(map(or_, a, b)), present) if present else None
