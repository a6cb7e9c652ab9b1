"""Axes, including long ones that store only their distinct entries, and maps between them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from ..spec.shapes import Shape, broadcast_conflict


@dataclass(frozen=True)
class Stretch:
    """A long axis: a tile of `period` entries repeated, with others planted at `positions`.

    A formula that treats the axis's positions alike is evaluated on the stored entries alone, with
    each weighted by its count in sums. That is how the reference affords 2**31 elements.
    """

    length: int
    period: int
    positions: tuple[int, ...] = ()

    @property
    def stored(self) -> int:
        return self.period + len(self.positions)

    @cached_property
    def planted(self) -> dict[int, int]:
        """The stored entry at each planted position."""
        return {position: self.period + at for at, position in enumerate(self.positions)}

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """How many positions hold each stored entry."""
        whole, rest = divmod(self.length, self.period)
        counts = [whole + (entry < rest) for entry in range(self.period)]
        for position in self.positions:
            counts[position % self.period] -= 1
        return (*counts, *[1] * len(self.positions))


Extent = int | Stretch
Axes = tuple[Extent, ...]


class NotStretchable(Exception):
    """The formula tells apart the positions along a stretched axis."""


class NotPlanted(Exception):
    """The formula looks up rows of a stretched table that have no stored entry of their own."""

    def __init__(self, stretch: Stretch, positions: Iterable[int]) -> None:
        super().__init__()
        self.stretch = stretch
        self.positions = tuple(sorted(positions))


def lengths(axes: Axes) -> tuple[int, ...]:
    return tuple([axis.length if isinstance(axis, Stretch) else axis for axis in axes])


def stored(axes: Axes) -> tuple[int, ...]:
    return tuple([axis.stored if isinstance(axis, Stretch) else axis for axis in axes])


def broadcast(a: Axes, b: Axes) -> Axes:
    if a == b or not b:
        return a
    left: Shape = lengths(a)
    if broadcast_conflict(left, lengths(b)):
        raise ValueError(f"shapes {list(left)} and {list(lengths(b))} cannot broadcast")
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    if any(x != y and 1 not in (x, y) for x, y in pairs):
        raise NotStretchable
    return tuple(y if x == 1 else x for x, y in pairs)


def offsets(choices: Iterable[Iterable[int]]) -> list[int]:
    """Every sum of one offset from each axis, in C order."""
    found = [0]
    for choice in map(list, choices):
        found = [base + offset for base in found for offset in choice]
    return found


def strides(sizes: Sequence[int]) -> list[int]:
    return [math.prod(sizes[at + 1 :]) for at in range(len(sizes))]


def walk(sizes: Sequence[int], order: Iterable[int]) -> list[int]:
    """The flat positions met by running through some axes in this order, with the rest at 0."""
    steps = strides(sizes)
    return offsets([index * steps[at] for index in range(sizes[at])] for at in order)


@lru_cache(maxsize=256)
def broadcast_map(source: tuple[int, ...], target: tuple[int, ...]) -> list[int]:
    """For each element of the target, the element of the source that it repeats."""
    source = (1,) * (len(target) - len(source)) + source
    return offsets(
        [index * step * (have != 1) for index in range(size)]
        for have, size, step in zip(source, target, strides(source), strict=True)
    )


@lru_cache(maxsize=256)
def groups(sizes: tuple[int, ...], over: tuple[int, ...]) -> list[list[int]]:
    """The elements that each result of a reduction takes in."""
    members = walk(sizes, over)
    starts = walk(sizes, (at for at in range(len(sizes)) if at not in over))
    return [[start + member for member in members] for start in starts]


def counts(axes: Axes) -> list[int] | None:
    """How many elements each stored one stands for, in C order; None if no axis is stretched."""
    if not any(isinstance(axis, Stretch) for axis in axes):
        return None
    found = [1]
    for axis in axes:
        each = axis.counts if isinstance(axis, Stretch) else (1,) * axis
        found = [base * count for base in found for count in each]
    return found
