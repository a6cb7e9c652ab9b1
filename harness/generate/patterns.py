"""Values like a model's, for dense tensors. Each is a recipe, so that a failure stays small."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from ...reports.recipes import EditRecord, Span
from ...spec.dtypes import Format


@dataclass(frozen=True)
class Operand:
    """A real-valued input. A pattern runs along its `axis`, if it has that dimension.

    The input that `leads` is the first to have it.
    """

    shape: tuple[int, ...]
    axis: int | None
    leads: bool
    format: Format

    @property
    def length(self) -> int:
        return 1 if self.axis is None else self.shape[self.axis]

    def part(self, start: int, stop: int, step: int = 1) -> list[Span]:
        """The same slice of every row."""
        along = (start, stop, step)
        return [along if at == self.axis else (0, size, 1) for at, size in enumerate(self.shape)]

    @property
    def across(self) -> int | None:
        """The longest of the other axes, along which the rows follow each other."""
        others = (at for at in range(len(self.shape)) if at != self.axis)
        return max(others, key=self.shape.__getitem__, default=None)

    def rows(self, first: int, step: int, part: tuple[int, int] | None = None) -> list[Span]:
        """One row in every `step`, or the same `part` of each."""
        region = self.part(*part or (0, self.length))
        if self.across is not None:
            region[self.across] = (first, self.shape[self.across], step)
        return region


Edits = Iterator[EditRecord]


@dataclass(frozen=True)
class Texture:
    """Inputs and cotangents come from one distribution, and then each input gets its `edits`.

    The pattern `is_random` if its values stay continuous, independent and of both signs or of
    varied size, so that rounding errors behave as noise.
    """

    edits: Callable[[Operand], Edits] | None = None
    is_random: bool = False
    is_finite: bool = True
    distribution: Literal["normal", "uniform", "integers"] = "normal"
    low: float = 0.0
    high: float = 1.0


def _times(factor: float) -> Callable[[Operand], Edits]:
    def edits(operand: Operand) -> Edits:
        if operand.leads:
            yield EditRecord(action="multiply", value=factor)

    return edits


def _outlier_channels(operand: Operand) -> Edits:
    """Every 61st channel is 32 times as large. That is a prime, so they fall in every lane."""
    if operand.leads:
        yield EditRecord(action="multiply", value=32.0, region=operand.part(5, operand.length, 61))


def _large_mean(operand: Operand) -> Edits:
    """The mean takes a third of the significant bits, and its square two thirds."""
    if operand.leads:
        yield EditRecord(action="add", value=float(1 << (operand.format.bits + 1) // 3))


def _far_below_zero(operand: Operand) -> Edits:
    """The exponential of each value underflows in float32."""
    if operand.leads:
        yield EditRecord(action="add", value=-128.0)


def _negative_products(operand: Operand) -> Edits:
    """Dot products over the root of their length, as attention's scores are, lie near -144."""
    if operand.leads:
        yield EditRecord(action="set", value=-32 / math.sqrt(operand.length))


def _scattered_products(operand: Operand) -> Edits:
    """The same near -128, but random: in bfloat16 only the accuracy test can judge such scores."""
    yield EditRecord(action="multiply", value=0.25)
    yield EditRecord(action="add", value=-32 / math.sqrt(operand.length) if operand.leads else 4.0)


