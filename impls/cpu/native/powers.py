"""Vector logarithms and powers, with exponents kept apart so that nothing leaves the range.

A `precise` function is good to about one unit of float64. Otherwise it is good to 5e-9, for
numbers that came from a narrower dtype. The polynomials are Chebyshev fits.
"""

import math
import struct

from .compiling import inline
from .vectors import Vector, at_least, at_most, bits, fma, from_bits, magnitude, where

TINY = 2.0**-1022
_FRACTION = (1 << 52) - 1
_SIGN_AND_FRACTION = _FRACTION - (1 << 63)
_ONE, _ROOT_HALF, _INTEGER = struct.unpack("3q", struct.pack("3d", 1.0, math.sqrt(0.5), 2.0**52))
_ROUNDER = 1.5 * 2.0**52  # Adding it rounds to an integer, which is then in the low bits.
_FAR = 4400.0  # An exponent that no product of a few float64 numbers can bring back into range.


@inline
def log2(a: Vector, precise: bool) -> tuple[Vector, Vector]:
    """The logarithm of a positive, finite a: an integer, and a rest in [-1/2, 1/2]."""
    shifted = bits(where(a < TINY, a * 2.0**64, a) if precise else a) + (_ONE - _ROOT_HALF)
    whole = from_bits((shifted >> 52) | _INTEGER) - (2.0**52 + 1023)
    m = from_bits((shifted & _FRACTION) + _ROOT_HALF)
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    if precise:
        whole = whole - where(a < TINY, 64.0, 0.0)
        series = fma(z, 0.2136589569431927, 0.2209130842311768)
        series = fma(series, z, 0.262334352504183)
        series = fma(series, z, 0.32059853491395984)
        series = fma(series, z, 0.4121985858409005)
        series = fma(series, z, 0.5770780163455203)
        series = fma(series, z, 0.9617966939259898)
        series = fma(series, z, 2.8853900817779268)
    else:
        series = fma(z, 0.43171769745887384, 0.5767151860190234)
        series = fma(series, z, 0.96179883880211)
        series = fma(series, z, 2.8853900798033365)
    return whole, s * series


@inline
def with_limits(a: Vector, whole: Vector) -> Vector:
    """Extend the integer part of log2(a) to an a that is 0, infinite or NaN."""
    return where(a < math.inf, where(a == 0.0, -(2.0**100), whole), at_most(a, 2.0**100))


@inline
def exp2(
    whole: Vector, rest: Vector, high: float, low: float, precise: bool
) -> tuple[Vector, Vector]:
    """2 to the power (high + low) · (whole + rest), as a mantissa near 1 and an exponent.

    `high` has at most 40 bits, so that its product with the integer `whole` is exact.
    """
    tail = fma(whole, low, rest * (high + low))
    t = fma(whole, high, tail) if precise else (whole + rest) * (high + low)
    near = at_most(at_least(t, -_FAR), _FAR)
    exponent = (near + _ROUNDER) - _ROUNDER
    f = near - exponent
    if precise:
        f = f + where(t == near, fma(whole, high, 0.0 - t) + tail, 0.0)
        series = fma(f, 4.4549605981865186e-10, 7.072585949269223e-09)
        series = fma(series, f, 1.0178062445845774e-07)
        series = fma(series, f, 1.321544258792169e-06)
        series = fma(series, f, 1.525273382983612e-05)
        series = fma(series, f, 0.0001540353044173605)
        series = fma(series, f, 0.0013333558146416936)
        series = fma(series, f, 0.009618129107606888)
        series = fma(series, f, 0.0555041086648216)
        series = fma(series, f, 0.24022650695910097)
        series = fma(series, f, 0.6931471805599453)
    else:
        series = fma(f, 0.0001545316294512069, 0.0013390863364671234)
        series = fma(series, f, 0.009618082557277852)
        series = fma(series, f, 0.05550357114219078)
        series = fma(series, f, 0.24022650760568126)
        series = fma(series, f, 0.6931471880262288)
    return fma(series, f, 1.0), exponent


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
