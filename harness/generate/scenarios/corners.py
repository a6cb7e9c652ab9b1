"""Small cases with one hard feature each. Every one meets each main setting of the attributes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf, nan
from random import Random
from typing import Any

from .. import layouts
from ..extents import LONG_LENGTHS, VECTOR_LENGTHS, Form
from ..outline import Outline, plain
from .registry import named

Draw = Callable[[Random], Any]
Choices = dict[str, Any]

_PLACES = ("first", "inside", "last")


@dataclass(frozen=True)
class Corner:
    """`choices` are fields of an outline, or functions that draw them, in this order."""

    name: str
    choices: Choices | Draw

    def outline(self, random: Random) -> Outline:
        choices = _drawn(self.choices, random)
        return plain(scenario=self.name, **{k: _drawn(v, random) for k, v in choices.items()})


def _drawn(choice: Any, random: Random) -> Any:
    return choice(random) if callable(choice) else choice


def one_of(*options: Any) -> Draw:
    return lambda random: _drawn(random.choice(options), random)


def row(random: Random) -> Form:
    """A few short rows, along which the operator works."""
    return Form(rank=random.randint(1, 2), lengths=(random.randint(3, 6),), along=True, most=3)


def vector(random: Random) -> Form:
    """An axis near the width of a SIMD register or a warp."""
    return Form(rank=random.randint(1, 3), lengths=(random.choice(VECTOR_LENGTHS),), most=3)


def long_axis(random: Random, along: bool | None = None) -> Form:
    rank = random.choice((1, 1, 2, 2, 3))
    return Form(rank=rank, lengths=(random.choice(LONG_LENGTHS),), along=along, most=3)


def long_row(random: Random) -> Form:
    return long_axis(random, along=True)


def long_equal_rows(random: Random) -> Form:
    return replace(long_row(random), broadcast=False)


def plane(random: Random) -> Form:
    sides = (random.choice((9, 17, 33, 65, 129, 257)), random.choice((64, 67, 130, 255)))
    return Form(rank=random.randint(2, 3), lengths=sides[:: random.choice((1, -1))], most=1)


def several_wide_axes(random: Random) -> Form:
    small = Form(rank=random.choice((2, 2, 3, 3, 4)), least=2, most=3)
    return random.choice((small, small, small, replace(long_axis(random), least=2)))


def some_layouts(random: Random) -> tuple[str, ...]:
    return tuple(random.sample(layouts.KINDS, random.choice((1, 2, 3))))


def somewhere(value: float, places: tuple[str, ...] = _PLACES) -> Draw:
    return one_of(*(((value, place),) for place in places))


def rows_of(*families: str, scale: float = 0.0) -> Choices:
    return {"form": row, "family": one_of(*families), "scale": scale}


def nan_beside(value: float, random: Random) -> Choices:
    """One row with the value on both sides of a NaN, so that a scan either way meets it first."""
    form = replace(row(random), rank=1)
    return {"form": form, "plants": ((value, "first"), (nan, "inside"), (value, "last"))}


def infinities(random: Random) -> Choices:
    plants = tuple((random.choice((inf, -inf)), at) for at in random.sample(_PLACES, 2))
    form = one_of(row, row, vector, long_row)(random)
    return {"form": form, "plants": plants[: random.randint(1, 2)]}


def far_cotangent(exponent: float) -> Draw:
    """Inputs far from 1, and a cotangent that lies the same way if `exponent` is positive."""
    return one_of(
        {"form": row, "family": "square_overflows", "grad_scale": exponent},
        {"form": row, "family": "square_underflows", "grad_scale": -exponent},
    )


def corner(name: str, sentence: str, draw: Choices | Draw | None = None, **choices: Any) -> Corner:
    return Corner(named(name, sentence), draw or choices)


# The most revealing come first, as a slow kernel gets only some.
# fmt: off
CORNERS = (
    corner("normal_values", "A wrong formula shows on any small tensor of normal values.",
           form=Form(least=2), family="normal"),
    corner("similar_magnitudes", "When all terms weigh alike, one that is lost or doubled shows.",
           rows_of("narrow")),
    corner("mixed_magnitudes", "A constant or threshold that suits only values near 1 shows.",
           rows_of("band", "spread", scale=0.1)),
    corner("some_zeros", "A zero element leads to 0/0, log 0 or the wrong sign.",
           rows_of("sparse")),
    corner("nan_first", "A maximum that starts from a NaN drops it at the next comparison.",
           form=row, plants=((nan, "first"),)),
    corner("squares_overflow", "An unscaled square or power overflows, though the result fits.",
           rows_of("square_overflows")),
    corner("ties", "Equal elements get unequal shares of a gradient, or count twice.",
           rows_of("ties")),
    corner("sparse_long_row", "One element lost at the end of a row or the seam of a block shows.",
           spot=one_of(None, "last", "last", "first"), form=long_row, fill="sparse"),
    corner("mixed_layouts", "A kernel assumes strides that a view does not have.",
           form=several_wide_axes, layouts=some_layouts, layout_target=one_of(*layouts.TARGETS)),
    corner("empty_row", "A reduction over nothing divides by zero or reads a first element.",
           form=Form(lengths=(0,), along=True)),
    corner("at_thresholds", "A comparison with an attribute has < for <=, or the wrong sign.",
           rows_of("thresholds")),
    corner("zero_d", "A kernel reads the first or last size of a shape that has none.",
           form=Form(rank=0, most=1)),
    corner("squares_underflow", "An unscaled square or power vanishes, though the result does not.",
           rows_of("square_underflows")),
    corner("infinities", "A rescaling turns an infinity into inf/inf or inf - inf.",
           infinities),
    corner("one_masked_element", "A -inf spoils its row, or the rows beside it.",
           form=Form(2, least=3, most=3), plants=somewhere(-inf)),
    corner("subnormal_values", "Subnormal inputs are flushed to zero.",
           rows_of("subnormal")),
    corner("long_axis", "A loop over blocks drops or repeats its last, partial one.",
           form=long_axis, family="normal"),
    corner("all_zeros", "A zero norm or variance is divided by.",
           rows_of("zeros")),
    corner("vector_tail", "The scalar tail of a vector loop differs from its body.",
           form=vector, family="normal"),
    corner("small_values", "An epsilon in the wrong place outweighs small inputs.",
           rows_of("band", scale=-0.2)),
    corner("difference_at_threshold", "A difference equal to an attribute takes the wrong branch.",
           form=row, family="grid", relation="at_threshold"),
    corner("nan_inside", "A comparison or clamp swallows a NaN.",
           form=row, plants=((nan, "inside"),)),
    corner("nan_last", "A NaN that comes after the extreme is ignored.",
           form=row, plants=((nan, "last"),)),
    corner("nan_ends_long_row", "The first or last block of a long row loses a NaN.",
           plants=somewhere(nan, ("first", "last")), form=long_row),
    corner("nan_inside_long_row", "A NaN is lost where partial results are combined.",
           form=long_row, plants=((nan, "inside"),)),
    corner("nan_in_vector_lane", "A vector minimum or maximum returns its other operand for a NaN.",
           plants=somewhere(nan), form=vector),
    corner("nan_beside_infinity", "An early exit at an infinity misses a NaN.",
           partial(nan_beside, inf)),
    corner("large_values", "A cube or a product overflows within the ordinary range.",
           rows_of("band", scale=0.44)),
    corner("very_small_values", "A guard against zero catches values that are merely small.",
           rows_of("band", scale=-0.44)),
    corner("values_in_thousands", "An exponential overflows, or a finite sentinel is passed.",
           rows_of("band", scale=0.3)),
    corner("smallest_ordinary_values", "A tiny constant added for safety changes the result.",
           rows_of("band", scale=-0.85)),
    corner("one_sign", "A running extreme starts from 0, or an absolute value is missing.",
           rows_of("negative", "positive", "ascending")),
    corner("nearly_equal_values", "A difference of squares cancels, or near ties count as ties.",
           rows_of("offset", "close")),
    corner("nearly_equal_inputs", "An expanded square cancels when two inputs nearly agree.",
           form=row, relation="near"),
    corner("equal_inputs", "A difference of exactly zero is divided by.",
           relation=one_of("equal", "partly_equal"), form=row),
    corner("near_largest", "A sum or difference overflows on the way to a result that fits.",
           rows_of("near_largest", "one_largest")),
    corner("whole_range", "A reciprocal or a ratio of far-apart values leaves the range.",
           rows_of("near_smallest", "anything")),
    corner("one_subnormal", "A subnormal among ordinary values is taken for zero.",
           rows_of("one_subnormal")),
    corner("nan_beside_zero", "An early exit at a zero misses a NaN.",
           partial(nan_beside, 0.0)),
    corner("nans_among_zeros", "A test for an all-zero row takes NaNs for zeros.",
           form=row, family="zeros", plants=tuple((nan, at) for at in _PLACES)),
    corner("saturating_values", "A sigmoid or a clip is wrong where it saturates.",
           form=Form(2, (12,), 0, most=2), binades=3, balance=1, optional=True),
    corner("cotangent_over_input", "The cotangent divided by an input leaves the range.",
           far_cotangent(-0.6)),
    corner("cotangent_times_input", "The cotangent times an input leaves the range.",
           far_cotangent(0.6)),
    corner("infinity_in_every_input", "Infinities that meet must give NaN, and a shortcut gives 0.",
           form=row, plants=one_of(((inf, "all"),), ((-inf, "all"),))),
    corner("empty_batch", "A grid of no blocks is launched, or the result has the wrong shape.",
           form=one_of(*(Form(rank, (0,), along=False) for rank in (2, 3)))),
    corner("row_of_one", "A shortcut for one element skips part of the formula.",
           form=one_of(*(Form(rank, (1,), along=True) for rank in (1, 2)))),
    corner("broadcast_at_high_rank", "A broadcast axis gets a stride, or is not summed back.",
           form=one_of(*(Form(rank, most=3, broadcast=True) for rank in (3, 4, 5, 6))),
           family="normal"),
    corner("two_long_axes", "The corner tile of a plane is dropped, or its axes are swapped.",
           form=plane, fill=one_of("periodic", "periodic", "sparse")),
    corner("extremes_in_long_row", "Blocks with their own scales or ties are combined wrongly.",
           form=long_row, family=one_of("square_overflows", "square_underflows", "ties"),
           fill="sparse"),
    corner("integers_across_a_seam", "An exact sum shows an element lost or doubled at a seam.",
           form=long_row, family="integers", fill="window"),
    corner("long_nearly_equal_inputs", "A fast path for long rows expands a square, which cancels.",
           form=long_equal_rows, family="offset", relation="near"),
    corner("special_values_in_long_axis", "The vector path mishandles a threshold, zero or tie.",
           form=long_axis, family=one_of("thresholds", "sparse", "ties", "close")),
)
# fmt: on
