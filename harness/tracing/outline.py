"""What the tracer learnt about a reference, as plain data from which an operator is declared."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from numpy.typing import NDArray

from .constructor import Construction
from .program import Call

SizeMode = Literal["varied", "tied", "given"]


@dataclass(frozen=True)
class Span:
    """The values that a tensor may hold: real ones between two limits, or whole ones from one to
    the other. `markers` are negative integers in the example that stand apart, such as -100.
    """

    low: float = -math.inf
    high: float = math.inf
    markers: tuple[int, ...] = ()


@dataclass(frozen=True)
class Argument:
    """A tensor, with a shape pattern for each rank. A dtype of None is the call's own."""

    name: str
    patterns: tuple[tuple[str | int, ...], ...]
    dtypes: tuple[str | None, ...]
    optional: bool
    differentiable: bool
    span: Span
    maskable: bool


@dataclass(frozen=True)
class Sample:
    """One of the user's examples. It has no `values` if they were too many to make."""

    call: Call
    values: Mapping[str, NDArray[Any]] | None


@dataclass(frozen=True)
class Outline:
    """`scalars` has the values tried for each plain argument, the example's first.

    An integer argument in `counts` equals a dimension, and any argument in `fixed` is pickled and
    never varies. A dimension has `sizes`, or `ratios` gives it as a fixed multiple of another. One
    in `multiples` is any multiple of another. `aliases` gives the dimension of every axis, such as
    `weight_0`. `outputs` has the dtypes of the results, for each dtype of a call that the reference
    takes, and `differentiable` the positions of those with gradients. It is `strided` if it takes
    tensors that are not contiguous. Each of `shapes` has one dimension at its size in an example
    that is too large to judge whole. `gaps` are phrases for the verdict line.
    """

    name: str
    tensors: tuple[Argument, ...]
    scalars: Mapping[str, tuple[Any, ...]]
    counts: Mapping[str, str]
    fixed: Mapping[str, bytes]
    sizes: Mapping[str, Sequence[int]]
    ratios: Mapping[str, tuple[str, Fraction]]
    multiples: Mapping[str, str]
    aliases: Mapping[str, str]
    outputs: Mapping[str, tuple[str, ...]]
    differentiable: frozenset[int]
    examples: tuple[Sample, ...]
    shapes: tuple[Mapping[str, int], ...]
    operators: frozenset[str]
    strided: bool
    returns_view: bool
    construction: Construction | None
    notes: tuple[str, ...]
    gaps: tuple[str, ...]
