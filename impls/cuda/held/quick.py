"""How an operator's common case is written, in float32 alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import device, fitted, select
from ..kernel import Function, Reach, Value
from ..precision import all_to_double, all_to_single

# Numba would compute in float64 beside a plain Python number.
ZERO, HALF, ONE, NAN = map(np.float32, (0, 0.5, 1, np.nan))
TINY = np.finfo(np.float32).tiny
NOTHING = np.float32(-0.0)  # An empty sum. Unlike adding 0, adding -0 compiles to nothing.

# A sum of squares that is at least this has lost under 2^-40 of itself to those that underflowed.
LEAST_SQUARES = np.float32(2.0**-80)
# A factor below this, times the square of a number that underflowed, is no normal number either.
MOST_FACTOR = np.float32(2.0**124)


class Holding(NamedTuple):
    """The most threads in a block, and how many packets of each tensor each of them holds."""

    threads: int
    packets: int


class Footprint(NamedTuple):
    """The holdings for a row that fits in a warp, for one in a block, and for one that is split.

    The threads share a multiprocessor's 65,536 registers, and need about 40 each beside those for
    their elements, or more where each has a row of its own to address. Blocks timed on an H100 were
    best with up to 4 packets to a thread. A split row costs a thread more barriers and indexing,
    which more packets pay for.
    """

    warp: Holding
    block: Holding
    split: Holding

    def of(self, reach: Reach) -> Holding:
        own = self.split if reach.is_split else self.warp if reach is Reach.WARP else self.block
        return Holding(*fitted(*own))


# By how many floats a formula keeps for each element, shares included. A warp's threads have as
# many packets as a block's.
FOOTPRINTS = {
    1: Footprint(Holding(896, 4), Holding(1024, 4), Holding(512, 8)),
    2: Footprint(Holding(512, 4), Holding(512, 4), Holding(384, 6)),
    3: Footprint(Holding(384, 4), Holding(384, 4), Holding(256, 8)),
    4: Footprint(Holding(256, 4), Holding(384, 4), Holding(256, 6)),
}


class Pivot(NamedTuple):
    """A first reduction, such as a row's maximum or mean, to which the sums are relative.

    It joins each element's `key(args, values)` by `join(args, a, b)`, which must be commutative,
    and is then `finish(joined, count)`.
    """

    identity: Value
    key: Function
    join: Function
    finish: Function = device(lambda joined, count: joined)


class Shares(NamedTuple):
    """Sums down the columns, of which each team keeps its share in registers over many rows.

    `add(args, summary, values, sums)` gives a column's sums after one more row. They end in the
    team's own row of the float32 `fields`, as NaN if any row of its block was done again.
    """

    fields: tuple[str, ...]
    add: Function


class Conversions(NamedTuple):
    """From a quick state to that of the operator's `Fold`, and back."""

    widen: Function = device(lambda state: all_to_double(0, state))
    narrow: Function = device(lambda state: all_to_single(0, state))


_PLAIN = Conversions()
_no_start = device(lambda args, at: ())
_no_conclusion = device(lambda args, at, summary: None)


@dataclass(frozen=True)
class Quick:
    """Device functions, in the order of their calls. `at` is (outer, inner, first place).

    An element's `values` are those of the fields in `reads`, which are held, and then of `vectors`,
    which all rows share. `start(args, at)` loads whatever else the row needs.

    `add(args, pivot, sums, values)` takes one element into a tuple of as many floats as `sums`. It
    gets the vectors' values only if it `sums_vectors`. `state(args, pivot, sums, count)` arranges
    the totals as the operator's `Fold` would. `known(args, at)` may give a row's state from the
    forward result, and otherwise gives NaN.

    `summarise(args, row, state)` gives a summary. With it one thread calls
    `conclude(args, at, summary)`, and all call `emit(args, summary, values)` for a tuple of results
    for the fields in `writes`. They are `checked` if they could overflow on the way.

    `floats` is how many the formula keeps in registers for each element. One for a `matrix` is
    spared finding the outer index.
    """

    reads: tuple[str, ...]
    add: Function
    state: Function
    summarise: Function
    sums: int = 1
    vectors: tuple[str, ...] = ()
    sums_vectors: bool = False
    writes: tuple[str, ...] = ()
    pivot: Pivot | None = None
    start: Function = _no_start
    known: Function | None = None
    conclude: Function = _no_conclusion
    emit: Function | None = None
    shares: Shares | None = None
    conversions: Conversions = _PLAIN
    checked: bool = False
    matrix: bool = False
    floats: int = 1

    def holding(self, reach: Reach) -> Holding:
        return FOOTPRINTS[self.floats].of(reach)


plus = device(lambda args, a, b: a + b)


@device
def provided(condition: bool, value: Value) -> Value:
    """The value, or else NaN, which has the row done again."""
    return select(condition, value, NAN)


@device
def scaled(value: Value, factor: Value) -> Value:
    """Their product, provided that it does not underflow."""
    product = value * factor
    return provided((abs(product) >= TINY) | (value == ZERO), product)
