"""The accuracy test: on random data, a kernel's error is about that of the plain formula.

A worst-case bound is far wider than the errors of real sums, so a kernel can be several times worse
than it should be and stay inside it. Here its squared errors are added up, over the whole result
and over each slice, and compared with the variances that the reference estimated.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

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


class Errors:
    """One result's squared errors beside their variances, both 0 where the test does not apply."""

    def __init__(self, expected: Expected, error: Floats, governed: NDArray[np.bool_]) -> None:
        assert expected.variance is not None
        self.expected, self.shape = expected, expected.shape
        worst = _squared(expected.bound)
        tested = governed & (expected.variance > 0)
        self.tested = (tested & ~_underestimated(expected.variance, worst, tested)).reshape(
            self.shape
        )
        self.squares, self.variance, self.power = (
            np.where(self.tested, each.reshape(self.shape), 0.0)
            for each in (_squared(error), expected.variance, _squared(expected.value))
        )
        bounded = self.tested & np.isfinite(expected.bound).reshape(self.shape)
        self.worst = np.where(bounded, worst.reshape(self.shape), 0.0)
        self.count = int(np.count_nonzero(self.tested))

    def _rows(self) -> float:
        """The number of rows or, if fewer, of the elements that hold most of the variance."""
        shares = self.variance.ravel() / self.variance.sum()
        elements = 1 / float(np.square(shares).sum())
        return max(min(self.count / max(self.shape, default=1), elements), 1.0)

    def whole(self) -> Excess:
        ratio = math.sqrt(self.squares.sum() / self.variance.sum())
        return Excess(ratio, limit_for(self._rows(), self.expected.samples))

    def resolution(self, whole: Excess) -> float:
        """The relative error, in every element alike, at which the whole result would fail."""
        power = float(self.power.sum())
        return whole.limit * math.sqrt(self.variance.sum() / power) if power else math.inf

    def slices(self) -> Iterator[Excess]:
        """The worst slice along each axis. Thin slices are joined to their neighbours."""
        for axis, length in enumerate(self.shape):
            width = math.ceil(_SLICE_ELEMENTS * length / self.tested.size)
            if (count := length // width) < 2:
                continue
            starts = np.arange(count) * width
            squares, variance, power, worst, tested = (
                _binned(each, axis, starts)
                for each in (self.squares, self.variance, self.power, self.worst, self.tested)
            )
            if not (usable := (tested >= _SLICE_ELEMENTS) & (variance > 0)).any():
                continue
            limit = limit_for(1, self.expected.samples)
            if np.count_nonzero(usable) >= _POOLED_SLICES:
                # A few samples may all have been small, so the other slices set a floor: by their
                # relative errors and, for a slice that cancels, by their shares of their bounds.
                floors = (
                    _like_others(variance, power, usable),
                    _like_others(variance, worst, usable),
                )
                variance = np.fmax(variance, np.fmax(floors[0], _BOUND_FLOOR * floors[1]))
                limit = SLICE_LIMIT
            ratios = _ratios(np.where(usable, squares, 0.0), variance)
            at = int(ratios.argmax())
            stop = length if at == count - 1 else (at + 1) * width
            yield Excess(float(ratios[at]), limit, axis, at * width, stop)

    def record(self, excess: Excess, position: int) -> Accuracy:
        def binned(x: Floats, axis: int, bins: int) -> Floats:
            count = min(x.shape[axis], bins)
            return np.add.reduceat(x, -(-np.arange(count) * x.shape[axis] // count), axis)

        both = (self.squares, self.variance)
        profiles = [
            _ratios(*(binned(_binned(x, axis, np.arange(n)), 0, _PROFILE_BINS) for x in both))
            for axis, n in enumerate(self.shape)
        ]
        planes = (x.reshape(-1, self.shape[-1] if self.shape else 1) for x in both)
        grid = _ratios(*(binned(binned(x, 0, GRID_ROWS), 1, GRID_COLUMNS) for x in planes))
        return Accuracy(
            output=self.expected.name,
            position=position,
            shape=list(self.shape),
            ratio=number(excess.ratio),
            limit=round(excess.limit, 2),
            axis=excess.axis,
            start=excess.start,
            stop=excess.stop,
            profiles=[[number(x) for x in each.round(2)] for each in profiles],
            grid=[[number(x) for x in row] for row in grid.round(2)],
        )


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


def _binned(
    x: NDArray[np.float64] | NDArray[np.bool_], axis: int, starts: NDArray[np.int64]
) -> Floats:
    others = tuple(at for at in range(x.ndim) if at != axis)
    return np.add.reduceat(x.sum(others, float), starts)


def _ratios(squares: Floats, variance: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.sqrt(np.divide(squares, variance, np.zeros(squares.shape), where=variance > 0))


def place(excess: Excess, rank: int) -> str:
    """Where an excess is, as someone would index it."""
    if excess.axis is None:
        return ""
    part = str(excess.start) if excess.stop == excess.start + 1 else f"{excess.start}:{excess.stop}"
    return "[" + ", ".join(part if at == excess.axis else ":" for at in range(rank)) + "]"
