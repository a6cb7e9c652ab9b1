"""Arithmetic on one number that carries an absolute error bound: a pair (value, error).

Each rule propagates its operands' errors in full, not to first order, and adds `rate` times its
result. Infinity and NaN follow IEEE, with error 0. An infinite error means that a correct kernel
may give anything. A NaN made from numbers is one such, since regrouping could avoid or spread it.
"""

import math
from collections.abc import Callable, Sequence

from ..precision import SLACK, TOTAL_UNCERTAINTY
from . import wide
from .wide import Real

Number = tuple[Real, Real]

INF = math.inf
NAN: Number = (math.nan, 0.0)
UNKNOWN: Number = (math.nan, INF)
ZERO: Number = (0.0, 0.0)
ONE: Number = (1.0, 0.0)


def _special(value: Real, *operands: Number) -> Number:
    """The result of a step that met or made something other than a finite, bounded number."""
    if any(error == INF for _, error in operands):
        return UNKNOWN
    if value != value:
        return NAN if any(operand != operand for operand, _ in operands) else UNKNOWN
    return (value, 0.0) if abs(value) == INF else UNKNOWN


def _may_vanish(number: Number) -> bool:
    return bool(number[1]) and number[1] >= abs(number[0])


def negate(a: Number) -> Number:
    return -a[0], a[1]


def absolute(a: Number) -> Number:
    return abs(a[0]), a[1]


def sign(a: Number) -> Number:
    value = a[0]
    if value != value:
        return a
    return float((value > 0) - (value < 0)), 2.0 if _may_vanish(a) else 0.0


def add(a: Number, b: Number, rate: float) -> Number:
    if b == ZERO:
        return a
    if a == ZERO:
        return b
    value, carried = a[0] + b[0], a[1] + b[1]
    error = carried + rate * (abs(value) + carried)
    return (value, error) if error < INF else _special(value, a, b)


def multiply(a: Number, b: Number, rate: float) -> Number:
    x, ex = a
    y, ey = b
    value = x * y
    carried = abs(x) * ey + (abs(y) + ey) * ex
    error = carried + rate * (abs(value) + carried)
    if error < INF:
        return value, error
    if abs(value) == INF and (_may_vanish(a) or _may_vanish(b)):
        return UNKNOWN
    return _special(value, a, b)


def divide(a: Number, b: Number, rate: float, least: float = -INF) -> Number:
    """`least` is a size that the divisor is known to have, whatever its error."""
    x, ex = a
    y, ey = b
    room = max(abs(y) - ey, least)
    if room > 0:
        value = x / y
        carried = (ex + abs(value) * ey) / room
        error = carried + rate * (abs(value) + carried)
        return (value, error) if error < INF else _special(value, a, b)
    if y != y or x != x:
        return _special(math.nan, a, b)
    if ey or _may_vanish(a):
        return UNKNOWN
    return _special(x * math.copysign(INF, y), a, b)


def quotient(a: Number, b: Number, rate: float) -> Number:
    exact = not b[1] and abs(wide.split(b[0])[0]) == 0.5  # A power of two changes no digit.
    return divide(a, b, 0.0 if exact else rate)


def normalised(a: Number, b: Number, rate: float) -> Number:
    return divide(a, b, rate, 1.0 if b[0] >= 1 and b[1] < TOTAL_UNCERTAINTY * b[0] else -INF)


def floor_divide(a: Number, b: Number) -> Number:
    """Of integers."""
    if b[1] or not b[0] or not abs(a[0]) + a[1] < INF:
        return UNKNOWN
    return a[0] // b[0], float(math.ceil(a[1] / abs(b[0])))


def _grown(value: Real, logarithm: Real, growth: Real) -> Number:
    """A positive value, uncertain by a factor of exp(±growth)."""
    if growth < 1:
        return value, value * math.expm1(growth)
    return (value, wide.exp(logarithm + growth)) if growth < INF else UNKNOWN


def power(a: Number, b: Number, rate: float, amplified: float, floor: float = 0.0) -> Number:
    """exp(y·log x) loses `amplified` for each unit of |y ln x|, and `floor` for each of |y|."""
    x, ex = a
    y, ey = b
    if ex < x < INF and abs(y) + ey < INF:
        base = wide.log(x)
        logarithm = y * base
        plain = -290 < logarithm < 290 and type(x) is float
        drift = -math.log1p(-min(ex / x, 1 - 2.0**-53)) if ex else 0.0
        growth = abs(y) * (drift + floor) + ey * (abs(base) + drift) + rate
        growth += amplified * abs(logarithm)
        return _grown(x ** float(y) if plain else wide.exp(logarithm), logarithm, growth)
    if b == ZERO:
        return ONE
    if x != x or y != y:
        return _special(math.nan, a, b)
    if abs(y) + ey == INF or ex == INF or _may_vanish(b):
        return UNKNOWN
    if not ex and x in (0, INF):
        return (x if y > 0 else 0.0 if x else INF), 0.0
    if ey or float(y) % 1:
        return UNKNOWN
    if _may_vanish(a):
        if y < 0:
            return UNKNOWN
        top, error = power((abs(x) + ex, 0.0), b, rate, amplified, floor)
        return power((x, 0.0), b, rate, amplified, floor)[0], top + error
    result = power(absolute(a), b, rate, amplified, floor)
    return negate(result) if float(y) % 2 else result


