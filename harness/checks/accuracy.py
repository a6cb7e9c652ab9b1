"""The accuracy test: on random data, a kernel's error is about that of the plain formula.

A worst-case bound is far wider than the errors of real sums, so a kernel can be several times worse
than it should be and stay inside it. Here its squared errors are added up, over the whole result
and over each slice, and compared with the variances that the reference estimated.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...reports.results import GRID_COLUMNS, GRID_ROWS, Accuracy
from ..model.records import number
from .expected import Expected, Floats

# How many times the plain formula's error a kernel's may be. docs/bounds.md has the method.
WHOLE_LIMIT = 3.0
SLICE_LIMIT = 8.0

# A slice has at least this many elements. With this many slices, their variances steady each other.
_SLICE_ELEMENTS = 32
_POOLED_SLICES = 8

# Bounds are looser for some slices than for others, so their floor is taken at half its size.
_BOUND_FLOOR = 0.5**2

_MEDIAN_OF = 4099  # About how many elements a median is taken of.

_PROFILE_BINS = 64  # The most points in a failure's profile along one axis.


class Excess(NamedTuple):
    """A ratio of root-mean-square errors and its limit: in the whole result, or in one slice."""

    ratio: float
    limit: float
    axis: int | None = None
    start: int = 0
    stop: int = 0

    @property
    def share(self) -> float:
        return self.ratio / self.limit


def limit_for(rows: float, samples: int) -> float:
    """The limit where errors come from this many independent sources.

    The elements of a row may share their largest error, as they share a mean or a sum. With few
    rows, the kernel's error and the estimate of the formula's are both noisy. For one row the limit
    is a four-sigma error against an estimate that is half the truth.
    """
    return WHOLE_LIMIT + (SLICE_LIMIT - WHOLE_LIMIT) / math.sqrt(rows) + 24 / (rows * samples)


@dataclass(frozen=True)
class Errors:
    """One result's squared errors beside their variances, both 0 where they are not `tested`.

    Either oracle gives these, as NumPy arrays or as PyTorch tensors on any device: only their sums
    are read. `samples` is the number of noisy evaluations behind the variances. Each of `floors`
    is a scale, and the share of what other slices suggest for it that a slice's variance is at
    least. The first scale is the squared values.
    """

    name: str
    squares: Any
    variance: Any
    tested: Any
    samples: int
    floors: Sequence[tuple[Any, float]] = ()

    @classmethod
    def of(cls, expected: Expected, error: Floats, governed: NDArray[np.bool_]) -> "Errors":
        """The errors of a declared operator's result."""
        assert expected.variance is not None
        worst = _squared(expected.bound)
        tested = governed & (expected.variance > 0)
        tested &= ~_underestimated(expected.variance, worst, tested)
        squares, variance, power, worst = (
            np.where(tested, each, 0.0).reshape(expected.shape)
            for each in (
                _squared(error),
                expected.variance,
                _squared(expected.value),
                np.where(np.isfinite(expected.bound), worst, 0.0),
            )
        )
        floors = (power, 1.0), (worst, _BOUND_FLOOR)
        return cls(
            expected.name,
            squares,
            variance,
            tested.reshape(expected.shape),
            expected.samples,
            floors,
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.squares.shape)

    @cached_property
    def count(self) -> int:
        return int(self.tested.sum())

    def _rows(self) -> float:
        """The number of rows or, if fewer, of the elements that hold most of the variance."""
        shares = self.variance / self.variance.sum()
        elements = 1 / float((shares * shares).sum())
        return max(min(self.count / max(self.shape, default=1), elements), 1.0)

    def whole(self) -> Excess:
        ratio = math.sqrt(self.squares.sum() / self.variance.sum())
        return Excess(ratio, limit_for(self._rows(), self.samples))

    def resolution(self, whole: Excess) -> float:
        """The relative error, in every element alike, at which the whole result would fail."""
        power = float(self.floors[0][0].sum())
        return whole.limit * math.sqrt(self.variance.sum() / power) if power else math.inf

    def slices(self) -> Iterator[Excess]:
        """The worst slice along each axis. Thin slices are joined to their neighbours."""
        for axis, length in enumerate(self.shape):
            width = math.ceil(_SLICE_ELEMENTS * length / math.prod(self.shape))
            if (count := length // width) < 2:
                continue
            starts = np.arange(count) * width
            squares, variance, tested = (
                _binned(each, axis, starts) for each in (self.squares, self.variance, self.tested)
            )
            if not (usable := (tested >= _SLICE_ELEMENTS) & (variance > 0)).any():
                continue
            limit = limit_for(1, self.samples)
            if np.count_nonzero(usable) >= _POOLED_SLICES:
                # A few samples may all have been small, so the other slices set a floor: by their
                # relative errors and, for a slice that cancels, by their shares of their bounds.
                floors = [
                    share * _like_others(variance, _binned(scale, axis, starts), usable)
                    for scale, share in self.floors
                ]
                variance, limit = np.fmax.reduce([variance, *floors]), SLICE_LIMIT
            ratios = _ratios(np.where(usable, squares, 0.0), variance)
            at = int(ratios.argmax())
            stop = length if at == count - 1 else (at + 1) * width
            yield Excess(float(ratios[at]), limit, axis, at * width, stop)

    def record(self, excess: Excess, position: int) -> Accuracy:
        both = (self.squares, self.variance)
        profiles = [
            _ratios(*(_binned(x, axis, _starts(n, _PROFILE_BINS)) for x in both))
            for axis, n in enumerate(self.shape)
        ]
        return Accuracy(
            output=self.name,
            position=position,
            shape=list(self.shape),
            ratio=number(excess.ratio),
            limit=round(excess.limit, 2),
            axis=excess.axis,
            start=excess.start,
            stop=excess.stop,
            profiles=[[number(x) for x in each.round(2)] for each in profiles],
            grid=[[number(x) for x in row] for row in _ratios(*map(grid_of, both)).round(2)],
        )


def grid_of(x: Any) -> Floats:
    """Sums in a grid of bins, with the last axis across and all the others down."""
    plane = x.reshape(-1, x.shape[-1] if x.ndim else 1)
    rows, columns = plane.shape
    edges = pairwise([*_starts(rows, GRID_ROWS), rows])
    return np.array([_binned(plane[a:b], 1, _starts(columns, GRID_COLUMNS)) for a, b in edges])


def _starts(length: int, most: int) -> NDArray[np.int64]:
    """Where each of at most so many equal bins starts."""
    count = min(length, most)
    return -(-np.arange(count) * length // count)


def _underestimated(variance: Floats, worst: Floats, among: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The elements whose variance is far less, beside their squared bound, than the median one's.

    Where two roundings make most of an error, they may cancel in every noisy evaluation. In an
    ill-conditioned row, a right kernel's error would then outweigh all the rest.
    """
    with np.errstate(all="ignore"):
        shares = variance / worst
    some = shares[among][:: max(np.count_nonzero(among) // _MEDIAN_OF, 1)]
    return shares < (np.median(some) / SLICE_LIMIT**2 if some.size else 0.0)


def _like_others(variance: Floats, scale: Floats, usable: NDArray[np.bool_]) -> Floats:
    """Each slice's variance, if it stood to its scale as the median slice's does."""
    with np.errstate(all="ignore"):
        return scale * float(np.median((variance / scale)[usable & (scale > 0)].tolist() or 0.0))


def _squared(x: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.square(x)


def _binned(x: Any, axis: int, starts: NDArray[np.int64]) -> Floats:
    others = tuple(at for at in range(x.ndim) if at != axis)
    sums = x.sum(others) if others else x
    return np.add.reduceat(np.asarray(sums.cpu() if hasattr(sums, "cpu") else sums, float), starts)


def _ratios(squares: Floats, variance: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.sqrt(np.divide(squares, variance, np.zeros(squares.shape), where=variance > 0))


def place(excess: Excess, rank: int) -> str:
    """Where an excess is, as someone would index it."""
    if excess.axis is None:
        return ""
    part = str(excess.start) if excess.stop == excess.start + 1 else f"{excess.start}:{excess.stop}"
    return "[" + ", ".join(part if at == excess.axis else ":" for at in range(rank)) + "]"
