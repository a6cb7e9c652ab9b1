"""What one evaluation allows a kernel, and what it learns about the case on the way."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from ..spec.dtypes import FORMATS, Format
from . import wide
from .axes import Stretch
from .bounded import INF, Number

# What each step may lose, in units of u times its result. docs/bounds.md gives the reasons.
ALLOWANCES = {
    "add": 1,
    "multiply": 1,
    "divide": 5,
    "sqrt": 4,
    "pow": 8,
    "exp": 6,
    "log": 6,
    "tanh": 10,
    "erf": 32,
    "softplus": 4,  # Absolute, times 1 + |z|. The sigmoid's too.
    "argument": 2,  # For each unit of |x| in exp(x), and of |y ln x| in x**y.
}

# A result fails beyond this many times its derived bound. There is no other slack.
SLACK = 2

# At level robust, a sum of any length is held to the bound of this many terms.
ROBUST_TERMS = 1000

KINK = "<kink>"

_SINGLE = FORMATS["float32"]
_OWN_ROUNDOFF = FORMATS["float64"].roundoff


@dataclass
class Arithmetic:
    """`tighter` collects the robust clauses that would narrow a bound; `strict` applies some."""

    format: Format
    strict: frozenset[str] = frozenset()
    ordinary: bool = True
    representable: bool = True
    differentiating: bool = False
    written: bool = False  # In a written gradient, whose own comparisons are not kinks.
    tighter: set[str] = field(default_factory=set)
    summed: set[Stretch] = field(default_factory=set)
    citations: list[str] = field(default_factory=lambda: [KINK])

    def __post_init__(self) -> None:
        self.narrow = self.format.bits < _SINGLE.bits
        self.accumulator = _SINGLE if self.narrow else self.format
        self.rates = {name: self._rate(units) for name, units in ALLOWANCES.items()}
        self.rates["constant"] = self.rates["multiply"]
        if "range" in self.strict:
            # Far from 1, an exponent rounded to 16 bits would leave no digit of a power right.
            self.rates["constant"] = self.accumulator.roundoff
            self.rates["argument"] = ALLOWANCES["argument"] * self.accumulator.roundoff

    def _rate(self, units: int) -> float:
        """16-bit kernels compute each step in float32 or to 1 ulp, and may round it to storage."""
        stored = self.format.roundoff if self.narrow else 0.0
        return units * self.accumulator.roundoff + min(units, 2) * (stored + _OWN_ROUNDOFF)

    def bit(self, clause: str) -> int:
        """The bit that marks the elements that a clause governs."""
        if clause not in self.citations:
            self.citations.append(clause)
        return 1 << self.citations.index(clause)

    def literal(self, value: float) -> Number:
        """A number written in a formula, which a kernel may round to the dtype."""
        exact = value != value or self.format.round(value) == value
        return wide.settle(float(value)), 0.0 if exact else abs(value) * self.rates["constant"]

    def attribute(self, value: float, default: float) -> Number:
        """A real attribute, which below level robust a kernel may receive as a float32.

        A default such as 1e-10 counts as ordinary in float16 too, since callers leave it there.
        """
        low, high = (self.accumulator if value == default else self.format).ordinary
        self.ordinary &= low <= abs(value) <= high or abs(value) in (0, INF)
        number, error = self.literal(value)
        if error and "range" not in self.strict:
            error = max(error, min(abs(self.format.round(value) - value), abs(value)))
        if self.format.bits > _SINGLE.bits and (single := _SINGLE.round(value)) != value:
            self.tighter.add("attribute_precision")
            if "attribute_precision" not in self.strict:
                error = max(abs(value) * _SINGLE.roundoff, abs(single - value))
        return number, error

    def observe(self, data: list[Number]) -> list[Number]:
        """Note whether new values are of ordinary range, and widen any that floats cannot hold."""
        low, high = self.format.ordinary
        if self.ordinary:
            odd = [number for number in data if not low <= abs(number[0]) <= high and number[0]]
            # What is smaller than its own error is noise, and its underflow harms nothing.
            self.ordinary = not any(high < abs(v) < INF or e < abs(v) < low for v, e in odd)
            if not odd:
                return data
        if all(1e-129 < abs(value) < 1e129 for value, _ in data):
            return data
        return [(wide.settle(value), wide.settle(error)) for value, error in data]

    def holds(self, number: Number) -> bool:
        """Whether the dtype holds a number as a normal one, or as zero, infinity or NaN."""
        size, slack = abs(number[0]), SLACK * number[1]
        if not size + slack < INF:
            return True
        if size + slack > self.format.largest:
            return False
        return bool(size >= self.format.tiny or slack >= self.format.tiny or not size + slack)


CURRENT: ContextVar[Arithmetic] = ContextVar("arithmetic")