def sqrt(a: Number, rate: float) -> Number:
    x, ex = a
    if ex < x < INF:
        value = wide.sqrt(x)
        carried = ex / (value + wide.sqrt(x - ex))
        return value, carried + rate * (value + carried)
    return ZERO if a == ZERO else _special(x if x == INF else math.nan, a)


def rsqrt(a: Number, rate: float) -> Number:
    return divide(ONE, sqrt(a, 0.0), rate)


def exp(a: Number, rate: float, amplified: float) -> Number:
    """`amplified` is charged for each unit of |x|, which a scaled or shifted argument loses."""
    x, ex = a
    if abs(x) + ex < INF:
        return _grown(wide.exp(x), x, ex + rate + amplified * abs(x))
    return ZERO if a == (-INF, 0.0) else _special(x, a)


def expm1(a: Number, rate: float, amplified: float) -> Number:
    x, ex = a
    whole, carried = exp(a, 0.0, amplified)
    if not abs(x) + ex < INF:
        return whole - 1, carried
    value = whole - 1 if x > 40 else x if abs(x) < 1e-100 else math.expm1(x)
    return value, carried + rate * (abs(value) + carried)


def log1p(a: Number, rate: float, floor: float = 0.0) -> Number:
    return log(a, rate, floor, 1.0)


def log(a: Number, rate: float, floor: float = 0.0, shift: float = 0.0) -> Number:
    """log(x), or with `shift` 1, log(1 + x) without rounding the sum. `floor` is absolute."""
    x, ex = a
    value: Real
    argument = x + shift
    if ex < argument < INF:
        if shift and abs(x) < 1:
            value = x if type(x) is wide.Wide else math.log1p(x)
        else:
            value = wide.log(argument)
        share = ex / argument
        carried = share if share < 1e-17 else -math.log1p(-min(share, 1 - 2.0**-53))
        return value, carried + rate * (abs(value) + carried) + floor
    return _special(-INF if (argument, ex) == ZERO else x if x == INF else math.nan, a)


def _periodic(a: Number, value: Real, slope: float, rates: Sequence[float]) -> Number:
    """The rates are for the result, for each unit of the angle, and an absolute one."""
    rate, amplified, floor = rates
    drift = a[1] + amplified * abs(a[0])
    carried = min(drift * min(abs(slope) + drift, 1.0), 2.0)
    return value, carried + rate * (abs(value) + carried) + floor


def sin(a: Number, *rates: float) -> Number:
    x = float(a[0])
    if not abs(x) + a[1] < INF:
        return _special(math.nan, a)
    return _periodic(a, a[0] if abs(x) < 1e-100 else math.sin(x), math.cos(x), rates)


def cos(a: Number, *rates: float) -> Number:
    x = float(a[0])
    if not abs(x) + a[1] < INF:
        return _special(math.nan, a)
    return _periodic(a, math.cos(x), math.sin(x), rates)


def _saturating(a: Number, value: Real, slope: float, allowance: Real) -> Number:
    if a[0] != a[0] or a[1] == INF:
        return _special(math.nan, a)
    return value, a[1] * slope + allowance


def _nearest_to_zero(a: Number) -> float:
    return min(float(max(abs(a[0]) - a[1], 0.0)), 700.0)


def tanh(a: Number, rate: float) -> Number:
    value = a[0] if abs(a[0]) < 1e-100 else math.tanh(a[0])
    slope = min(4 * math.exp(-2 * _nearest_to_zero(a)), 1.0)
    return _saturating(a, value, slope * (1 + rate), rate * abs(value))


def erf(a: Number, rate: float) -> Number:
    steepest = 2 / math.sqrt(math.pi)
    value = a[0] * steepest if abs(a[0]) < 1e-100 else math.erf(a[0])
    slope = steepest * math.exp(-(_nearest_to_zero(a) ** 2))
    return _saturating(a, value, slope * (1 + rate), rate * abs(value))


# Kernels get these two from log(1 + exp z), which is only accurate in absolute terms. Past 40 the
# exponential is lost to rounding altogether, and the error stops growing.


def sigmoid(a: Number, rate: float) -> Number:
    z = float(a[0])
    small = math.exp(-abs(z))
    slope = min(math.exp(-_nearest_to_zero(a)), 0.25)
    value = (1 if z > 0 else small) / (1 + small)
    return _saturating(a, value, slope, rate * (1 + min(abs(z), 40)))


