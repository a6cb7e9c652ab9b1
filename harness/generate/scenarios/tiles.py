"""Dense cases of real size, which cross a kernel's tiles in every dimension at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice, product, zip_longest
from random import Random
from typing import Any

from ...model.structure import Scope
from .. import attributes
from ..dimensions import Dimensions, dimensions
from ..extents import Form
from ..outline import Outline
from .registry import MAIN_SETTINGS, scenario
from .sweeps import alternative_dtypes

# The tiled dimensions take these sizes in turn. Each tile size from 16 to 256 is met from both
# sides and exactly, at one, two and three tiles, and no two dimensions have the same remainder.
_PAST = ((129, 67, 197), (257, 515, 261), (17, 35, 53), (97, 35, 69), (67, 385, 133))
_SHORT = ((63, 189, 123), (255, 253, 507), (47, 13, 27), (95, 61, 27), (383, 61, 123))
_WHOLE = ((192, 64, 128), (128, 384, 256), (16, 48, 32), (64, 32, 96), (256, 256, 512))
_MODEST = (67, 131, 69)

# Sizes for batch dimensions, of which the last repeats. The longer ones divide into groups.
_BATCHES = ((2, 3), (1, 2), (3, 2), (2, 4, 2), (1, 6, 2))

# A tuple of accepted sizes is no longer than this if a kernel has code for each.
_FEW_SIZES = 12


@dataclass(frozen=True)
class Tiling:
    """Makes dense outlines for one operator. Unless told, it draws their settings."""

    scope: Scope
    dtype: str
    random: Random

    @property
    def dimensions(self) -> Dimensions:
        return dimensions(self.scope.op)

    def outline(
        self, tiled: Sequence[int], batch: Sequence[int] = (), pattern: str = "normal", **more: Any
    ) -> Outline:
        """With no sizes for a `batch`, an operator that allows it gets plain matrices."""
        own = dimensions(self.scope.op, min(len(batch), 2))
        batch = batch or _BATCHES[1]
        sizes = dict(zip(own.batch, chain(batch, cycle(batch[-1:])), strict=False))
        for name, size in zip(own.tiled, cycle(tiled), strict=False):
            sizes[name] = self._accepted(name, size, sorted(set(tiled)).index(size))
        settings = attributes.settings(self.scope)[:MAIN_SETTINGS]
        pinned = self.random.choice([settings[0], self.random.choice(settings)])
        pinned = pinned | self.random.choice(attributes.flags(self.scope))
        form = Form(sizes=sizes, broadcast=False)
        return replace(Outline(form, pinned, pattern=pattern, along=own.row), **more)

    def _accepted(self, name: str, size: int, place: int) -> int:
        """A kernel that accepts only large tiles still gets one, two and three of them."""
        accepted = self.scope.domain.accepts.get(name, "")
        if isinstance(accepted, str):
            return size
        return max(size, accepted[min(place, len(accepted) - 1)])

    def long(self, name: str | None, length: int, others: Sequence[int], **more: Any) -> Outline:
        """One dimension is long, and stays so however the case is cut down to fit its cost."""
        outline = self.outline(others, **more)
        if name is None:
            return outline
        form = replace(outline.form, sizes={**outline.form.sizes, name: length})
        return replace(outline, form=form, along=name, kept=(name,))

    def each_dimension(self) -> list[str]:
        """The tiled dimensions, that of the rows first."""
        return sorted(self.dimensions.tiled, key=lambda name: name != self.dimensions.row)


def _with_batches(tiling: Tiling, table: Sequence[Sequence[int]]) -> Iterator[Outline]:
    """The largest are plain matrices where the operator allows, and the rest have batches."""
    batches = cycle(_BATCHES[::2])
    for sizes in table:
        yield tiling.outline(sizes, next(batches) if max(sizes) < 128 else ())


@scenario("The last, partial tile is dropped or unmasked, or a later tile reuses a stale one.")
def just_past_tiles(tiling: Tiling) -> Iterator[Outline]:
    return _with_batches(tiling, _PAST)


@scenario("A mask is off by one, or the padding of a nearly full tile counts as data.")
def just_short_of_tiles(tiling: Tiling) -> Iterator[Outline]:
    return _with_batches(tiling, _SHORT)


@scenario("The unmasked fast path for whole tiles is wrong, or the last whole tile is skipped.")
def whole_tiles(tiling: Tiling) -> Iterator[Outline]:
    return _with_batches(tiling, _WHOLE)


@scenario("One dimension's being a multiple of the tile is taken to hold for the others.")
def one_ragged_dimension(tiling: Tiling) -> Iterator[Outline]:
    return (tiling.long(name, 203, (64, 128)) for name in tiling.each_dimension())


@scenario("The path for square inputs, such as self-attention's, is wrong about its diagonal.")
def equal_sizes(tiling: Tiling) -> Iterator[Outline]:
    flags = attributes.flags(tiling.scope)
    for size, each in product((133, 192), (flags[-1], flags[0])[: len(flags)]):
        yield tiling.outline([size]).pinning(each)


@scenario("A batch or a head reads another's data, or heads are put in the wrong groups.")
def batches_and_heads(tiling: Tiling) -> Iterator[Outline]:
    if tiling.dimensions.batch or dimensions(tiling.scope.op, 1).batch:
        yield from (tiling.outline((35, 69, 33), batch) for batch in _BATCHES[::-1])


@scenario("An input that is broadcast over the batch is read with a stride, or summed back wrong.")
def broadcast_batches(tiling: Tiling) -> Iterator[Outline]:
    runs = [input.patterns[0].run for input in tiling.scope.op.inputs]
    for batch in _BATCHES[:3] if runs.count("#...") > 1 else ():
        outline = tiling.outline((35, 69, 33), batch)
        yield replace(outline, form=replace(outline.form, broadcast=True))


@scenario("One flag, option or optional input is handled rightly only within the first tile.")
def each_setting_across_tiles(tiling: Tiling) -> Iterator[Outline]:
    scope = tiling.scope
    usual, *others = attributes.settings(scope)[:MAIN_SETTINGS]
    has_options = any(input.optional and input.name in scope.free for input in scope.op.inputs)
    for flags, optional in product(attributes.flags(scope), (False, True)[: 1 + has_options]):
        yield tiling.outline(_MODEST, pinned=usual | flags, optional=optional)
    yield from (tiling.outline(_MODEST, pinned=setting) for setting in others if setting != usual)


@scenario("A kernel has code of its own for each size that it accepts, and one is wrong.")
def each_accepted_size(tiling: Tiling) -> Iterator[Outline]:
    for name, sizes in tiling.scope.domain.accepts.items():
        is_listed = not isinstance(sizes, str) and len(sizes) <= _FEW_SIZES
        if is_listed and name in tiling.scope.op.dimensions:
            yield from (tiling.long(name, int(size), _MODEST) for size in sizes)


@scenario("A row no longer fits one block, and the looping or split path is wrong.")
def one_long_dimension(tiling: Tiling) -> Iterator[Outline]:
    yield from (tiling.long(name, 4099, (17, 19, 21)) for name in tiling.each_dimension())
    yield from (tiling.long(name, 32771, (2, 3)) for name in tiling.each_dimension())
    yield from (tiling.long(name, 67, (17, 19, 21)) for name in tiling.dimensions.batch)


@scenario("A few large channels swamp a narrow accumulator or a shared scale.")
def outlier_channels(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.long(tiling.dimensions.row, 521, (33, 67), pattern="outlier_channels")


@scenario("A variance taken as a difference of squares cancels, or an exponential overflows.")
def large_mean(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.long(tiling.dimensions.row, 389, (33, 67), pattern="large_mean")


@scenario("The maximum is not subtracted, or that of one tile stands for the whole row.")
def peaked_logits(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.outline((67, 261, 133), pattern="peaked")


@scenario("What was accumulated so far is not rescaled when a later tile raises the maximum.")
def late_extremes(tiling: Tiling) -> Iterator[Outline]:
    return (tiling.long(name, 389, (19, 33), pattern="growing") for name in tiling.each_dimension())


@scenario("While a lane or a tile has seen only -inf, it computes -inf - -inf.")
def masked_runs(tiling: Tiling) -> Iterator[Outline]:
    if any(input.maskable for input in tiling.scope.op.inputs):
        for length, rows in ((8197, 5), (389, 17), (32771, 5), (1024, 5)):
            yield tiling.long(tiling.dimensions.row, length, [rows], pattern="masked_runs")


@scenario("Partial sums of a split reduction are rounded, and then they cancel.")
def cancelling_blocks(tiling: Tiling) -> Iterator[Outline]:
    for name in tiling.each_dimension():
        yield tiling.long(name, 1031, (5, 17), pattern="cancelling")


@scenario("A 16-bit accumulator stops growing, in a reduction or in a weight's gradient.")
def many_positive_terms(tiling: Tiling) -> Iterator[Outline]:
    for name in reversed(tiling.each_dimension()):
        yield tiling.long(name, 4133, (5, 9), pattern="positive", optional=True)


@scenario("Sums of small integers are exact, so that one lost or doubled product shows.")
def small_integers(tiling: Tiling) -> Iterator[Outline]:
    for sizes in ((67, 133, 197), (197, 69, 131)):
        yield tiling.outline(sizes, pattern="small_integers")


@scenario("An exact tie is rounded the wrong way, or a value is truncated.")
def rounding_ties(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.outline((19, 131, 35), pattern="halves")


@scenario("The squares of activations in the hundreds, or their sum, overflow float16.")
def activations_in_hundreds(tiling: Tiling) -> Iterator[Outline]:
    if tiling.dtype == "float16":
        yield tiling.outline((19, 131, 35), pattern="hundreds")


@scenario("Tiles after the first are loaded with a stride that only a contiguous tensor has.")
def strided_tiles(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.outline(_MODEST, layouts=("padded",))
    yield tiling.outline(_MODEST, layouts=("fortran",), layout_target="one")
    yield tiling.outline((35, 69, 33), _BATCHES[0], layouts=("permuted",))
    yield tiling.outline(_MODEST, layouts=("sliced",), layout_target="out_grad")


@scenario("An input of another allowed dtype is addressed with the wrong element size.")
def other_dtypes_across_tiles(tiling: Tiling) -> Iterator[Outline]:
    for dtypes in alternative_dtypes(tiling.scope, tiling.dtype):
        yield tiling.outline(_MODEST, dtypes=dtypes, optional=True)


_SCENARIOS = (
    just_past_tiles,
    small_integers,
    one_long_dimension,
    masked_runs,
    whole_tiles,
    batches_and_heads,
    just_short_of_tiles,
    many_positive_terms,
    activations_in_hundreds,
    peaked_logits,
    large_mean,
    equal_sizes,
    strided_tiles,
    rounding_ties,
    other_dtypes_across_tiles,
    each_accepted_size,
    late_extremes,
    outlier_channels,
    cancelling_blocks,
    one_ragged_dimension,
    broadcast_batches,
)


def dense_cases(scope: Scope, dtype: str, seed: str) -> Iterator[Outline]:
    """The scenarios take turns, so that any first few are varied. Each setting comes early."""
    tiling = Tiling(scope, dtype, Random(seed))
    rounds = zip_longest(*(each(tiling) for each in _SCENARIOS))
    first = chain(*islice(rounds, 1))
    return filter(
        None, chain(first, each_setting_across_tiles(tiling), chain.from_iterable(rounds))
    )


@scenario("A kernel is wrong at the very sizes that its user asked for.")
def given_shape(scope: Scope, dtype: str, patterns: Sequence[str]) -> Iterator[Outline]:
    """Dimensions that the user leaves out are modest, and only they may shrink."""
    tiling = Tiling(scope, dtype, Random(0))
    flags = attributes.flags(scope)
    options = [(patterns[0], each, False) for each in (flags[0], flags[-1])[: len(flags)]]
    options += [(pattern, {}, True) for pattern in patterns[1:]]
    for (pattern, pinned, optional), sizes in product(options, scope.shapes):
        outline = tiling.outline(_MODEST, pattern=pattern, pinned=pinned, optional=optional)
        form = replace(outline.form, sizes={**outline.form.sizes, **sizes})
        yield replace(outline, form=form, kept=tuple(sizes))
