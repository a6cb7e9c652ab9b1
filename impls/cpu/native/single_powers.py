"""|x|^p in float32 lanes, of which a register holds twice as many, with a float64 result.

The error is about 2p roundings of float32, which the root of a norm divides by p again. Zeros and
subnormals count as 2^-127, and infinity and NaN as 2^128 or more, so sums near those are redone.
"""

import struct
from typing import Any

from llvmlite import ir
from numba import types

from .compiling import inline, primitive
from .vectors import DOUBLES, LANES, SINGLES, Vector, fma, lanes_of, shuffle

LARGEST_ORDER = 7.75  # Then no power's exponent leaves float64's range.

(_ROOT_HALF,) = struct.unpack("i", struct.pack("f", 0.5**0.5))
_ROUNDER = 1.5 * 2.0**23 + 1023  # Adding it leaves a float64's biased exponent in the low bits.
_INTS, _LONGS = lanes_of(ir.IntType(32)), lanes_of(ir.IntType(64))
_SINGLES, _DOUBLES = lanes_of(ir.FloatType()), lanes_of(ir.DoubleType())


def _both(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
    return context.make_tuple(builder, signature.return_type, values)


@primitive
def _reduced(_: Any, x: Any) -> Any:
    """e and m of |x| = m · 2^e, with m near 1, for a float64 x that float32 can hold."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        size = builder.bitcast(builder.fptrunc(args[0], _SINGLES), _INTS)
        size = builder.and_(size, _INTS([0x7FFFFFFF] * LANES))
        shifted = builder.sub(size, _INTS([_ROOT_HALF] * LANES))
        exponent = builder.sitofp(builder.ashr(shifted, _INTS([23] * LANES)), _SINGLES)
        mantissa = builder.sub(size, builder.and_(shifted, _INTS([-1 << 23] * LANES)))
        return _both(context, builder, signature, exponent, builder.bitcast(mantissa, _SINGLES))

    return types.UniTuple(SINGLES, 2)(x), generate


@primitive
def _joined(_: Any, first: Any, second: Any) -> Any:
    """Two float32 vectors, in the space of one float64 vector."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(shuffle(builder, args[0], args[1], list(range(2 * LANES))), _DOUBLES)

    return DOUBLES(first, second), generate


@primitive
def _parted(_: Any, joined: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        both = builder.bitcast(args[0], lanes_of(ir.FloatType(), 2 * LANES))
        halves = (shuffle(builder, both, both, list(range(at, at + LANES))) for at in (0, LANES))
        return _both(context, builder, signature, *halves)

    return types.UniTuple(SINGLES, 2)(joined), generate


@primitive
def _widened(_: Any, mantissa: Any, rounded: Any) -> Any:
    """A mantissa as float64, and 2 to the integer that _ROUNDER was added to."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        exponent = builder.zext(builder.bitcast(args[1], _INTS), _LONGS)
        scale = builder.bitcast(builder.shl(exponent, _LONGS([52] * LANES)), _DOUBLES)
        return _both(context, builder, signature, builder.fpext(args[0], _DOUBLES), scale)

    return types.UniTuple(DOUBLES, 2)(mantissa, rounded), generate


@inline
def single_log2(x: Vector, p: float) -> Vector:
    """p · log2 |x|, as a fraction and an integer, for `add_single_exp2`."""
    high = (p + 1.5 * 2.0**39) - 1.5 * 2.0**39  # 16 bits, whose product with an exponent is exact.
    whole, m = _reduced(x)
    s = (m - 1.0) / (m + 1.0)
    z = s * s
    series = fma(fma(z, p * 0.43171769745887384, p * 0.5767151860190234), z, p * 0.96179883880211)
    tail = fma(s, fma(series, z, p * 2.8853900798033365), whole * (p - high))
    rounded = fma(whole, high, tail) + _ROUNDER
    return _joined(fma(whole, high, _ROUNDER - rounded) + tail, rounded)


@inline
def add_single_exp2(total: Vector, logarithm: Vector) -> Vector:
    f, rounded = _parted(logarithm)
    series = fma(fma(f, 0.0001545316294512069, 0.0013390863364671234), f, 0.009618082557277852)
    series = fma(fma(series, f, 0.05550357114219078), f, 0.24022650760568126)
    mantissa, scale = _widened(fma(fma(series, f, 0.6931471880262288), f, 1.0), rounded)
    return fma(mantissa, scale, total)