def softplus(a: Number, rate: float) -> Number:
    z = a[0]
    if z == INF:
        return _special(z, a)
    value = max(z, 0.0) + math.log1p(math.exp(-abs(float(z))))
    slope = 1.0 if z > 0 else math.exp(-_nearest_to_zero(a))
    return _saturating(a, value, slope * (1 + rate), rate * (1 + (z if z > 0 else min(-z, 40))))


def stepped(a: Number, rounded: Callable[[float], float]) -> Number:
    """A monotonic step function, which may give any step that a correct operand can reach."""
    x, reach = float(a[0]), SLACK * float(a[1])
    if not abs(x) + reach < INF:
        return _special(x, a)
    value = float(rounded(x))
    error = max(rounded(x + reach) - value, value - rounded(x - reach)) if reach else 0.0
    return (value, float(error)) if abs(value) + error < INF else UNKNOWN


def floor(a: Number) -> Number:
    return stepped(a, math.floor)


def rint(a: Number) -> Number:
    return stepped(a, round)


def negation(a: Number) -> Number:
    return float(not a[0]), a[1]


def conjunction(a: Number, b: Number) -> Number:
    return ZERO if ZERO in (a, b) else (float(bool(a[0] and b[0])), max(a[1], b[1]))


def overlap(a: Number, b: Number) -> bool:
    """Whether a correct kernel could order these two either way."""
    spread = a[1] + b[1]
    return bool(spread) and (spread == INF or abs(a[0] - b[0]) <= spread)


def choose(condition: Number, a: Number, b: Number) -> Number:
    """a if the condition holds, else b; and the hull of both if it could go either way."""
    taken, other = (a, b) if condition[0] else (b, a)
    if not condition[1] or taken == other:
        return taken
    error = max(taken[1], abs(taken[0] - other[0]) + other[1])
    return (taken[0], error) if abs(taken[0]) + abs(other[0]) + error < INF else UNKNOWN


def largest(*terms: Number) -> Number:
    top = -INF
    for value, _ in terms:
        if value != value:
            return _special(math.nan, *terms)
        if value > top:
            top = value
    if abs(top) == INF:
        return _special(top, *terms)
    return top, max(error - (top - value) for value, error in terms)


def smallest(*terms: Number) -> Number:
    return negate(largest(*map(negate, terms)))


def clip(x: Number, low: Number, high: Number) -> Number:
    return smallest(largest(x, low), high)


def total(
    terms: Sequence[Number], counts: Sequence[int] | None, rate: float, most: float, zeros: bool
) -> tuple[Number, int, Number]:
    """A sum in any order, with `counts[i]` copies of term i; how many terms were charged; and
    what `started` needs.

    Each addition costs `rate` times the sum of magnitudes, for at most `most` terms. Adding an
    exact zero is free unless `zeros` is set.
    """
    counts = counts or [1] * len(terms)
    live = [(term, count) for term, count in zip(terms, counts, strict=True) if count]
    charged = sum(count for _, count in live)
    live = [entry for entry in live if entry[0] != ZERO]
    if not zeros:
        charged = sum(count for _, count in live)
    if charged <= 1 or not live:
        return live[0][0] if live else ZERO, charged, ZERO
    size = sum([(abs(value) + error) * count for (value, error), count in live])
    if not size < INF:
        return _special(sum(term[0] for term, _ in live), *(term for term, _ in live)), 0, ZERO
    value = wide.total([term[0] * count for term, count in live])
    carried = sum([term[1] * count for term, count in live])
    growth = _compounded(rate, min(charged, most) - 1)
    rounding = size * growth
    if charged > len(live) and not zeros:
        # An addition errs by no more than its smaller operand, so a mass of negligible terms
        # costs at most what it weighs, however many there are.
        cut = size * rate / charged
        slight = [(abs(v) + e, count) for (v, e), count in live if abs(v) + e < cut]
        rest = charged - sum(count for _, count in slight)
        weight = sum(each * count for each, count in slight) * (1 + _compounded(rate, charged))
        rounding = min(rounding, size * _compounded(rate, min(rest, most)) + 2 * weight)
    return (value, carried + rounding + size * 2.0**-52), charged, (growth, size)


def started(result: Number, additions: Number, start: Number) -> Number:
    """A sum plus `start`, widened for a kernel that starts its accumulator there.

    Each addition then rounds `start` too, though by no more than the term that it adds.
    """
    growth, size = additions
    if not (size and abs(result[0]) + result[1] < INF):
        return result
    return result[0], result[1] + min(growth * (abs(start[0]) + start[1]), size)


def _compounded(rate: float, steps: float) -> float:
    return math.expm1(min(steps * math.log1p(rate), 200))
