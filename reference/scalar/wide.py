"""Numbers beyond float64's exponent range, which mix freely with floats.

A float within 2**±LIMIT stays a float, so the product or quotient of two can neither overflow nor
underflow. Anything else that is finite and not zero is a Wide.
"""

import math
from collections.abc import Sequence
from typing import Any

LIMIT = 430
LN2 = math.log(2)

# float | Wide. Any spares every rule a cast, since the two share their operators.
Real = Any


class Wide:
    """mantissa · 2**exponent, with float64's precision and no limit on the exponent."""

    __slots__ = ("exponent", "mantissa")

    def __init__(self, mantissa: float, exponent: int) -> None:
        self.mantissa = mantissa
        self.exponent = exponent

    def __repr__(self) -> str:
        return f"Wide({self.mantissa!r}, {self.exponent})"

    def __float__(self) -> float:
        if self.exponent > 1024:
            return math.copysign(math.inf, self.mantissa)
        return _shifted(self.mantissa, self.exponent)

    def __neg__(self) -> "Wide":
        return Wide(-self.mantissa, self.exponent)

    def __abs__(self) -> "Wide":
        return Wide(abs(self.mantissa), self.exponent)

    def __add__(self, other: Real) -> Real:
        if not other:
            return self
        mantissa, exponent = split(other)
        top = max(exponent, self.exponent)
        own = _shifted(self.mantissa, self.exponent - top)
        return join(own + _shifted(mantissa, exponent - top), top)

    def __sub__(self, other: Real) -> Real:
        return self + -other

    def __rsub__(self, other: Real) -> Real:
        return -self + other

    def __mul__(self, other: Real) -> Real:
        mantissa, exponent = split(other)
        return join(self.mantissa * mantissa, self.exponent + exponent)

    def __truediv__(self, other: Real) -> Real:
        mantissa, exponent = split(other)
        return join(self.mantissa / mantissa, self.exponent - exponent)

    def __rtruediv__(self, other: Real) -> Real:
        mantissa, exponent = split(other)
        return join(mantissa / self.mantissa, exponent - self.exponent)

    __radd__ = __add__
    __rmul__ = __mul__

    def _excess(self, other: Real) -> float:
        """A float with the sign of self - other, or NaN."""
        mantissa, exponent = split(other)
        if not mantissa:
            return self.mantissa
        return self.mantissa - _shifted(mantissa, min(exponent - self.exponent, 2))

    def __lt__(self, other: Real) -> bool:
        return self._excess(other) < 0

    def __le__(self, other: Real) -> bool:
        return self._excess(other) <= 0

    def __gt__(self, other: Real) -> bool:
        return self._excess(other) > 0

    def __ge__(self, other: Real) -> bool:
        return self._excess(other) >= 0

    def __eq__(self, other: Real) -> bool:
        return self._excess(other) == 0

    def __hash__(self) -> int:
        return hash((self.mantissa, self.exponent))


def _shifted(mantissa: float, exponent: int) -> float:
    return math.ldexp(mantissa, max(exponent, -2000))


def split(number: Real) -> tuple[float, int]:
    return (number.mantissa, number.exponent) if type(number) is Wide else math.frexp(number)


def join(mantissa: float, exponent: int) -> Real:
    mantissa, shift = math.frexp(mantissa)
    if not 0 < abs(mantissa) < 1:
        return mantissa
    exponent += shift
    return math.ldexp(mantissa, exponent) if abs(exponent) <= LIMIT else Wide(mantissa, exponent)


def settle(number: Real) -> Real:
    """The same number, as a Wide if it has left the range where floats are safe."""
    if type(number) is Wide or not number or 1e-129 < abs(number) < 1e129:
        return number
    return join(number, 0)


def exp(power: Real) -> Real:
    """e**power, for a finite power. Past ±290 its own error grows as 2u·|power|."""
    if -290 < power < 290:
        return math.exp(power)
    twos = max(-1e300, min(float(power), 1e300)) / LN2
    whole = math.floor(twos)
    return join(2.0 ** (twos - whole), whole)


def log(number: Real) -> float:
    if type(number) is Wide:
        return math.log(number.mantissa) + number.exponent * LN2
    return math.log(number)


def sqrt(number: Real) -> Real:
    if type(number) is Wide:
        half, odd = divmod(number.exponent, 2)
        return join(math.sqrt(number.mantissa * (1 + odd)), half)
    return math.sqrt(number)


def total(terms: Sequence[Real]) -> Real:
    """The correctly rounded sum of finite terms."""
    if Wide not in map(type, terms):
        return math.fsum(terms)
    parts = [split(term) for term in terms if term]
    top = max(exponent for _, exponent in parts)
    return join(math.fsum(_shifted(mantissa, exponent - top) for mantissa, exponent in parts), top)
