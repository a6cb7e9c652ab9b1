"""Vector logarithms and powers, with exponents kept apart so that nothing leaves the range.

The polynomials are Chebyshev fits. Their terms are paired, because a kernel that evaluates them
in one chain waits on latency.
"""

import math
import struct

from .compiling import inline
from .vectors import Vector, at_least, at_most, bits, fma, from_bits, magnitude, negated, where

TINY = 2.0**-1022
_FRACTION = (1 << 52) - 1
_SIGN_AND_FRACTION = _FRACTION - (1 << 63)
_ONE, _ROOT_HALF, _INTEGER = struct.unpack("3q", struct.pack("3d", 1.0, math.sqrt(0.5), 2.0**52))
_ROUNDER = 1.5 * 2.0**52  # Adding it rounds to an integer, which is then in the low bits.
_ROOT_GUESS = 0x5FE6EB50C7B537A9
_FAR = 4400.0  # An exponent that no product of a few float64 numbers can bring back into range.


@inline
def _reduced(a: Vector) -> tuple[Vector, Vector]:
    """The exponent of a normal a = m · 2^e with m near 1, and (m - 1) / (m + 1)."""
    shifted = bits(a) + (_ONE - _ROOT_HALF)
    m = from_bits((shifted & _FRACTION) + _ROOT_HALF)
    return from_bits((shifted >> 52) | _INTEGER) - (2.0**52 + 1023), (m - 1.0) / (m + 1.0)


@inline
def quick_log2(x: Vector, offset: Vector, p: float, shift: Vector) -> Vector:
    """p · (log2 |x| - offset) + shift, to about |p| · 1e-9, for an x from a narrower dtype.

    0 and infinity count as 2^∓1023, which is as good once a result is rounded to that dtype.
    """
    a = magnitude(x)
    whole, s = _reduced(a)
    start = fma(at_least(-1024.0 - a, whole) - offset, p, shift)  # The maximum keeps a NaN.
    z = s * s
    series = fma(
        fma(z, 0.43171769745887384, 0.5767151860190234),
        z * z,
        fma(z, 0.96179883880211, 2.8853900798033365),
    )
    return fma(s * p, series, start)


@inline
def quick_exp2(t: Vector) -> Vector:
    """2^t, to about 5e-9, kept within 2^±1000."""
    t = at_most(at_least(t, -1000.0), 1000.0)
    biased = t + (_ROUNDER + 1023)
    f = t - (biased - (_ROUNDER + 1023))
    square = f * f
    upper = fma(square, 0.0001545316294512069, fma(f, 0.0013390863364671234, 0.009618082557277852))
    upper = fma(upper, square, fma(f, 0.05550357114219078, 0.24022650760568126))
    return fma(upper, square, fma(f, 0.6931471880262288, 1.0)) * from_bits(bits(biased) << 52)


@inline
def quick_inverse_root(a: Vector) -> Vector:
    """1 / sqrt(a) to about 3e-11, for a finite a, by three Newton steps. The divider is slower."""
    y, half = from_bits(_ROOT_GUESS - (bits(a) >> 1)), -0.5 * a
    for _ in range(3):
        y = y * fma(half * y, y, 1.5)
    return y


@inline
def log2(a: Vector) -> tuple[Vector, Vector]:
    """The logarithm of a positive, finite a: an integer, and a rest in [-1/2, 1/2]."""
    whole, s = _reduced(a * where(a < TINY, 2.0**64, 1.0))
    z = s * s
    square = z * z
    upper = fma(square, 0.2136589569431927, fma(z, 0.2209130842311768, 0.262334352504183))
    lower = fma(
        fma(z, 0.32059853491395984, 0.4121985858409005),
        square,
        fma(z, 0.5770780163455203, 0.9617966939259898),
    )
    series = fma(upper, square * square, lower)
    return whole - where(a < TINY, 64.0, 0.0), fma(s * z, series, s * 2.8853900817779268)


@inline
def with_limits(a: Vector, whole: Vector) -> Vector:
    """Extend the integer part of log2(a) to an a that is 0, infinite or NaN."""
    return where(a < math.inf, where(a == 0.0, -(2.0**100), whole), at_most(a, 2.0**100))


@inline
def exp2_near_zero(f: Vector) -> Vector:
    """2^f to float64's precision, for f in [-1/2, 1/2]."""
    square = f * f
    upper = fma(
        fma(f, 4.4549605981865186e-10, 7.072585949269223e-09),
        square,
        fma(f, 1.0178062445845774e-07, 1.321544258792169e-06),
    )
    middle = fma(
        fma(f, 1.525273382983612e-05, 0.0001540353044173605),
        square,
        fma(f, 0.0013333558146416936, 0.009618129107606888),
    )
    lower = fma(f, 0.0555041086648216, 0.24022650695910097)
    series = fma(fma(upper, square * square, middle), square, lower)
    return fma(series, square, f * 0.6931471805599453) + 1.0


@inline
def exp2(whole: Vector, rest: Vector, high: float, low: float) -> tuple[Vector, Vector]:
    """2 to the power (high + low) · (whole + rest), as a mantissa near 1 and an exponent.

    `high` has at most 40 bits, so that its product with the integer `whole` is exact.
    """
    tail = fma(whole, low, rest * (high + low))
    t = fma(whole, high, tail)
    near = at_most(at_least(t, -_FAR), _FAR)
    exponent = (near + _ROUNDER) - _ROUNDER
    f = (near - exponent) + where(t == near, fma(whole, high, negated(t)) + tail, 0.0)
    return exp2_near_zero(f), exponent


@inline
def two_to(exponent: Vector) -> Vector:
    """2 to an integer power: 0 below the normal range and infinity above it."""
    biased = at_most(at_least(exponent, -1023.0), 1024.0) + (_ROUNDER + 1023)
    return from_bits(bits(biased) << 52)


@inline
def scale(mantissa: Vector, exponent: Vector) -> Vector:
    """mantissa · 2^exponent, which may be subnormal, for any integer exponent."""
    first = at_most(at_least(exponent, -960.0), 960.0)
    return mantissa * two_to(first) * two_to(at_most(exponent - first, 1023.0))


@inline
def split(value: Vector) -> tuple[Vector, Vector]:
    """A signed mantissa in [1, 2) and an exponent. 0, infinity and NaN are their own mantissas."""
    a = magnitude(value)
    normal = where(a < TINY, value * 2.0**64, value)
    exponent = from_bits((bits(magnitude(normal)) >> 52) | _INTEGER) - (2.0**52 + 1023)
    mantissa = from_bits((bits(normal) & _SIGN_AND_FRACTION) | _ONE)
    return (
        where(a < math.inf, where(a == 0.0, value, mantissa), value),
        where(a == 0.0, -4 * _FAR, exponent - where(a < TINY, 64.0, 0.0)),
    )
