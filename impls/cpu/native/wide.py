"""Vectors of float64 precision and unlimited range, for the fused operators' careful loops.

A wide number is a mantissa and an integer exponent, both in float64 lanes. Zero has a very low
exponent, and infinity and NaN are their own mantissas.
"""

from typing import TypeAlias

from .compiling import inline
from .formats import load
from .powers import exp2, scale, split, two_to
from .vectors import Vector, at_least, lane_max, lane_sum, splat, sqrt, two_sum, unseen, where

Wide: TypeAlias = tuple[Vector, Vector]
Sum: TypeAlias = tuple[Vector, Vector, Vector]  # A total, its rounding error, and their exponent.

_LOG2_E_HIGH, _LOG2_E_LOW = 1.4426950408887933, 1.701065226463149e-13  # 40 bits, and the rest.
_NEGLIGIBLE = -200.0  # Shifting a mantissa down this far loses it in a sum, yet keeps an infinity.
_LOWEST = -1e6
_ROUNDER = 1.5 * 2.0**52


@inline
def read(address: int, format: int) -> Wide:
    return split(load(address, format, 0.0))


@inline
def narrowed(a: Wide) -> Vector:
    return scale(a[0], a[1])


@inline
def times(a: Wide, b: Wide) -> Wide:
    return a[0] * b[0], a[1] + b[1]


@inline
def _normalised(mantissa: Vector, exponent: Vector) -> Wide:
    mantissa, shift = split(mantissa)
    return mantissa, where(mantissa == 0.0, shift, exponent + shift)


@inline
def _relative(a: Wide, exponent: Vector) -> Vector:
    """A number over 2 to an exponent that is no lower than its own."""
    return a[0] * two_to(at_least(a[1] - exponent, _NEGLIGIBLE))


@inline
def plus(a: Wide, b: Wide) -> Wide:
    top = at_least(a[1], b[1])
    return _normalised(_relative(a, top) + _relative(b, top), top)


@inline
def minus(a: Wide, b: Wide) -> Wide:
    return plus(a, (0.0 - b[0], b[1]))


@inline
def inverse_root(a: Wide) -> Wide:
    half = (0.5 * a[1] + _ROUNDER) - _ROUNDER
    return 1.0 / sqrt(a[0] * two_to(a[1] - 2.0 * half)), 0.0 - half


@inline
def exp(x: Vector) -> Wide:
    """e^x. Below e^-3000, where no product of a few float64 numbers brings it back, it is 0."""
    x = at_least(x, -4000.0)
    whole = (x + _ROUNDER) - _ROUNDER
    mantissa, exponent = exp2(whole, x - whole, _LOG2_E_HIGH, _LOG2_E_LOW)
    return where(x < -3000.0, 0.0, mantissa), where(exponent == exponent, exponent, 0.0)


@inline
def empty_sum() -> Sum:
    return splat(0.0), splat(0.0), splat(_LOWEST)


@inline
def added(running: Sum, term: Wide, start: int, columns: int) -> Sum:
    """A sum with the new lanes of a row's vector at column `start` added to it."""
    term = unseen(term[0], start, columns, 0.0), unseen(term[1], start, columns, _LOWEST)
    top = at_least(running[2], term[1])
    factor = _relative((splat(1.0), running[2]), top)
    total, error = two_sum(running[0] * factor, _relative(term, top))
    return total, running[1] * factor + error, top


@inline
def total_over(running: Sum, divisor: float) -> Wide:
    """The sum of all lanes, divided by a number, in every lane."""
    top = splat(lane_max(running[2]))
    total = lane_sum(_relative((running[0] + running[1], running[2]), top))
    return _normalised(splat(total / divisor), top)
