"""The kinds of attribute. Each knows its domain, and gives the values that cases need from it."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from random import Random
from typing import Any, ClassVar, Literal

from .calling import described, evaluate
from .dtypes import FORMATS

# A bool, an int, a float, a string, a tuple of integers, or None.
Scalar = Any
Known = Mapping[str, Any]
Kind = Literal["real", "integer", "flag", "choice", "integers"]

# The orders of magnitude, in powers of two, that a real attribute with no span may lie from 1.
_REACHES = (2, 2, 6, 24)
_REAL_STYLES = ("default",) * 2 + ("notable",) * 4 + ("repeated",) + ("any",) * 3


@dataclass(frozen=True)
class Context:
    """What is known of a call when an attribute is given a value.

    `known` has the attributes chosen so far and, once shapes are drawn, each input's shape and each
    named dimension. `first` names the first input, and `preferred` gives the axes of an input that
    an axis attribute should choose among. With `inexact`, reals need not be exact in float32.
    """

    known: Known = field(default_factory=dict)
    first: str = ""
    preferred: Callable[[str], Sequence[int]] | None = None
    inexact: bool = False


@dataclass(frozen=True)
class Attribute:
    """An argument that is not a tensor. One whose default is None may always be None."""

    name: str
    default: Scalar
    _: KW_ONLY
    doc: str = ""

    kind: ClassVar[Kind]

    @property
    def domain(self) -> str:
        """The valid values, in words."""
        return self._domain() + ", or None" * (self.default is None)

    @property
    def boundary(self) -> tuple[Scalar, ...]:
        """The values besides the default that may take their own branch, the likeliest first."""
        return ()

    @property
    def follows_shapes(self) -> bool:
        """Whether its value can only be chosen once the shapes are known."""
        return False

    def admits(self, value: Scalar) -> bool:
        return self.default is None if value is None else self._admits(value)

    def draw(self, random: Random, context: Context) -> Scalar:
        """A valid value at random."""
        if self.default is None and random.randrange(3) == 0:
            return None
        return self._draw(random, context)

    def simpler(self, value: Scalar) -> list[Scalar]:
        """Values for the shrinker to try in place of this one, the simplest first."""
        return [self.default]

    def following(self, value: Scalar, before: Known, after: Known) -> Scalar:
        """What a value becomes when the shrinker changes the call's sizes."""
        return value

    def invalid(self, value: Scalar, context: Context) -> dict[str, Scalar]:
        """Values one step from this valid one that the call may have to refuse, by label."""
        return {}

    def _domain(self) -> str:
        raise NotImplementedError

    def _admits(self, value: Scalar) -> bool:
        return isinstance(value, numbers.Integral)

    def _draw(self, random: Random, context: Context) -> Scalar:
        raise NotImplementedError


@dataclass(frozen=True)
class Real(Attribute):
    """A real attribute, valid from `low` to `high`, and above zero if `positive`.

    Cases use each `notable` value, and others from `span` (by default the ordinary part of the
    domain; `()` for none).
    """

    _: KW_ONLY
    low: float = -math.inf
    high: float = math.inf
    positive: bool = False
    notable: tuple[float, ...] = ()
    span: tuple[float, float] | tuple[()] | None = None

    kind = "real"

    @property
    def boundary(self) -> tuple[Scalar, ...]:
        return () if self.span == () else self.notable

    def simpler(self, value: Scalar) -> list[Scalar]:
        return [self.default, *self.notable[:3], *rounder(value)]

    def _domain(self) -> str:
        limits = ["> 0"] if self.positive else [f">= {self.low:g}"] * (self.low > -math.inf)
        limits += [f"<= {self.high:g}"] * (self.high < math.inf)
        return f"a real number {' and '.join(limits)}".strip()

    def _admits(self, value: Scalar) -> bool:
        if not isinstance(value, numbers.Real):
            return False
        return self.low <= float(value) <= self.high and (float(value) > 0 or not self.positive)

    def _draw(self, random: Random, context: Context) -> Scalar:
        """The default, a notable value, another attribute's value, or any from the span."""
        style = "any" if context.inexact else random.choice(_REAL_STYLES)
        earlier = [value for value in context.known.values() if isinstance(value, float)]
        if style == "default":
            return self.default
        if self.span == () or (style == "notable" and self.notable):
            return random.choice((self.default, *self.notable))
        if style == "repeated" and earlier and self.span is None:
            value = random.choice(earlier) * random.choice((1, -1))
        else:
            value = self._from_span(random)
            if not context.inexact:
                value = FORMATS[random.choice(("float32", "bfloat16"))].round(value)
        return value if self.admits(value) else self.default

    def _from_span(self, random: Random) -> float:
        low, high = self.span or (self.low, self.high)
        share = (random.randrange(1000) + 0.37) / 1000  # Offset, so as to be no round number.
        if math.isfinite(high - low):
            return low * float((high / low) ** share) if low > 0 else low + (high - low) * share
        size: float = 2.0 ** ((2 * share - 1) * random.choice(_REACHES))
        if math.isfinite(low):
            return low + size
        return high - size if math.isfinite(high) else size * random.choice((1, -1))


