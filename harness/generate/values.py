"""Families of values. Each gives float64 numbers, which a case then rounds to its dtype."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...spec.dtypes import Format

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Draws:
    """What a family draws on. `thresholds` are the call's real attributes, where kinks lie."""

    rng: np.random.Generator
    format: Format
    thresholds: Sequence[float]

    @property
    def top(self) -> float:
        """The exponent of the largest number, less a little so that its power stays finite."""
        return math.log2(self.format.largest) - 1e-3

    @property
    def bottom(self) -> int:
        """The exponent of the smallest normal number."""
        return self.format.min_exponent

    def signs(self, count: int) -> Values:
        return np.copysign(1.0, self.rng.random(count) - 0.5)

    def powers(self, low: float, high: float, count: int) -> Values:
        signs, shares = self.rng.random((2, count))
        return np.asarray(np.copysign(np.exp2(low + (high - low) * shares), signs - 0.5))

    def clustered(self, low: float, high: float, count: int) -> Values:
        """Values of one size, whose exponent is somewhere from low to high."""
        top = self.rng.uniform(low, high)
        return self.powers(top - 1.5, top, count)

    def mixed(self, share: float, a: Values, b: Values) -> Values:
        return np.where(self.rng.random(len(a)) < share, a, b)


def _band(draws: Draws, count: int) -> Values:
    """Magnitudes from 1/2 to 2, so that no element is negligible beside the others."""
    return draws.powers(-1, 1, count)


def _offset(draws: Draws, count: int) -> Values:
    """Nearly equal values, in which a difference of squares cancels."""
    lost = draws.rng.uniform(0.3, 0.6) * draws.format.bits
    return np.asarray((1 + draws.rng.normal(size=count) * 2.0**-lost) * draws.signs(1) * 1.37)


def _close(draws: Draws, count: int) -> Values:
    """Magnitudes a few ulps apart, which are not ties."""
    ulps = draws.rng.integers(0, 6, count) * draws.format.spacing(1.0)
    return draws.signs(count) * (1.25 + ulps)


def _zeros(draws: Draws, count: int) -> Values:
    return draws.signs(count) * 0.0


def _thresholds(draws: Draws, count: int) -> Values:
    """Values at each attribute, an ulp to either side of it, and well to either side."""
    format = draws.format
    pool = [0.0, -0.0]
    marks = list(filter(math.isfinite, map(format.round, draws.thresholds or (1.0,))))
    for mark in marks:
        step = format.spacing(mark) if mark else format.ordinary[0] * 4
        pool += [mark, -mark, mark + step, mark - step, -mark - step, -mark + step]
        pool += [mark * factor for factor in (0.47, 0.97, 1.03, 2.3, -0.71, -1.9)]
    values = draws.rng.choice(np.array(pool), count)
    if count > len(marks):  # Each mark is met exactly, and not just by luck.
        values[draws.rng.permutation(count)[: len(marks)]] = marks
    return values


def _one_largest(draws: Draws, count: int) -> Values:
    """One value near the largest, among zeros or ordinary ones."""
    values = _band(draws, count) * draws.rng.integers(0, 2)
    share = draws.rng.choice([1.0, 0.9, 0.6, 0.3])
    values[draws.rng.integers(0, max(count, 1)) :][:1] = draws.format.largest * share
    return values * draws.signs(count)


def _subnormal(draws: Draws, count: int) -> Values:
    """Subnormal values: large enough to add up to a normal one, or down to the very smallest."""
    format = draws.format
    depth = draws.rng.choice([1.0, 1.0, format.bits - 1.0])
    small = draws.powers(format.min_exponent - depth, format.min_exponent, count)
    values = draws.mixed(0.6, small, _band(draws, count) * format.tiny * 4)
    values[:1] = small[:1]
    return values


def _one_subnormal(draws: Draws, count: int) -> Values:
    """Ordinary values with a subnormal one among them."""
    values = _band(draws, count)
    values[-1:] = draws.format.tiny * draws.rng.choice([0.75, -0.3, 2 * draws.format.roundoff])
    return values


Family = Callable[[Draws, int], Values]

# These are near 1, and a case scales them.
SCALABLE: dict[str, Family] = {
    "normal": lambda draws, count: draws.rng.normal(size=count),
    "band": _band,
    "narrow": lambda draws, count: draws.powers(-0.2, 0.2, count),
    "positive": lambda draws, count: np.abs(_band(draws, count)),
    "negative": lambda draws, count: -np.abs(_band(draws, count)),
    "ascending": lambda draws, count: np.sort(draws.rng.uniform(0.1, 4, count)),
    "integers": lambda draws, count: draws.rng.integers(-3, 4, count) * 1.0,
    "ties": lambda draws, count: draws.signs(count) * draws.rng.integers(1, 3, count),
    "grid": lambda draws, count: draws.rng.integers(-32, 33, count) / 8,
    "constant": lambda draws, count: np.full(count, _band(draws, 1)[0]),
    "sparse": lambda draws, n: draws.mixed(0.5, _zeros(draws, n), _band(draws, n)),
    "spread": lambda draws, n: draws.powers(-draws.format.reach / 4, draws.format.reach / 4, n),
    "offset": _offset,
    "close": _close,
}

# These set their own scale.
ANCHORED: dict[str, Family] = {
    "zeros": _zeros,
    "thresholds": _thresholds,
    "square_overflows": lambda s, n: s.clustered(s.top * 0.52, s.top - 3, n),
    "near_largest": lambda s, n: s.clustered(s.top - 5, s.top - 1, n),
    "square_underflows": lambda s, n: s.clustered(s.bottom + 4, s.bottom * 0.55, n),
    "near_smallest": lambda s, n: s.clustered(s.bottom + 2, s.bottom + 5, n),
    "anything": lambda s, n: s.powers(s.bottom, s.top - 3, n),
    "one_largest": _one_largest,
    "square_at_limit": lambda s, n: s.powers(s.top / 2 - 0.3, s.top / 2 + 0.45, n),
    "subnormal": _subnormal,
    "one_subnormal": _one_subnormal,
}

FAMILIES = SCALABLE | ANCHORED
SUBNORMAL = ("subnormal", "one_subnormal")

RELATIONS = ("equal", "partly_equal", "near", "at_threshold", "zero", "opposite")


def related(relation: str, draws: Draws, base: NDArray[Any], own: Values) -> Values:
    """Values for a second operand, given the first one's at the same places."""
    count = len(own)
    if relation == "near":
        lost = draws.rng.uniform(0.3, 0.9) * draws.format.bits
        return np.asarray(base * (1 + _band(draws, count) * 2.0**-lost))
    if relation == "at_threshold":
        return np.asarray(base + _thresholds(draws, count))
    if relation == "partly_equal":
        return draws.mixed(0.5, base, own)
    return np.asarray(base * {"equal": 1.0, "zero": 0.0, "opposite": -1.0}[relation])
