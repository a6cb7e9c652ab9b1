"""A kernel's result against the oracle's estimate: at each element, by slices, and as a whole.

An element's allowed error is the largest of its own, its row's, and the median row's. A right
kernel may group its steps otherwise than the reference, and so not share an element's luck.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ....reports.results import Accuracy, Element, Mismatch
from ...checks.accuracy import Errors, Excess, grid_of
from ...model.records import number
from ..calls import dtype_name, is_continuous, is_real
from ..memory import identical
from .noise import unit
from .oracle import TIE_GAIN, Estimate, distance
from .shadow import MASKED

# How many times its allowed error one element may be off, if the reference is elementwise and if
# it has sums. Right attention kernels reach 31 on a GPU.
_ELEMENTWISE_LIMIT, _SUMMED_LIMIT = 12.0, 48.0
# A result that no step rounds may be off by a unit in the last place, or in float32 by a few.
_EXACT_ULPS, _WIDE_ULPS = 1, 4
# A row has at least this many elements. Shorter ones are joined along the axes before them.
_ROW = 32
# Each row of a gradient is allowed the error that this share of its rows stays within.
_GRADIENT_QUANTILE = 0.9
# A value this large, and this many times the usual ones, is a mask and sets no other's error.
_MASK_SIZE, _MASK_RATIO = -MASKED, 1000.0
# A row's reach is a jump, and no mere rounding to a quantum, from this many times its error.
_JUMP = 4 * TIE_GAIN
# Of the rows that a tie can move, this share may be wrong, since the search for ties misses some.
_MISSED_TIES = 0.02
# A failure this many times over its limit, in so many rows more than ties can explain, is clear.
# A small result needs this many noisy runs for that.
_CLEAR_SHARE, _CLEAR_ROWS, _CLEAR_SAMPLES = 30.0, 16, 3
# No precision explains errors of this share of the values. Nor does it a factor on all of them that
# is this far from 1, and leaves only this share of the error.
_GROSS, _FACTOR, _BESIDES_FACTOR = 0.3, 2.0**-6, 0.1
# Against the reference's own result alone, a kernel may be off by this many roundings.
_OWN_RESULT_ROUNDINGS = 4
_LISTED = 64
_BLOCK = 1 << 15  # This many elements stay in a processor's cache.


def is_close(got: Tensor, native: Tensor) -> bool:
    """Whether every element is the reference's own, or within a rounding of it."""
    if identical(got, native):
        return True
    if not is_continuous(native):
        return False
    room, wide = _last_place(native.dtype), torch.promote_types(native.dtype, torch.float32)
    size = _BLOCK if native.is_cpu else native.numel()
    for a, b in zip(got.flatten().split(size), native.flatten().split(size), strict=True):
        b = b.to(wide)
        if (
            not ((a.to(wide) - b).abs() <= room * b.abs().nan_to_num_(0, 0))
            .logical_or_(a == b)
            .all()
        ):
            return False
    return True


def _last_place(dtype: torch.dtype) -> float:
    return float(torch.finfo(dtype).eps * (_EXACT_ULPS if dtype.itemsize == 2 else _WIDE_ULPS))


