"""Sizes for a dense case, by the name of each dimension, and how they shrink to fit a cost.

The axes of a run ("..." in a declared shape) are called "...0", "...1" and so on.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ...spec import Input, Operator
from ...spec.shapes import Pattern

Sizes = Mapping[str, int]

# Halving keeps a size's distance from a multiple of this, so that it stays beside a tile's edge.
_SMALLEST_TILE = 16


@dataclass(frozen=True)
class Dimensions:
    """An operator's dimensions at one rank, but for those that a rule derives from others.

    Kernels cut the `tiled` ones into tiles, and loop over `batch` ones, such as samples and heads.
    The `short` ones, such as a filter's width, never reach a tile. `row` is the last of the first
    input.
    """

    tiled: tuple[str, ...]
    batch: tuple[str, ...]
    short: tuple[str, ...]
    row: str | None


def dimensions(op: Operator, extra_axes: int = 0) -> Dimensions:
    """The dimensions when a run has just enough axes to make a matrix, and `extra_axes` more.

    The last two axes of each required input are tiled, and so is every axis of a weight. An input
    of integers only adds dimensions of its own, since it often has an entry for each sample.
    """
    required = [input for input in op.inputs if not input.optional]
    first = next((input.patterns[0] for input in required if input.patterns[0].run), None)
    run = max(_matrix_run(first) + extra_axes, 0) if first else 0
    axes = [(input, axis_names(input, run)) for input in required]
    leading = axes[0][1]
    of_reals = {name for input, own in axes if input.floating for name in own}
    tiled: set[str] = set()
    for input, own in axes:
        if input.floating:
            tiled.update(own if is_weight(own, leading) else own[-2:])
        else:
            tiled.update(
                name for name in own[-2:] if name not in of_reals and not name.startswith("...")
            )
    derived = {rules.name: rules.needs for rules in op.sizes if rules.equals is not None}
    tiled.update(*(needs for name, needs in derived.items() if name in tiled))
    short = {rules.name for rules in op.sizes if (rules.longest or math.inf) < _SMALLEST_TILE}
    names = list(dict.fromkeys(name for _, own in axes for name in own if not name.isdecimal()))
    row = next((name for name in reversed(leading) if name in names), None)
    names = [name for name in names if name not in derived]
    return Dimensions(
        tuple(name for name in names if name in tiled - short),
        tuple(name for name in names if name not in tiled),
        tuple(name for name in names if name in tiled & short),
        row,
    )


def _matrix_run(pattern: Pattern) -> int:
    """The axes that a run needs to make a matrix. One that ends the shape has at least one."""
    return max(2 - len(pattern.before + pattern.after), 0 if pattern.after else 1)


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
    return {k: half(n) if n == largest and k not in kept else n for k, n in sizes.items()}


def half(size: int) -> int:
    """About half a size, and as far from the edge of a tile."""
    edge = round(size / _SMALLEST_TILE) * _SMALLEST_TILE
    return size - edge // 2 if edge > _SMALLEST_TILE else size // 2
