"""What one vector of elements adds to its slice's two sums, and what it writes.

Sums are in float64. `a` to `d` are the slice's constants:

    kind            first sum               second sum      writes
    NONZERO         x != 0
    ABSOLUTE        |x|
    SQUARE          x²
    WHOLE           |x|^degree
    SINGLE_POWER    |x|^p, from float32 lanes
    POWER           |x|^p
    FAR_POWER       (|x| / 2^(a+b))^p
    LARGEST         max |x|                 |x|, for NaNs
    SMALLEST        min |x|                 |x|, for NaNs
    MOMENTS         x²                      x·g·BOOST
    PRODUCT_SPAN    max exponent of x·g, plus SPAN_BIAS
    FAR_PRODUCT     x·g / 2^a
    SIGN            what it writes                          c·sign(x)
    LINEAR          what it writes                          c·x
    WHOLE_SLOPE     what it writes                          c·x·|x|^(degree-2)
    POWER_SLOPE     what it writes                          c·2^d·sign(x)·(|x| / 2^(a+b))^(p-1)
    FAR_SLOPE       as POWER_SLOPE, in full precision whatever the dtype
    TIED            what it writes          |x| == a        c·sign(x) where |x| == a
    SCALED          (a·x)²                                  c·(a·x)
    PROJECTION                                              a·g - c·x
    FAR_PROJECTION                                          a·2^b·g - c·2^d·x
"""

from .compiling import inline
from .formats import FLOAT64
from .powers import exp2, log2, quick_exp2, quick_log2, scale, split, two_to, with_limits
from .single_powers import add_single_exp2, single_log2
from .vectors import (
    Vector,
    at_least,
    at_most,
    bits,
    copysign,
    fma,
    from_bits,
    magnitude,
    negated,
    splat,
    where,
)

NONZERO, ABSOLUTE, SQUARE, WHOLE, SINGLE_POWER, POWER, FAR_POWER, LARGEST, SMALLEST = range(9)
MOMENTS, PRODUCT_SPAN, FAR_PRODUCT = range(9, 12)
SIGN, LINEAR, WHOLE_SLOPE, POWER_SLOPE, FAR_SLOPE, TIED, SCALED = range(12, 19)
PROJECTION, FAR_PROJECTION = range(19, 21)

BOOST = 2.0**300  # Lifts float64 products so that those which still underflow cannot matter.
SPAN_BIAS = 2200.0


@inline
def is_maximum(kind: int) -> bool:
    return (kind == LARGEST) | (kind == PRODUCT_SPAN)


@inline
def has_second_sum(kind: int) -> bool:
    return (kind == LARGEST) | (kind == SMALLEST) | (kind == MOMENTS) | (kind == TIED)


@inline
def reads_other(kind: int) -> bool:
    return ((kind >= MOMENTS) & (kind < SIGN)) | (kind >= PROJECTION)


@inline
def merge(kind: int, left: Vector, right: Vector) -> Vector:
    """Two partial results for the first sum, as one."""
    if is_maximum(kind):
        return at_least(left, right)
    return at_most(left, right) if kind == SMALLEST else left + right


@inline
def is_power(kind: int) -> bool:
    summed = (kind >= SINGLE_POWER) & (kind <= FAR_POWER)
    return summed | (kind == POWER_SLOPE) | (kind == FAR_SLOPE)


@inline
def is_quick(kind: int, format: int) -> bool:
    return (format != FLOAT64) & ((kind == SINGLE_POWER) | (kind == POWER) | (kind == POWER_SLOPE))


@inline
def logarithm(
    kind: int, format: int, x: Vector, constants: tuple[Vector, Vector, Vector, Vector], p: float
) -> tuple[Vector, Vector]:
    """The first half of a power, for `term` to finish. A quick one is all in the first vector."""
    a, b, _, d = constants
    if kind == SINGLE_POWER:
        return single_log2(x, p), x
    if kind == POWER:
        a, b, d = splat(0.0), splat(0.0), splat(-0.0)
    if is_quick(kind, format):
        return quick_log2(x, a + b, p, d), x
    whole, rest = log2(magnitude(x))
    return with_limits(magnitude(x), whole - a), rest - b


@inline
def _sign(x: Vector, format: int) -> Vector:
    """-1, 0, 1 or NaN. Masks would cost more, once widened from float32 to float64."""
    large = x * 2.0**600 * 2.0**600 if format == FLOAT64 else x * 2.0**200
    return at_most(at_least(large, -1.0), 1.0)


@inline
def term(
    kind: int,
    format: int,
    x: Vector,
    g: Vector,
    rest: Vector,
    first: Vector,
    second: Vector,
    constants: tuple[Vector, Vector, Vector, Vector],
    settings: tuple[float, float, int, int],
) -> tuple[Vector, Vector, Vector]:
    """The value to write, and the two sums with this vector in them.

    For a power, `g` and `rest` are the result of `logarithm`.
    """
    a, b, c, d = constants
    high, low, degree, unsigned = settings
    # Given a constant mask, LLVM applies it to float32, which then cannot widen as it loads.
    size = from_bits(bits(x) & unsigned)
    value = size
    if kind == NONZERO:
        value = where(x != 0.0, 1.0, 0.0)
    elif kind == ABSOLUTE:
        # The order is 1. Multiplying by it leaves the adders free to convert float32.
        return x, fma(size, high, first), second
    elif kind == SQUARE:
        return x, fma(x, x, first), second
    elif kind == WHOLE:
        value = size * size
        while degree > 3:
            value, degree = value * size, degree - 1
        return x, fma(value, size, first), second
    elif kind == SINGLE_POWER:
        return x, add_single_exp2(first, g), second
    elif kind == LARGEST:
        return x, at_least(first, size), second + size
    elif kind == SMALLEST:
        return x, at_most(first, size), second + size
    elif kind == MOMENTS:
        return x, fma(x, x, first), fma(x * BOOST if format == FLOAT64 else x, g, second)
    elif kind == SIGN:
        value = _sign(x, format) * c
    elif kind == LINEAR:
        value = x * c
    elif kind == WHOLE_SLOPE:
        # Each factor moves the same way, so no partial product leaves the range before the last.
        value = x * c * size
        while degree > 3:
            value, degree = value * size, degree - 1
    elif kind == TIED:
        tied = where(size == a, 1.0, 0.0)
        value, second = copysign(tied, x) * c, second + tied
    elif kind == SCALED:
        return x * a * c, fma(x * a, x * a, first), second
    elif kind == PROJECTION:
        return fma(g, a, negated(x * c)), first, second
    elif reads_other(kind):
        (x, x_exponent), (g, g_exponent) = split(x), split(g)
        if kind == PRODUCT_SPAN:
            return x, at_least(first, x_exponent + g_exponent + SPAN_BIAS), second
        if kind == FAR_PRODUCT:
            return x, fma(x * g, two_to(x_exponent + g_exponent - a), first), second
        top = at_least(g_exponent + b, x_exponent + d)
        value = g * a * two_to(g_exponent + b - top) - x * c * two_to(x_exponent + d - top)
        return scale(value, top), first, second
    elif is_quick(kind, format):
        value = quick_exp2(g) if kind == POWER else quick_exp2(g) * (_sign(x, format) * c)
    else:
        value, power = exp2(g, rest, high, low)
        if kind < SIGN:
            return x, fma(value, two_to(power), first), second
        value = scale(copysign(value, x) * where(x == 0.0, 0.0, c), power + d)
    return value, first + value, second