@dataclass(frozen=True)
class Comparison:
    """`got` has the estimate's shape and dtype.

    With `non_finite`, the reference's NaNs and infinities must be matched. Otherwise they are not
    judged, apart from infinities if those are `meant`, and an infinity of the other sign.
    """

    name: str
    got: Tensor
    estimate: Estimate
    non_finite: bool
    infinities_meant: bool = False
    is_gradient: bool = False

    def _rows(self, x: Tensor) -> Tensor:
        width = 1
        for size in reversed(self.got.shape):
            width *= size if width < _ROW else 1
        return x.reshape(-1, width)

    @cached_property
    def _judged(self) -> Tensor | None:
        """Which elements count. None if all do."""
        each = self.estimate
        if not is_continuous(each.native):
            return None
        parts = (each.value, each.native, each.variance)
        if all(x is None or x.sum(dtype=each.value.dtype).isfinite() for x in parts):
            return None
        # NaN beside a number of the reference's is memory that it left unwritten, or an open row.
        judged = ~each.value.isnan() | each.native.isnan()
        if each.variance is not None:
            judged &= each.variance.isfinite() | ~each.value.isfinite()
        if self.non_finite:
            return judged & ((distance(self.got, each.native) > 0) | each.native.isfinite())
        is_meant = each.native.isinf() & (each.native == each.value)
        is_meant &= (self.got == -each.native) | self.infinities_meant
        return judged & ((each.native.isfinite() & each.value.isfinite()) | is_meant)

    def _where_judged(self, x: Tensor) -> Tensor:
        return x if self._judged is None else x.masked_fill_(~self._judged, 0.0)

    @cached_property
    def _size(self) -> Tensor:
        return self.estimate.value.abs().double().nan_to_num_(0, 0)

    @cached_property
    def _spread(self) -> tuple[Tensor, Tensor]:
        """By rows: each element's variance, and the one by which its error is weighed."""
        each, dtype = self.estimate, self.got.dtype
        least = torch.finfo(dtype).tiny * (torch.finfo(dtype).eps if dtype == torch.float16 else 1)
        rate = unit(dtype) * (_OWN_RESULT_ROUNDINGS if each.value is each.native else 1)
        variance = (self._size * rate).square_()
        native = distance(each.native, each.value).nan_to_num_(0, 0).square_()
        variance = torch.maximum(variance, native, out=variance)
        if each.variance is not None:
            variance = torch.maximum(variance, each.variance.nan_to_num(0, 0), out=variance)
        variance, is_mask = self._rows(self._where_judged(variance)), self._masks()
        usual = variance if is_mask is None else variance.masked_fill(is_mask, 0.0)
        floor = usual.mean(1, keepdim=True)
        floor.clamp_(min=max(self._usual(floor[floor > 0]), least**2, 1e-300))
        if each.reach is not None:
            jumps = self._rows(each.reach).nan_to_num(0, 0).square().mean(1, keepdim=True)
            floor = torch.where(jumps > _JUMP**2 * floor, jumps, floor)
        variance = torch.maximum(variance, floor, out=variance)
        return variance, floor if is_mask is None else torch.where(is_mask, variance, floor)

    def _usual(self, rows: Tensor) -> float:
        """The variance that any row is allowed, given each row's own.

        A gradient's rows cancel to very different degrees, and differently in another grouping.
        """
        if not len(rows):
            return 0.0
        share = _GRADIENT_QUANTILE if self.is_gradient else 0.5
        usual = float(rows.kthvalue(math.ceil(share * len(rows))).values)
        return max(usual, float(rows.mean())) if self.is_gradient and not self.non_finite else usual

    def _masks(self) -> Tensor | None:
        size = self._rows(self._size)
        if size.max() < _MASK_SIZE:
            return None
        usual = size[(size < _MASK_SIZE) & (size > 0)]
        least = _MASK_RATIO * float(usual.mean()) if len(usual) else math.inf
        return size >= min(max(_MASK_SIZE, least), torch.finfo(self.got.dtype).max / 4)

    @cached_property
    def _bound(self) -> Tensor:
        """By rows, how far each element may be off."""
        each = self.estimate
        if not is_continuous(each.native):
            return self._rows(distance(each.native, each.value))
        if each.exact:
            bound = self._size * _last_place(self.got.dtype) + torch.finfo(torch.float32).tiny
            return self._rows(bound + distance(each.native, each.value).nan_to_num_(0, 0))
        return self._spread[0].sqrt().mul_(_SUMMED_LIMIT if each.summed else _ELEMENTWISE_LIMIT)

    @cached_property
    def _error(self) -> Tensor:
        """By rows, each element's error beyond what a tie explains."""
        each = self.estimate
        error = self._where_judged(distance(self.got, each.value))
        if each.reach is not None:
            error = (error - each.reach).nan_to_num_(0, torch.inf).clamp_(min=0)
        return self._rows(error)

    @cached_property
    def _shares(self) -> Tensor:
        """By rows, each error over its bound. Rows that a missed tie may explain have none."""
        shares = (self._error / self._bound).nan_to_num_(0, torch.inf)
        if excused := int(_MISSED_TIES * self._jumping_rows):
            worst = shares.amax(1).masked_fill_(self._error.isinf().any(1), 0.0).topk(excused)
            shares[worst.indices] = self._error[worst.indices] = 0.0
        return shares

    @cached_property
    def _jumping_rows(self) -> int:
        reach = self.estimate.reach
        return 0 if reach is None else int((self._rows(reach) > 0).any(1).sum())

    @cached_property
    def _errors(self) -> Errors:
        variance, scale = self._spread
        shape, judged = self.got.shape, self._judged
        tested = (
            self.got.new_ones((), dtype=torch.int32).expand(shape) if judged is None else judged
        )
        squares = self._error.square().div_(scale).view(shape)
        variance = self._where_judged((variance / scale).view(shape))
        return Errors(self.name, squares, variance, tested, max(self.estimate.samples, 12))

    @cached_property
    def _element_share(self) -> float:
        return float(self._shares.max()) if self.got.numel() else 0.0

    @cached_property
    def excess(self) -> Excess | None:
        """The worst ratio of root-mean-square errors, unless single elements already decide."""
        is_rounded = is_continuous(self.got) and not self.estimate.exact
        if not (
            is_rounded and self.got.numel() and self._element_share <= 1 and self._errors.count
        ):
            return None
        return max((self._errors.whole(), *self._errors.slices()), key=lambda each: each.share)

    @property
    def share(self) -> float:
        """The largest error as a multiple of its limit. Over 1, the result is wrong."""
        return max(self._element_share, self.excess.share if self.excess else 0.0)

    def is_clear(self, decides: bool) -> bool:
        """Whether no better estimate would excuse it."""
        least = 1 if self.got.numel() >= _BLOCK else _CLEAR_SAMPLES
        if self.share < _CLEAR_SHARE or self.estimate.samples < least:
            return False
        wrong = int((self._shares > 1).any(1).sum())
        has_ties = self.estimate.reach is not None
        return not decides or (has_ties and wrong > _CLEAR_ROWS + self._jumping_rows)

    @property
    def is_gross(self) -> bool:
        error, size = self._error.flatten(), self._where_judged(self._size.clone()).flatten()
        factor = error.dot(size) / size.dot(size)
        is_scaled = (error - factor * size).norm() < _BESIDES_FACTOR * error.norm()
        return bool(error.sum() > _GROSS * size.sum() or (is_scaled and factor > _FACTOR))

    def accuracy(self, position: int) -> Accuracy | None:
        return self.excess and self._errors.record(self.excess, position)

    def mismatch(self, position: int) -> Mismatch:
        """For a failure of the whole or of a slice, it shows the elements that are furthest off."""
        shares = self._shares.flatten()
        wrong = shares > 1 if self._element_share > 1 else shares >= shares.max() / 2
        listed = torch.arange(len(shares)) if len(shares) <= _LISTED else wrong.nonzero()[:_LISTED]
        return Mismatch(
            output=self.name,
            position=position,
            shape=list(self.got.shape),
            wrong=int(wrong.sum()),
            worst=self._element(int(shares.argmax()), True),
            elements=[self._element(at, bool(wrong[at])) for at in listed.flatten().tolist()],
            grid=grid_of(wrong.view(self.got.shape)).astype(int).tolist(),
            dtype=dtype_name(self.got.dtype),
        )

    def _element(self, at: int, wrong: bool) -> Element:
        index, rest = list[int](), at
        for size in reversed(self.got.shape):
            rest, own = divmod(rest, size)
            index.insert(0, own)
        expected, got = (x[tuple(index)].item() for x in (self.estimate.value, self.got))
        error = float(self._error.flatten()[at])
        if isinstance(expected, complex):
            is_along = abs((expected - got).real) >= abs((expected - got).imag)
            expected, got = (x.real if is_along else x.imag for x in (expected, got))
        spacing = 1.0
        if is_continuous(self.got) and math.isfinite(expected):
            size = max(abs(expected), torch.finfo(self.got.dtype).tiny)
            spacing = torch.finfo(self.got.dtype).eps * 2.0 ** math.floor(math.log2(size))
        return Element(
            index=index,
            expected=number(expected if is_real(self.got) else int(expected)),
            got=number(got if is_real(self.got) else int(got)),
            bound=number(float(self._bound.flatten()[at])),
            ulps=number(error / spacing),
            share=number(float(self._shares.flatten()[at])),
            wrong=wrong,
        )