def _late_spikes(operand: Operand) -> Edits:
    """One late element of most rows is so far above the rest that its exponential overflows."""
    length = operand.length
    for turn, at in enumerate((length - 1, 2 * length // 3) if operand.leads else ()):
        yield EditRecord(action="add", value=128.0, region=operand.rows(turn, 3, (at, at + 1)))


def _offset_terms(operand: Operand) -> Edits:
    """The first input varies little and later ones have a mean, so that a weighted sum grows."""
    if operand.axis is not None:
        action: Literal["multiply", "add"] = "multiply" if operand.leads else "add"
        yield EditRecord(action=action, value=0.25 if operand.leads else 2.0)


def _one_nan_row(operand: Operand) -> Edits:
    """One row in 16 starts with a NaN, which a read past the end of the row before meets."""
    if operand.leads:
        yield EditRecord(action="set", value="nan", region=operand.rows(1, 16, (0, 1)))


def _unequal_rows(operand: Operand) -> Edits:
    """Rows have other scales and means than their neighbours, in cycles that divide no tile."""
    if operand.leads and operand.across is not None:
        yield EditRecord(action="add", value=1.0, region=operand.rows(2, 7))
        yield EditRecord(action="multiply", value=4.0, region=operand.rows(1, 3))
        yield EditRecord(action="multiply", value=2.0**-5, region=operand.rows(0, 5))


def _nearly_tied(operand: Operand) -> Edits:
    """Values near 1 that differ only in their last few bits."""
    if operand.leads:
        yield EditRecord(action="multiply", value=8 * operand.format.spacing(1.0))
        yield EditRecord(action="add", value=1.5)


def _growing(operand: Operand) -> Edits:
    """Each third of a row is twice as large as the one before, so its extremes come late."""
    if operand.axis is not None:
        for start in (operand.length // 3, 2 * operand.length // 3):
            yield EditRecord(
                action="multiply", value=2.0, region=operand.part(start, operand.length)
            )


def _cancelling(operand: Operand) -> Edits:
    """A block of large terms, then their negatives, then a few small ones that make the sum."""
    if operand.axis is None:
        return
    size = operand.length * 7 // 16
    first, second = operand.part(0, size), operand.part(size, 2 * size)
    if operand.leads:
        yield EditRecord(action="add", value=16.0, region=first)
    sign = -1.0 if operand.leads else 1.0
    yield EditRecord(action="copy", value=sign, region=second, source=first)


def _masked_runs(operand: Operand) -> Edits:
    """Rows take turns: -inf at the first element, the start, the middle or the end, or nowhere."""
    if not operand.leads:
        return
    length, quarter = operand.length, operand.length // 4
    runs = [
        (0, min(1, length - 1)),
        (0, 3 * quarter),
        (quarter, 3 * quarter),
        (quarter + 1, length),
    ]
    for turn, run in enumerate(runs[1:2] if operand.across is None else runs):
        yield EditRecord(action="set", value="-inf", region=operand.rows(turn, len(runs) + 1, run))


def _halves(operand: Operand) -> Edits:
    """Multiples of 1/2, beside inputs of 1 that keep them so."""
    yield EditRecord(action="multiply", value=0.5) if operand.leads else _ONES


_ONES = EditRecord(action="set", value=1.0)

PATTERNS = {
    "normal": Texture(is_random=True),
    "outlier_channels": Texture(_outlier_channels, is_random=True),
    "large_mean": Texture(_large_mean, is_random=True),
    "peaked": Texture(_times(32.0), is_random=True),  # Some pass 88, where float32's exp overflows.
    "hundreds": Texture(_times(128.0), is_random=True),
    "growing": Texture(_growing, is_random=True),
    "unequal_rows": Texture(_unequal_rows, is_random=True),
    "thousandths": Texture(_times(2.0**-9), is_random=True),
    "far_below_zero": Texture(_far_below_zero, distribution="uniform", low=0.5, high=1.5),
    "negative_products": Texture(_negative_products, distribution="integers", low=4, high=5),
    "scattered_products": Texture(_scattered_products, is_random=True),
    "late_spikes": Texture(_late_spikes),
    "offset_terms": Texture(_offset_terms, is_random=True),
    "nearly_tied": Texture(_nearly_tied),
    "cancelling": Texture(_cancelling),
    "masked_runs": Texture(_masked_runs, is_finite=False),
    "one_nan_row": Texture(_one_nan_row, is_finite=False),
    # A matrix unit truncates, so on terms of one sign its errors are a bias and not noise.
    "positive": Texture(distribution="uniform", low=0.5, high=1.5),
    "small_integers": Texture(distribution="integers", low=-2, high=2),
    "halves": Texture(_halves, distribution="integers", low=-64, high=64),
}
