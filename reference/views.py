"""Indexing, reshaping and transposing, as maps from new elements to old."""

import math
from collections.abc import Sequence
from typing import Any

from .axes import Axes, Extent, NotStretchable, Stretch, lengths, offsets, stored, strides, walk


def listed(arguments: Sequence[Any]) -> tuple[int, ...]:
    """Read f(2, 3) and f((2, 3)) alike."""
    nested = len(arguments) == 1 and isinstance(arguments[0], Sequence)
    return tuple(arguments[0] if nested else arguments)


def chosen(rank: int, axis: int | Sequence[int] | None) -> tuple[int, ...]:
    """The axes that a reduction names. A 0-d tensor is one element, on axis 0 or -1."""
    if axis is None:
        return tuple(range(rank))
    named = [axis] if isinstance(axis, int) else axis
    if not all(-max(rank, 1) <= at < max(rank, 1) for at in named):
        raise ValueError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return tuple(sorted({at % rank for at in named})) if rank else ()


def indexed(axes: Axes, key: Any) -> tuple[Axes, list[int]]:
    parts = list(key) if isinstance(key, tuple) else [key]
    if not all(part is None or part is ... or isinstance(part, int | slice) for part in parts):
        raise TypeError("index with integers, slices, None and ...; for a tensor, use take")
    spare = len(axes) - sum(isinstance(part, int | slice) for part in parts)
    if spare < 0:
        raise IndexError(f"too many indices for a tensor of rank {len(axes)}")
    at = parts.index(...) if ... in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * spare
    sources = zip(axes, stored(axes), strides(stored(axes)), strict=True)
    result: list[Extent] = []
    choices = []
    for part in parts:
        if part is None:
            result.append(1)
            continue
        axis, size, stride = next(sources)
        if isinstance(axis, Stretch) and part != slice(None):
            raise NotStretchable
        picked = range(size)[part]
        if isinstance(part, slice):
            result.append(axis if isinstance(axis, Stretch) else len(picked))
        choices.append([i * stride for i in (picked if isinstance(part, slice) else [picked])])
    return tuple(result), offsets(choices)


def reshaped(axes: Axes, shape: tuple[int, ...]) -> Axes:
    size, known = math.prod(lengths(axes)), math.prod(dim for dim in shape if dim != -1)
    shape = tuple(size // max(known, 1) if dim == -1 else dim for dim in shape)
    if math.prod(shape) != size:
        raise ValueError(f"cannot reshape {list(lengths(axes))} to {list(shape)}")
    if not any(isinstance(axis, Stretch) for axis in axes):
        return shape
    kept = tuple(axis for axis in axes if axis != 1)
    if lengths(kept) != tuple(dim for dim in shape if dim != 1):
        raise NotStretchable
    remaining = iter(kept)
    return tuple(1 if dim == 1 else next(remaining) for dim in shape)


def transposed(axes: Axes, order: tuple[int, ...]) -> tuple[Axes, list[int]]:
    rank = len(axes)
    order = tuple(at % rank for at in order) or tuple(reversed(range(rank)))
    if sorted(order) != list(range(rank)):
        raise ValueError(f"{list(order)} is not a permutation of {rank} axes")
    return tuple(axes[at] for at in order), walk(stored(axes), order)
