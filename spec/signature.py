"""An operator's parameters: tensors with symbolic shapes, and attributes with their domains."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from random import Random
from typing import Any, TypeVar

from .shapes import Pattern, Shape, parse

Scalar = bool | int | float
Result = TypeVar("Result")

LIKE_FIRST_INPUT = "like_first_input"


@dataclass(frozen=True)
class Input:
    """A tensor argument.

    `shape` is a pattern: "M K", "... D" (any leading axes, the same in every input that says so),
    "#..." (axes that broadcast) or alternatives such as "N | N 1".

    `indices` makes it an int64 tensor: the name of the dimension that its values index, or a
    function that draws its flat values and may name `random`, `shape`, dimensions, attributes
    and inputs (as shapes).
    """

    name: str
    shape: str = "..."
    _: KW_ONLY
    doc: str = ""
    optional: bool = False
    differentiable: bool = True
    indices: str | Callable[..., Sequence[int]] | None = None
    sparse_when: str | None = None  # The flag under which its gradient may be (rows, values).

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        return parse(self.shape)


@dataclass(frozen=True)
class Output:
    """A result. `shape` is a pattern, or a function of input shapes and attributes, by name.

    By default it is the first input's. An output whose function gives None is absent. One that
    `aliases` an input may be that input or None.
    """

    name: str = "out"
    shape: str | Callable[..., Shape | None] = LIKE_FIRST_INPUT
    _: KW_ONLY
    doc: str = ""
    aliases: str | None = None


@dataclass(frozen=True)
class Real:
    """A real attribute, valid from `low` to `high`, and above zero if `positive`.

    Cases use each `notable` value, and others from `span` (by default the ordinary part of the
    domain; `()` for none).
    """

    name: str
    default: float
    _: KW_ONLY
    low: float = -math.inf
    high: float = math.inf
    positive: bool = False
    notable: tuple[float, ...] = ()
    span: tuple[float, float] | tuple[()] | None = None
    doc: str = ""

    def admits(self, value: float) -> bool:
        return self.low <= value <= self.high and (value > 0 or not self.positive)

    @property
    def domain(self) -> str:
        limits = ["> 0"] if self.positive else [f">= {self.low:g}"] * (self.low > -math.inf)
        limits += [f"<= {self.high:g}"] * (self.high < math.inf)
        return f"a real number {' and '.join(limits)}".strip()


@dataclass(frozen=True)
class Integer:
    """A whole-number attribute from `low` to `high`."""

    name: str
    default: int
    _: KW_ONLY
    low: int
    high: int
    doc: str = ""

    @property
    def domain(self) -> str:
        return f"an integer from {self.low} to {self.high}"


@dataclass(frozen=True)
class Size:
    """A whole-number attribute that cases set to the dimension named `of`, `plus` a constant."""

    name: str
    default: int
    _: KW_ONLY
    of: str
    plus: int = 0
    doc: str = ""

    @property
    def domain(self) -> str:
        return "an integer"


@dataclass(frozen=True)
class Axis:
    """An axis of the input named `of` (by default the first), counted from either end."""

    name: str = "axis"
    default: int = -1
    _: KW_ONLY
    of: str | None = None
    doc: str = ""

    @property
    def domain(self) -> str:
        return "an integer in [-rank, rank)"


@dataclass(frozen=True)
class Flag:
    """A true-or-false attribute."""

    name: str
    default: bool = False
    _: KW_ONLY
    doc: str = ""

    @property
    def domain(self) -> str:
        return "true or false"


Attribute = Real | Integer | Size | Axis | Flag


@cache
def parameters(function: Callable[..., object]) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def call_by_name(function: Callable[..., Result], offered: Mapping[str, Any]) -> Result:
    """Call `function` with just those of the offered values that it names."""
    return function(**{name: offered[name] for name in parameters(function) if name in offered})


def draw_index(random: Random, limit: int) -> int:
    """An index below `limit`, often at either end or beside a power of two."""
    style = random.random()
    if style < 0.25:
        return random.choice((0, limit - 1, limit - 1))
    if style < 0.5:
        power = 1 << max(limit.bit_length() - random.randint(1, 3), 0)
        return min(max(power + random.randint(-1, 1), 0), limit - 1)
    return random.randrange(max(limit, 1))