@dataclass(frozen=True)
class Integer(Attribute):
    """A whole-number attribute from `low` to `high`.

    Cases use each `notable` value, and others from `span` (by default the whole domain).
    `at_most` is a further limit, as a function of shapes, dimensions and other attributes.
    """

    _: KW_ONLY
    low: int
    high: int
    notable: tuple[int, ...] = ()
    span: tuple[int, int] | None = None
    at_most: Callable[..., Any] | None = None

    kind = "integer"

    @property
    def boundary(self) -> tuple[Scalar, ...]:
        ends = self.span or (self.low, self.high)
        return () if self.at_most else tuple(dict.fromkeys((*self.notable, *ends)))

    @property
    def follows_shapes(self) -> bool:
        return self.at_most is not None

    def simpler(self, value: Scalar) -> list[Scalar]:
        nearer = [] if value is None else [0, 1, int(value / 2), value - (1 if value > 0 else -1)]
        return [self.default, *(n for n in nearer if abs(n) < abs(value) and self.admits(n))]

    def following(self, value: Scalar, before: Known, after: Known) -> Scalar:
        """One that was past its limit stays as far past it."""
        try:
            old, new = evaluate(self.at_most, before), evaluate(self.at_most, after)
        except IndexError:  # The limit is the length of an axis that the call lacks.
            return value
        if not all(isinstance(each, int) for each in (value, old, new)):
            return value
        return min(value, new + max(value - old, 0))

    def invalid(self, value: Scalar, context: Context) -> dict[str, Scalar]:
        limit = evaluate(self.at_most, context.known)
        return _neighbours(value) | ({"past": limit + 1} if isinstance(limit, int) else {})

    def _domain(self) -> str:
        limit = f", and at most {described(self.at_most)}" if self.at_most else ""
        return f"an integer from {self.low} to {self.high}{limit}"

    def _admits(self, value: Scalar) -> bool:
        return isinstance(value, numbers.Integral) and self.low <= int(value) <= self.high

    def _draw(self, random: Random, context: Context) -> Scalar:
        low, high = self.span or (self.low, self.high)
        if self.notable and random.randrange(3):
            value = random.choice((self.default, *self.notable))
        else:
            value = random.randint(low, high)
        limit = evaluate(self.at_most, context.known)
        if limit is None or value is None or value <= limit:
            return value
        return random.choice((limit, random.randint(min(low, limit), limit)))


@dataclass(frozen=True)
class Integers(Attribute):
    """A tuple of whole numbers from `low` to `high`, such as strides. Cases keep to `span`.

    It is as long as the default, or else as `length`.
    """

    _: KW_ONLY
    low: int
    high: int
    span: tuple[int, int] | None = None
    length: int = 0

    kind = "integers"

    def __post_init__(self) -> None:
        object.__setattr__(self, "length", self.length or len(self.default or ()))

    @property
    def boundary(self) -> tuple[Scalar, ...]:
        low, high = self.span or (self.low, self.high)
        others = self.length - 1
        return (low, *[high] * others), (high, *[low] * others)

    def simpler(self, value: Scalar) -> list[Scalar]:
        entries = list(enumerate(value or ()))
        less = ((*value[:at], n - 1, *value[at + 1 :]) for at, n in entries if n > self.low)
        return [self.default, *less]

    def _domain(self) -> str:
        return f"a tuple of {self.length} integers from {self.low} to {self.high}"

    def _admits(self, value: Scalar) -> bool:
        if not isinstance(value, tuple | list) or len(value) != self.length:
            return False
        return all(
            isinstance(n, numbers.Integral) and self.low <= int(n) <= self.high for n in value
        )

    def _draw(self, random: Random, context: Context) -> Scalar:
        if self.default and random.randrange(3) == 0:
            return self.default
        low, high = self.span or (self.low, self.high)
        return tuple(random.randint(low, high) for _ in range(self.length))


