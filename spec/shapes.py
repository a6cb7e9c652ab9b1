"""Shapes with concrete and symbolic dimensions, and the patterns that declare them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from .clauses import SpecError

Dim = int | str
Shape = tuple[Dim, ...]

ANY_AXES = "..."
BROADCAST_AXES = "#..."
UNKNOWN = "?"  # What two different symbols broadcast to.


@dataclass(frozen=True)
class Pattern:
    """One way to shape a tensor: names and sizes, around at most one run of any length."""

    before: Shape
    run: str | None = None
    after: Shape = ()

    def admits(self, rank: int) -> bool:
        fixed = len(self.before) + len(self.after)
        return rank >= fixed if self.run else rank == fixed

    def split(self, shape: Shape) -> tuple[list[tuple[Dim, Dim]], Shape]:
        """Pair each name or size with its dimension of `shape`, and give the run's dimensions."""
        start, stop = len(self.before), len(shape) - len(self.after)
        pairs = zip(self.before + self.after, shape[:start] + shape[stop:], strict=True)
        return list(pairs), shape[start:stop]


@cache
def parse(text: str) -> tuple[Pattern, ...]:
    """Read a declared shape such as "M K", "... D", "#..." or "N | N 1"."""
    patterns = []
    for alternative in text.split("|"):
        words = alternative.replace(",", " ").split()
        runs = [at for at, word in enumerate(words) if word in (ANY_AXES, BROADCAST_AXES)]
        odd = [
            word
            for at, word in enumerate(words)
            if not (word.isidentifier() or word.isdecimal() or at in runs[:1])
        ]
        if odd:
            raise SpecError(
                f"cannot read {odd[0]!r} in the shape {text!r}: "
                f"write names, whole numbers and at most one {ANY_AXES} or {BROADCAST_AXES}"
            )
        dims: Shape = tuple(int(word) if word.isdecimal() else word for word in words)
        at = runs[0] if runs else len(words)
        patterns.append(Pattern(dims[:at], words[at] if runs else None, dims[at + 1 :]))
    return tuple(patterns)


def differ(a: Dim, b: Dim) -> bool:
    """Whether two dimensions are known to differ. A symbol may be anything."""
    return a != b and not isinstance(a, str) and not isinstance(b, str)


def aligned(a: Shape, b: Shape) -> Iterator[tuple[Dim, Dim]]:
    """The dimensions of two shapes, aligned at the right and padded with ones."""
    rank = max(len(a), len(b))
    return zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True)


def broadcast_conflict(a: Shape, b: Shape) -> tuple[int, Dim, Dim] | None:
    """The first aligned position at which two shapes cannot broadcast, with both sizes."""
    for at, (left, right) in enumerate(aligned(a, b)):
        if differ(left, right) and 1 not in (left, right):
            return at, left, right
    return None


def broadcast(a: Shape, b: Shape) -> Shape:
    """The shape that two compatible shapes broadcast to."""

    def merged(left: Dim, right: Dim) -> Dim:
        if left == right or 1 in (left, right):
            return right if left == 1 else left
        return next((dim for dim in (left, right) if not isinstance(dim, str)), UNKNOWN)

    return tuple(merged(left, right) for left, right in aligned(a, b))


def reduced(shape: Shape, axis: int | None, keepdim: bool = False) -> Shape:
    """The shape left by reducing one axis, or all of them when `axis` is None."""
    kept: Shape = (1,) if keepdim else ()
    if axis is None or not shape:
        return kept * len(shape)
    axis %= len(shape)
    return shape[:axis] + kept + shape[axis + 1 :]


@dataclass
class Equalities:
    """Dimensions that must agree, closed under transitivity."""

    pairs: list[tuple[Dim, Dim]] = field(default_factory=list)
    _parents: dict[str, Dim] = field(default_factory=dict)

    @classmethod
    def of(cls, pairs: Iterable[tuple[Dim, Dim]]) -> "Equalities":
        equalities = cls()
        for a, b in pairs:
            equalities.add(a, b)
        return equalities

    def resolve(self, dim: Dim) -> Dim:
        """One representative for all that equals `dim`: an integer, if there is one."""
        while isinstance(dim, str) and dim in self._parents:
            dim = self._parents[dim]
        return dim

    def add(self, a: Dim, b: Dim) -> bool:
        """Record a == b. False if that would equate two different integers."""
        left, right = self.resolve(a), self.resolve(b)
        if left == right:
            return True
        if isinstance(right, str):
            self._parents[right] = left
        elif isinstance(left, str):
            self._parents[left] = right
        else:
            return False
        self.pairs.append((a, b))
        return True

    def holds(self, a: Dim, b: Dim) -> bool:
        return self.resolve(a) == self.resolve(b)
