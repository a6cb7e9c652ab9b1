"""Other values for the scalar arguments that are no sizes."""

import math
from collections.abc import Iterator, Mapping, Sequence

from ..calls import Scalar, Sizes
from .guard import Guard
from .probing import Prober, not_finite, same
from .sizes import SMALL

_AXIS_NAMES = ("dim", "axis", "dim0", "dim1", "axis0", "axis1")
# Counts that kernels specialise on, such as the k of a top-k.
_USUAL_COUNTS = (8, 1, 2)
# Within one tile, and across several.
_WINDOWS = (8, 40)
# A real scalar below this is 0 or an epsilon, which only shows when it is as large as the second.
_EPSILON, _LARGE_EPSILON = 1e-3, 0.125


def settings(prober: Prober, names: Sequence[str]) -> dict[str, list[Scalar]]:
    """For each of these scalars, other values that change the result and keep it repeatable."""
    example = prober.example
    rank, found = max(each.ndim for each in example.tensors.values()), {}
    for name in names:
        others = dict.fromkeys(_alternatives(name, example.scalars[name], rank))
        if own := [each for each in others if _matters(prober, prober.roomy, {name: each})]:
            found[name] = own
    return found


def _matters(prober: Prober, sizes: Sizes, scalars: Mapping[str, Scalar]) -> bool:
    usual, first = prober.probe(sizes), prober.varied(sizes, None, **scalars)
    if not (first and isinstance(usual, Guard)) or same(usual, first):
        return False
    is_random = first.random_at and not same(first, prober.varied(sizes, None, **scalars))
    is_flag = all(isinstance(each, bool) for each in scalars.values())  # It may mask whole rows.
    return not is_random and (is_flag or not_finite(first) <= not_finite(usual))


def _alternatives(name: str, value: Scalar, rank: int) -> Iterator[Scalar]:
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int) and value <= 0 and "wind" in name:  # It is turned off.
        yield from _WINDOWS
    elif isinstance(value, float) and math.isfinite(value):
        yield from [_LARGE_EPSILON] if abs(value) < _EPSILON else (value * 0.625, value * 1.75)
    elif isinstance(value, int) and name in _AXIS_NAMES:
        yield from range(rank)
    elif (
        isinstance(value, int) and value >= SMALL and value.bit_count() == 1 and "wind" not in name
    ):
        yield from (value // 2, value * 2)
    elif isinstance(value, int) and value > 0:
        yield from (n for n in (*_USUAL_COUNTS, value + 1, value - 1) if 0 < n != value)