@dataclass(frozen=True)
class Size(Attribute):
    """A whole-number attribute that cases set to the dimension named `of`, `plus` a constant."""

    _: KW_ONLY
    of: str
    plus: int = 0

    kind = "integer"

    @property
    def follows_shapes(self) -> bool:
        return True

    def following(self, value: Scalar, before: Known, after: Known) -> Scalar:
        old, new = before.get(self.of), after.get(self.of)
        is_tied = isinstance(old, int) and isinstance(new, int) and value == old + self.plus
        return after[self.of] + self.plus if is_tied else value

    def invalid(self, value: Scalar, context: Context) -> dict[str, Scalar]:
        return _neighbours(value)

    def _domain(self) -> str:
        return "an integer"

    def _draw(self, random: Random, context: Context) -> Scalar:
        if self.of not in context.known or random.randrange(6) == 5:
            return self.default
        return context.known[self.of] + self.plus


@dataclass(frozen=True)
class Axis(Attribute):
    """An axis of the input named `of` (by default the first), counted from either end."""

    name: str = "axis"
    default: Scalar = -1
    _: KW_ONLY
    of: str | None = None

    kind = "integer"

    @property
    def follows_shapes(self) -> bool:
        return True

    def simpler(self, value: Scalar) -> list[Scalar]:
        return [self.default, 0, 1, 2, -2]

    def invalid(self, value: Scalar, context: Context) -> dict[str, Scalar]:
        rank = self._rank(context)
        return {"past": rank, "before": -rank - 1, "twice": -2 * rank - 1, "far": rank + 6}

    def _domain(self) -> str:
        return "an integer in [-rank, rank)"

    def _rank(self, context: Context) -> int:
        """A 0-d tensor is one element, on axis 0 or -1."""
        return max(len(context.known.get(self.of or context.first) or ()), 1)

    def _draw(self, random: Random, context: Context) -> Scalar:
        rank = self._rank(context)
        preferred = context.preferred and context.preferred(self.of or context.first)
        axis = random.choice(preferred or range(rank))
        return axis - rank * random.randrange(2)


@dataclass(frozen=True)
class Flag(Attribute):
    """A true-or-false attribute."""

    default: Scalar = False

    kind = "flag"

    def _domain(self) -> str:
        return "true or false"

    def _admits(self, value: Scalar) -> bool:
        return getattr(value, "shape", ()) == () and value in (False, True)

    def _draw(self, random: Random, context: Context) -> Scalar:
        return bool(self.default) != random.choice((False, False, True))


@dataclass(frozen=True)
class Choice(Attribute):
    """One of a few `options`, which are usually strings. The default must be among them."""

    options: tuple[Scalar, ...]

    kind = "choice"

    @property
    def boundary(self) -> tuple[Scalar, ...]:
        return tuple(option for option in self.options if option != self.default)

    def simpler(self, value: Scalar) -> list[Scalar]:
        return [self.default, *self.boundary]

    def _domain(self) -> str:
        return "one of " + ", ".join(repr(each) for each in self.options if each is not None)

    def _admits(self, value: Scalar) -> bool:
        return getattr(value, "shape", ()) == () and value in self.options

    def _draw(self, random: Random, context: Context) -> Scalar:
        return random.choice(self.options)


def rounder(value: Scalar) -> list[float]:
    """A finite number to 1, 2 and 4 significant digits."""
    if value is None or not math.isfinite(value):
        return []
    return [float(f"{value:.{digits}g}") for digits in (1, 2, 4)]


def _neighbours(value: Scalar) -> dict[str, Scalar]:
    return {} if value is None else {"+1": value + 1, "-1": value - 1, "one": 1, "zero": 0}
