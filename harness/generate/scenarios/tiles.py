"""Dense cases of real size, which cross a kernel's tiles in every dimension at once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, cycle, islice, permutations, product, zip_longest
from random import Random

from ....spec import Axis
from ...model.structure import Scope
from .. import attributes
from ..attributes import MAIN_SETTINGS
from ..dimensions import dimensions
from ..outline import Outline
from ..tiling import BATCHES, Tiling
from .registry import scenario
from .sweeps import alternative_dtypes

# The tiled dimensions take these sizes in turn. Each tile size from 16 to 256 is met from both
# sides and exactly, at one, two and three tiles, and no two dimensions have the same remainder.
_PAST = ((129, 67, 197), (257, 515, 261), (17, 35, 53), (97, 35, 69), (67, 385, 133))
_SHORT = ((63, 189, 123), (255, 253, 507), (47, 13, 27), (95, 61, 27), (383, 61, 123))
_WHOLE = ((192, 64, 128), (128, 384, 256), (16, 48, 32), (64, 32, 96), (256, 256, 512))
_MEDIUM_SIZES = (67, 131, 69)

# A case whose whole point is its size gets this many shares of the time, to another's one.
_SIZE_SHARES = 4

# So many cases draw all their attributes at once.
_COMBINATIONS = 6

# A tuple of accepted sizes is no longer than this if a kernel has code for each.
_FEW_SIZES = 12


def _with_batches(tiling: Tiling, table: Sequence[Sequence[int]]) -> Iterator[Outline]:
    """The largest are plain matrices where the operator allows, and the rest have batches."""
    batches = cycle(BATCHES[:2])
    for sizes in table:
        yield tiling.outline(sizes, next(batches) if max(sizes) < 128 else (), shares=_SIZE_SHARES)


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
    for size, each in product((133, 192, 261), (flags[-1], flags[0])[: len(flags)]):
        yield tiling.outline([size], shares=_SIZE_SHARES).pinning(each)


@scenario("A batch or a head reads another's data, or heads are put in the wrong groups.")
def batches_and_heads(tiling: Tiling) -> Iterator[Outline]:
    if tiling.dimensions.batch or dimensions(tiling.scope.op, 1).batch:
        yield from (tiling.outline((35, 69, 33), batch) for batch in BATCHES[:1:-1])


@scenario("An input that is broadcast over the batch is read with a stride, or summed back wrong.")
def broadcast_batches(tiling: Tiling) -> Iterator[Outline]:
    runs = [input.patterns[0].run for input in tiling.scope.op.inputs]
    for batch in BATCHES[:3] if runs.count("#...") > 1 else ():
        outline = tiling.outline((35, 69, 33), batch)
        yield replace(outline, form=replace(outline.form, broadcast=True))


@scenario("One flag, option or optional input is handled rightly only within the first tile.")
def each_setting_across_tiles(tiling: Tiling) -> Iterator[Outline]:
    scope = tiling.scope
    usual, *others = attributes.settings(scope)[:MAIN_SETTINGS]
    has_options = any(input.optional and input.name in scope.free for input in scope.op.inputs)
    for flags, optional in product(attributes.flags(scope), (False, True)[: 1 + has_options]):
        yield tiling.outline(_MEDIUM_SIZES, pinned=usual | flags, optional=optional)
    for setting, flags in zip(others, cycle(attributes.flags(scope)[::-1]), strict=False):
        if setting != usual:
            yield tiling.outline(_MEDIUM_SIZES, pinned=flags | setting)


@scenario("Two attributes are each handled rightly alone, but not together.")
def combined_settings(tiling: Tiling) -> Iterator[Outline]:
    scope = tiling.scope
    varied = [each for each in scope.op.attributes if each.name in scope.free and each.boundary]
    for _ in range(_COMBINATIONS * (len(varied) > 1)):
        setting = {each.name: tiling.random.choice(each.boundary) for each in varied}
        yield tiling.outline((69, 35, 131)).pinning(setting)


@scenario("A convention for unequal sizes, such as where a diagonal lies, holds in one tile only.")
def conventions_across_tiles(tiling: Tiling) -> Iterator[Outline]:
    for sizes in ((67, 35, 133), (133, 35, 67), (1, 35, 133)):
        outline = tiling.outline(sizes, pinned=attributes.flags(tiling.scope)[-1])
        if not tiling.is_core(outline):
            yield outline


@scenario("Tiles are visited in groups or split among programs, and some are missed or misplaced.")
def many_tiles(tiling: Tiling) -> Iterator[Outline]:
    """More than nine tiles of 128 in one dimension, and more than one in another."""
    for name in reversed(tiling.each_dimension(limited=False)):
        yield tiling.long(name, 1163, (133, 35, 133), shares=_SIZE_SHARES)


@scenario("The path for a single row, column or query, as in decoding, is wrong.")
def one_dimension_of_one(tiling: Tiling) -> Iterator[Outline]:
    for name in tiling.dimensions.tiled:
        yield replace(tiling.long(name, 1, (259, 67, 389)), along=tiling.dimensions.row)


@scenario("With one row or query, the long dimension is split among programs and a part is lost.")
def one_by_long(tiling: Tiling) -> Iterator[Outline]:
    for long, one in permutations(tiling.each_dimension(limited=False), 2):
        outline = tiling.without_options(tiling.long(long, 2053, (19, 33)))
        form = replace(outline.form, sizes={**outline.form.sizes, one: 1})
        yield replace(outline, form=form, kept=(long, one))


@scenario("A kernel is wrong when a row exactly fills its largest block, or passes it by one.")
def power_of_two_rows(tiling: Tiling) -> Iterator[Outline]:
    for length, name in product((4097, 1024, 4096, 2049, 16384), tiling.each_dimension()[:1]):
        yield tiling.long(name, length, (3, 5))


@scenario("The path for an axis with others on both sides of it, or with none, is wrong.")
def other_ranks(tiling: Tiling) -> Iterator[Outline]:
    op = tiling.scope.op
    if any(isinstance(each, Axis) and each.name in tiling.scope.free for each in op.attributes):
        for along in dimensions(op, 1).tiled[:1]:
            yield tiling.outline((133, 67), (3,), along=along)
    if dimensions(op, -1) != tiling.dimensions:
        yield tiling.outline((1031, 67), extra_axes=-1)


@scenario("A kernel has code of its own for each size that it accepts, and one is wrong.")
def each_accepted_size(tiling: Tiling) -> Iterator[Outline]:
    for name, sizes in tiling.scope.domain.accepts.items():
        is_listed = not isinstance(sizes, str) and len(sizes) <= _FEW_SIZES
        if is_listed and name in tiling.scope.op.dimensions:
            yield from (tiling.long(name, int(size), _MEDIUM_SIZES) for size in sizes)


@scenario("A row no longer fits one block, and the looping or split path is wrong.")
def one_long_dimension(tiling: Tiling) -> Iterator[Outline]:
    names = tiling.each_dimension(limited=False)
    yield from (tiling.long(name, 4099, (17, 19, 21)) for name in names)
    yield from (tiling.long(name, 32771, (2, 3)) for name in names)
    yield from (tiling.long(name, 67, (17, 19, 21)) for name in tiling.dimensions.batch)


@scenario("A few large channels swamp a narrow accumulator or a shared scale.")
def outlier_channels(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.long(tiling.dimensions.row, 521, (33, 67), pattern="outlier_channels")


@scenario("A variance taken as a difference of squares cancels, or an exponential overflows.")
def large_mean(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.long(tiling.dimensions.row, 389, (33, 67), pattern="large_mean")


@scenario("A row is given the mean, scale or maximum of another row, or of its whole tile.")
def unequal_rows(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.outline((133, 69, 131), pattern="unequal_rows")


@scenario("An epsilon is missing, misplaced or rounded, which only small activations show.")
def small_activations(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.outline((19, 261, 35), pattern="thousandths")


@scenario("A running maximum starts from 0, or the padding of a tile is 0 where it should be -inf.")
def far_below_zero(tiling: Tiling) -> Iterator[Outline]:
    if len(tiling.dimensions.tiled) > 2:
        pattern = "scattered_products" if tiling.dtype == "bfloat16" else "negative_products"
        outline = tiling.long(tiling.dimensions.row, 16, (19, 69), pattern=pattern)
        yield tiling.without_options(outline)
    yield tiling.outline((19, 131, 69), pattern="far_below_zero")


@scenario("The maximum of the first tile stands for the whole row, and a later element overflows.")
def late_spikes(tiling: Tiling) -> Iterator[Outline]:
    for length, name in product((4101, 389), tiling.each_dimension()[:1]):
        yield tiling.without_options(tiling.long(name, length, (7, 9), pattern="late_spikes"))


@scenario("The tail of a tile is multiplied by zero and not masked, so another row's NaN gets in.")
def nan_in_some_rows(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.outline((35, 69, 37), pattern="one_nan_row")


@scenario("A weighted sum is rounded to 16 bits after each block, and its error grows with length.")
def long_weighted_sum(tiling: Tiling) -> Iterator[Outline]:
    """In float32 the terms' common sign would make a matrix unit's truncation look like a fault."""
    if tiling.dtype in ("float16", "bfloat16") and len(tiling.dimensions.tiled) > 2:
        for name in tiling.each_dimension(limited=False):
            outline = tiling.long(name, 4133, (9, 17), pattern="offset_terms", shares=_SIZE_SHARES)
            yield tiling.without_options(outline)


@scenario("Values are compared by their leading bits only, so that near ties count as ties.")
def near_ties(tiling: Tiling) -> Iterator[Outline]:
    yield tiling.long(tiling.dimensions.row, 6151, (5, 7), pattern="nearly_tied")


@scenario("The maximum is not subtracted before an exponential.")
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
    for name in tiling.each_dimension():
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
    yield tiling.outline(_MEDIUM_SIZES, layouts=("padded",))
    yield tiling.outline(_MEDIUM_SIZES, layouts=("fortran",), layout_target="one")
    yield tiling.outline((35, 69, 33), BATCHES[0], layouts=("permuted",))
    yield tiling.outline(_MEDIUM_SIZES, layouts=("sliced",), layout_target="out_grad")


@scenario("An input of another allowed dtype is addressed with the wrong element size.")
def other_dtypes_across_tiles(tiling: Tiling) -> Iterator[Outline]:
    others = alternative_dtypes(tiling.scope, tiling.dtype)
    yield from (tiling.outline(_MEDIUM_SIZES, dtypes=dtypes, optional=True) for dtypes in others)


@scenario("The path for 8-bit floats is wrong past its first few tiles.")
def long_in_8_bit_floats(tiling: Tiling) -> Iterator[Outline]:
    for name, dtypes in product(
        tiling.each_dimension(), alternative_dtypes(tiling.scope, tiling.dtype)
    ):
        if any(dtype.startswith("float8") for dtype in dtypes.values()):
            yield tiling.long(name, 4099, (17, 19, 21), dtypes=dtypes)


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
    late_spikes,
    one_by_long,
    long_weighted_sum,
    nan_in_some_rows,
    unequal_rows,
    many_tiles,
    far_below_zero,
    one_dimension_of_one,
    other_ranks,
    combined_settings,
    power_of_two_rows,
    small_activations,
    outlier_channels,
    cancelling_blocks,
    one_ragged_dimension,
    broadcast_batches,
    near_ties,
    long_in_8_bit_floats,
)


def dense_cases(scope: Scope, dtype: str, seed: str) -> Iterator[Outline]:
    """The scenarios take turns, so that any first few are varied. Each setting comes early."""
    tiling = Tiling(scope, dtype, Random(seed))
    rounds = zip_longest(*(each(tiling) for each in _SCENARIOS))
    first, settings = next(rounds), each_setting_across_tiles(tiling)
    early = chain.from_iterable(zip_longest(first[::2], first[1::2], islice(settings, len(first))))
    yield from map(tiling.at_core, filter(None, early))
    yield from conventions_across_tiles(tiling)
    yield from map(tiling.at_core, filter(None, chain.from_iterable(rounds)))


@scenario("A kernel is wrong at the very sizes that its user asked for.")
def given_shape(scope: Scope, dtype: str, patterns: Sequence[str]) -> Iterator[Outline]:
    """Dimensions that the user leaves out are of medium size, and only they may shrink."""
    tiling = Tiling(scope, dtype, Random(0))
    flags = attributes.flags(scope)
    options = [(patterns[0], each, False) for each in (flags[0], flags[-1])[: len(flags)]]
    options += [(pattern, {}, True) for pattern in patterns[1:]]
    for (pattern, pinned, optional), sizes in product(options, scope.shapes):
        outline = tiling.outline(_MEDIUM_SIZES, pattern=pattern, pinned=pinned, optional=optional)
        form = replace(outline.form, sizes={**outline.form.sizes, **sizes})
        yield tiling.at_core(replace(outline, form=form, kept=tuple(sizes)), math.inf)
