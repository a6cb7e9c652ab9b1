"""Sizes for a dense case, by the name of each dimension, and how they shrink to fit a cost.

The axes of a run ("..." in a declared shape) are called "...0", "...1" and so on.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

from ...spec import Input, Operator

Sizes = Mapping[str, int]

# Halving keeps a size's distance from a multiple of this, so that it stays beside a tile's edge.
_SMALLEST_TILE = 16


@dataclass(frozen=True)
class Dimensions:
    """An operator's dimensions at one rank.

    Kernels cut the `tiled` ones into tiles, and loop over `batch` ones, such as samples and heads.
    `row` is the last of the first input.
    """

    tiled: tuple[str, ...]
    batch: tuple[str, ...]
    row: str | None


def dimensions(op: Operator, extra_axes: int = 0) -> Dimensions:
    """The dimensions when a run has just enough axes to make a matrix, and `extra_axes` more.

    The last two axes of each required input are tiled, and so is every axis of a weight.
    """
    required = [input for input in op.inputs if not input.optional]
    runs = [p for p in (input.patterns[0] for input in required) if p.run]
    run = max(max(2 - len(runs[0].before + runs[0].after), 0) + extra_axes, 0) if runs else 0
    axes = [axis_names(input, run) for input in required]
    tiled = [name for own in axes for name in (own if is_weight(own, axes[0]) else own[-2:])]
    names = [name for name in dict.fromkeys(chain(*axes)) if not name.isdecimal()]
    row = next((name for name in reversed(axes[0]) if name in names), None)
    return Dimensions(
        tuple(name for name in names if name in tiled),
        tuple(name for name in names if name not in tiled),
        row,
    )


def axis_names(input: Input, run: int, rank: int | None = None) -> list[str]:
    """The dimension along each axis of an input of this rank, where the whole run is `run` long."""
    pattern = next(p for p in input.patterns if rank is None or p.admits(rank))
    whole = [f"...{at}" for at in range(run)] if pattern.run else []
    own = len(whole) if rank is None else rank - len(pattern.before + pattern.after)
    return [*map(str, pattern.before), *whole[len(whole) - own :], *map(str, pattern.after)]


def run_length(sizes: Sizes) -> int:
    return sum(name.startswith("...") for name in sizes)


def is_weight(axes: list[str], first_input: list[str]) -> bool:
    """Whether an input is a matrix, or more, that all the first input's samples share."""
    return len(axes) > 1 and bool(first_input) and first_input[0] not in axes


def halved(sizes: Sizes, kept: tuple[str, ...]) -> Sizes | None:
    """The sizes with the largest about halved, leaving those `kept`. None if the rest are all 1."""
    largest = max((size for name, size in sizes.items() if name not in kept), default=1)
    if largest <= 1:
        return None
    edge = round(largest / _SMALLEST_TILE) * _SMALLEST_TILE
    half = largest - edge // 2 if edge > _SMALLEST_TILE else largest // 2
    return {k: half if size == largest and k not in kept else size for k, size in sizes.items()}
