"""A result's elements against their expected values and bounds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference.axes import Stretch, stored
from ...reports.results import GRID_COLUMNS, GRID_ROWS, Element, Mismatch
from ...spec.dtypes import STORAGE
from ..model.case import Array, entries, first_positions
from ..model.protocol import Result
from ..model.records import number
from .expected import Expected, Keys

Mask = NDArray[np.bool_]

_LISTED = 64  # The most elements that a stored failure lists.


@dataclass(frozen=True)
class Comparison:
    """`got` has the result's stored entries, then its elements that differ from their entry."""

    expected: Expected
    result: Result

    @cached_property
    def entry(self) -> NDArray[np.int64]:
        """Which stored entry each of `got` should equal."""
        own = np.arange(len(self.expected.value))
        if self.result.positions is None or not len(self.result.positions):
            return own
        axes = self.expected.axes
        index = np.unravel_index(self.result.positions, self.expected.shape)
        at = [
            entries(x, i) if isinstance(x, Stretch) else i for x, i in zip(axes, index, strict=True)
        ]
        return np.concatenate([own, np.ravel_multi_index(at, stored(axes))])

    @cached_property
    def got(self) -> NDArray[np.float64]:
        assert self.result.packed
        values, others = self.result.packed.values.ravel(), self.result.others
        with np.errstate(invalid="ignore"):
            return (values if others is None else np.concatenate([values, others])).astype(float)

    @cached_property
    def error(self) -> NDArray[np.float64]:
        value = self._at_entries(self.expected.value)
        with np.errstate(all="ignore"):
            error = np.abs(self.got - value)
        if self.expected.keys:
            return np.where(_ties(self.expected.keys, self.got, value), 0.0, np.maximum(error, 1.0))
        if np.count_nonzero(odd := np.isnan(error)):
            same = (self.got == value) | (np.isnan(self.got) & np.isnan(value))
            error[odd] = np.where(same[odd], 0.0, math.inf)
        return np.asarray(error)

    def _at_entries(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.result.others is None else values[self.entry]

    def shares(self, bound: NDArray[np.float64], part: Mask) -> NDArray[np.float64]:
        """Each error as a multiple of its bound; 0 outside the part."""
        shares, counted = np.zeros(len(self.error)), self._at_entries(part) & (self.error > 0)
        with np.errstate(all="ignore"):
            np.divide(self.error, self._at_entries(bound), shares, where=counted)
        return shares

    def element(self, at: int, bound: NDArray[np.float64], share: float) -> Element:
        entry, axes = int(self.entry[at]), self.expected.axes
        if at < len(self.expected.value):
            where = np.unravel_index(at, stored(axes)) if axes else ()
            index = [first_positions(axis)[i] for axis, i in zip(axes, where, strict=True)]
        else:
            assert self.result.positions is not None
            position = self.result.positions[at - len(self.expected.value)]
            index = [int(i) for i in np.unravel_index(position, self.expected.shape)]
        value = float(self.expected.value[entry])
        format = STORAGE.get(self.expected.dtype)
        spacing = format.spacing(value) if format and math.isfinite(value) else 1.0
        return Element(
            index=index,
            expected=number(value),
            got=number(self.got[at]),
            bound=number(bound[entry]),
            ulps=number(float(self.error[at]) / spacing),
            share=number(share),
            wrong=bool(share > 1),
        )

    def mismatch(self, bound: NDArray[np.float64], part: Mask, position: int) -> Mismatch:
        shares = self.shares(bound, part)
        bound = np.where(part, bound, math.inf)
        whole = math.prod(self.expected.shape) <= _LISTED and len(shares) == math.prod(
            self.expected.shape
        )
        listed = range(len(shares)) if whole else np.flatnonzero(shares > 1)[:_LISTED]
        elements = [self.element(int(at), bound, shares[at]) for at in listed]
        grid = self._grid(shares > 1)
        worst = int(shares.argmax())
        return Mismatch(
            output=self.expected.name,
            position=position,
            shape=list(self.expected.shape),
            wrong=int(grid.sum()),
            worst=self.element(worst, bound, shares[worst]),
            elements=sorted(elements, key=lambda element: element.index),
            grid=grid.tolist(),
        )

    def _grid(self, wrong: Mask) -> NDArray[np.int64]:
        axes, shape = self.expected.axes, self.expected.shape
        columns = shape[-1] if shape else 1
        rows = math.prod(shape) // columns
        down, across = min(rows, GRID_ROWS), min(columns, GRID_COLUMNS)
        grid = np.zeros(down * across, np.int64)

        def count(positions: NDArray[np.int64]) -> NDArray[np.int64]:
            row, column = np.divmod(positions, columns)
            cells = row * down // rows * across + column * across // columns
            return np.bincount(cells, minlength=len(grid))

        own = len(self.expected.value)
        for index, block in Array(wrong[:own].reshape(stored(axes)), axes).chunks():
            where = list(np.atleast_1d(block).nonzero())
            if index[-1] is not ...:
                where[len(index) - 1] += index[-1].start
            grid += count(np.ravel_multi_index(where, shape or (1,)))
        if self.result.positions is not None:
            grid += count(self.result.positions[wrong[own:]])
            grid -= count(self.result.positions[wrong[self.entry[own:]]])
        return grid.reshape(down, across)


def _ties(keys: Keys, got: NDArray[np.float64], wanted: NDArray[np.float64]) -> Mask:
    """Whether each position is in range, given only once, and has the right one's key."""
    got, wanted = (each.reshape(keys.shape) for each in (got, wanted))
    valid = (got >= 0) & (got < keys.value.shape[keys.axis]) & (got == np.floor(got))
    own, right = (np.where(valid, each, 0).astype(np.intp) for each in (got, wanted))
    (a, b), bounds = (
        [np.take_along_axis(x, at, keys.axis) for at in (own, right)]
        for x in (keys.value, keys.bound)
    )
    with np.errstate(invalid="ignore"):
        equal = (a == b) | (np.isnan(a) & np.isnan(b)) | (np.abs(a - b) <= bounds[0] + bounds[1])
    order = np.argsort(got, keys.axis, kind="stable")
    is_new = np.diff(np.take_along_axis(got, order, keys.axis), axis=keys.axis, prepend=-1.0) != 0
    distinct = np.take_along_axis(is_new, np.argsort(order, keys.axis), keys.axis)
    return np.asarray(valid & equal & distinct).ravel()


def could_fail(expected: Expected, bound: NDArray[np.float64], part: Mask) -> bool:
    """Whether some bound is narrow enough that a result of zero, or of double, would fail."""
    size, room = np.abs(expected.value[part]), bound[part]
    return bool(np.count_nonzero(room < size / 2) or not np.count_nonzero(room))
