"""Operators that read or add at positions which another tensor gives."""

from collections.abc import Sequence
from random import Random

from ... import Dimension, Integer, Refusal, amend
from ...signature import draw_index

INDICES = ("int64", "int32")

MATRIX_AXIS = Integer("axis", -1, low=-2, high=1)

# An index matrix is as long as x along the axis that it does not index.
INDEX_SIZES = (
    Dimension("M", at_least=1),
    Dimension("N", at_least=1),
    Dimension("I", equals=lambda M, axis: M if axis % 2 else None, doc="M, unless axis is 0"),
    Dimension("J", equals=lambda N, axis: None if axis % 2 else N, doc="N, unless axis is 1"),
)

OUTSIDE = Refusal(
    "outside_axis",
    "core",
    "An index outside the axis is refused.",
    "index holds {index}, but x has {size} entries along axis {axis}.",
)
NEGATIVE = Refusal(
    "negative_index",
    "convention",
    "A negative index is refused, and not counted from the end.",
    "{name} holds {index}, but must be at least 0.",
)

INDEX_CLAUSES = (
    OUTSIDE,
    NEGATIVE,
    amend(
        "dimension_rule",
        level=None,
        sentence="An index of another length than x on the other axis is unspecified.",
    ),
)


def draw_positions(
    random: Random, shape: tuple[int, int], x: tuple[int, int], axis: int
) -> list[int]:
    return [draw_index(random, x[axis]) for _ in range(shape[0] * shape[1])]


def validate_positions(x: tuple[int, int], index: Sequence[int], axis: int) -> None:
    if (highest := max(index, default=0)) >= x[axis]:
        raise OUTSIDE(index=highest, size=x[axis], axis=axis)
    if (lowest := min(index, default=0)) < 0:
        raise NEGATIVE(name="index", index=lowest)
