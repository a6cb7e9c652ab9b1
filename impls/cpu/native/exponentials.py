"""The exponential of the fused operators, in float32 or float64 lanes."""

import math

from .compiling import inline
from .formats import FLOAT32, FLOAT64
from .powers import exp2_near_zero
from .vectors import Vector, as_exponent, at_least, fma, negated

_LOG2_E, _LN_2 = 1 / math.log(2), math.log(2)


@inline
def boosted_exp(x: Vector, boost: int, format: int) -> Vector:
    """e^x · 2^boost, or exactly 0 where that is subnormal. The result must not overflow.

    The polynomials are minimax fits, to 2e-9 for float32 and to 3e-6 for the 16-bit formats.
    """
    bias = boost + (1023 if format == FLOAT64 else 127)
    # Adding this rounds to an integer, and leaves a biased exponent in the low bits.
    rounder = 1.5 * (2.0**52 if format == FLOAT64 else 2.0**23) + bias
    x = at_least(x, -bias * _LN_2)
    biased = fma(x, _LOG2_E, rounder)
    f = fma(x, _LOG2_E, negated(biased - rounder))
    if format == FLOAT64:
        return exp2_near_zero(f) * as_exponent(biased)
    if format == FLOAT32:
        series = fma(fma(f, 0.000153533621, 0.00133988746), f, 0.00961843736)
        series = fma(fma(fma(series, f, 0.0555033247), f, 0.240226479), f, 0.693147203)
    else:
        series = fma(fma(f, 0.00958285322, 0.0559064262), f, 0.240240986)
        series = fma(series, f, 0.693124193)
    return fma(series, f, 1.0) * as_exponent(biased)
