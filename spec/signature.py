"""An operator's tensors: their shapes, dtypes and values, and the rules on their dimensions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from random import Random
from typing import Any

from .calling import Quantity, described, evaluate, names_in
from .dtypes import FORMATS, INDEX_DTYPE
from .shapes import Pattern, Shape, parse

LIKE_FIRST_INPUT = "like_first_input"

RULE_WORDS = {
    "equals": "equal to",
    "multiple_of": "a multiple of",
    "at_least": "at least",
    "at_most": "at most",
}


@dataclass(frozen=True)
class Between:
    """The values that an input may hold: from `low` to `high`, both included, and never NaN.

    For an integer input, an end may also be a name or a function of dimensions and attributes.
    With `sums_to_one`, each row along the last axis is a distribution, up to rounding.
    Cases hold no other values, however they are shrunk.
    """

    low: Quantity = -math.inf
    high: Quantity = math.inf
    _: KW_ONLY
    sums_to_one: bool = False

    @property
    def domain(self) -> str:
        """The values, in words."""
        low, high = (
            "" if end in (None, -math.inf, math.inf) else described(end)
            for end in (self.low, self.high)
        )
        ends = f"from {low} to {high}" if low and high else low and f">= {low}"
        limits = [ends or (high and f"<= {high}"), "in rows that sum to 1" * self.sums_to_one]
        return ", ".join(filter(None, limits)) or "no NaN"

    def limits(self, known: Mapping[str, Any]) -> tuple[float, float]:
        low, high = evaluate(self.low, known), evaluate(self.high, known)
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        return (max(low, 0.0), min(high, 1.0)) if self.sums_to_one else (low, high)


@dataclass(frozen=True)
class Input:
    """A tensor argument.

    `shape` is a pattern: "M K", "... D" (any leading axes, the same in every input that says so),
    "#..." (axes that broadcast) or alternatives such as "N | N 1".

    `dtype` is None for the call's dtype, a name, or a tuple of alternatives with the usual one
    first. Inputs that list the same alternatives take the same one in a call.

    `indices` makes it an index tensor, of int64 unless `dtype` says otherwise. It is the name of
    the dimension that its values index, or a function that draws its flat values and may name
    `random`, `shape`, dimensions, attributes and inputs (as shapes). `ignored` names an attribute
    whose value may stand in place of an index.

    `values` limits what it holds. With `maskable`, -inf is an ordinary value that masks an element.
    """

    name: str
    shape: str = "..."
    _: KW_ONLY
    doc: str = ""
    optional: bool = False
    differentiable: bool = True
    dtype: str | tuple[str | None, ...] | None = None
    indices: str | Callable[..., Sequence[int]] | None = None
    ignored: str | None = None
    values: Between | None = None
    maskable: bool = False
    sparse_when: str | None = None  # The flag under which its gradient may be (rows, values).

    @property
    def patterns(self) -> tuple[Pattern, ...]:
        return parse(self.shape)

    @property
    def dtypes(self) -> tuple[str | None, ...]:
        """The dtypes that it may have, the usual one first. None is the call's."""
        if isinstance(self.dtype, tuple):
            return self.dtype
        return (self.dtype or (None if self.indices is None else INDEX_DTYPE),)

    @property
    def floating(self) -> bool:
        """Whether it holds real data, in one of the four dtypes that a call may have."""
        return all(dtype is None or dtype in FORMATS for dtype in self.dtypes)

    @property
    def domain(self) -> str:
        """What it may hold, in words. Nothing is said where that is all of its dtype's values."""
        parts = [self.values.domain] if self.values else []
        if self.indices is not None:
            parts.append("indices" if callable(self.indices) else f"indices into {self.indices}")
        parts += [f"or {self.ignored}"] * bool(self.ignored) + ["-inf masks"] * self.maskable
        return ", ".join(parts)


@dataclass(frozen=True)
class Output:
    """A result. `shape` is a pattern, or a function of input shapes and attributes, by name.

    By default it is the first input's. An output whose function gives None is absent. One that
    `aliases` an input may be that input or None. One that `updates` an input is written over it.

    `dtype` is None for the call's dtype, a name, or a function of attributes and of inputs (as
    dtype names). Unless `differentiable` says otherwise, only the first output has a gradient.
    """

    name: str = "out"
    shape: str | Callable[..., Shape | None] = LIKE_FIRST_INPUT
    _: KW_ONLY
    doc: str = ""
    dtype: str | Callable[..., str | None] | None = None
    differentiable: bool | None = None
    aliases: str | None = None
    updates: str | None = None


@dataclass(frozen=True)
class Dimension:
    """Rules for a named dimension, which cases keep to as they are built and shrunk.

    Each rule is a number, the name of a dimension or an attribute, or a function of those, which
    may give None for no rule. A call that breaks `equals` or `multiple_of` is refused, and one
    outside `at_least`, `at_most` or the rising sizes `among` is unspecified. `longest` is no rule:
    it only keeps cases from making, say, a filter wider than any real call has it.
    """

    name: str
    _: KW_ONLY
    equals: Quantity = None
    multiple_of: Quantity = None
    at_least: Quantity = None
    at_most: Quantity = None
    among: Sequence[int] | None = None
    longest: int | None = None
    doc: str = ""

    @property
    def rules(self) -> dict[str, Any]:
        return {name: rule for name in RULE_WORDS if (rule := getattr(self, name)) is not None}

    @property
    def domain(self) -> str:
        """The sizes that it may have, in words."""
        parts = [f"{RULE_WORDS[kind]} {described(rule)}" for kind, rule in self.rules.items()]
        return ", ".join(parts + [f"in {self.among}"] * (self.among is not None))

    @property
    def needs(self) -> tuple[str, ...]:
        """The dimensions and attributes that its rules mention."""
        return tuple(name for rule in self.rules.values() for name in names_in(rule))


def draw_index(random: Random, limit: int) -> int:
    """An index below `limit`, often at either end or beside a power of two."""
    style = random.random()
    if style < 0.25:
        return random.choice((0, limit - 1, limit - 1))
    if style < 0.5:
        power = 1 << max(limit.bit_length() - random.randint(1, 3), 0)
        return min(max(power + random.randint(-1, 1), 0), limit - 1)
    return random.randrange(max(limit, 1))
