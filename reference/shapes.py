"""The shape rules of the primitives, and the reading of axes and indices as NumPy reads them."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

from .axes import Axes, Extent, NotStretchable, Stretch, broadcast, lengths

Labels = tuple[Any, ...]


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


def single(rank: int, axis: int) -> int:
    """One axis of a tensor that has some, counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for a tensor of rank {rank}")
    return axis % rank


def indexed(axes: Axes, key: Any) -> tuple[tuple[range | None, ...], Axes]:
    """The positions that an index picks on each axis (None for all), and the axes that result."""
    parts = list(key) if isinstance(key, tuple) else [key]
    if not all(part is None or part is ... or isinstance(part, int | slice) for part in parts):
        raise TypeError("index with integers, slices, None and ...; for a tensor, use take")
    spare = len(axes) - sum(isinstance(part, int | slice) for part in parts)
    if spare < 0:
        raise IndexError(f"too many indices for a tensor of rank {len(axes)}")
    at = parts.index(...) if ... in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * spare
    sources = zip(axes, lengths(axes), strict=True)
    picks: list[range | None] = []
    result: list[Extent] = []
    for part in parts:
        if part is None:
            result.append(1)
            continue
        axis, size = next(sources)
        picked = range(size)[part]
        picked = picked if isinstance(part, slice) else range(picked, picked + 1)
        picks.append(None if picked == range(size) else picked)
        if isinstance(part, slice):
            result.append(axis if picks[-1] is None else len(picked))
    return tuple(picks), tuple(result)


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


def whole(*extents: Extent) -> tuple[int, ...]:
    """The lengths of axes whose positions a step tells apart, and so cannot be stretched."""
    if any(isinstance(extent, Stretch) for extent in extents):
        raise NotStretchable
    return lengths(extents)


def elementwise(*operands: Axes, **_: Any) -> Axes:
    return reduce(broadcast, operands)


def given(*_: Axes, axes: Axes, **__: Any) -> Axes:
    return axes


def like_first(first: Axes, *_: Axes, **__: Any) -> Axes:
    return first


def transposed(x: Axes, order: tuple[int, ...]) -> Axes:
    if sorted(order) != list(range(len(x))):
        raise ValueError(f"{list(order)} is not a permutation of {len(x)} axes")
    return tuple(x[at] for at in order)


def sliced(x: Axes, picks: tuple[range | None, ...]) -> Axes:
    pairs = list(zip(x, picks, strict=True))
    whole(*(axis for axis, picked in pairs if picked is not None))
    return tuple(axis if picked is None else len(picked) for axis, picked in pairs)


def replaced(x: Axes, axis: int, extent: Extent) -> Axes:
    return (*x[:axis], extent, *x[axis + 1 :])


def concatenated(a: Axes, b: Axes, axis: int) -> Axes:
    if len(a) != len(b) or lengths(replaced(a, axis, 1)) != lengths(replaced(b, axis, 1)):
        raise ValueError(f"cannot join shapes {list(lengths(a))} and {list(lengths(b))}")
    return replaced(
        broadcast(replaced(a, axis, 1), replaced(b, axis, 1)), axis, sum(whole(a[axis], b[axis]))
    )


def reduced(x: Axes, over: tuple[int, ...], **_: Any) -> Axes:
    return tuple([1 if at in over else axis for at, axis in enumerate(x)])


def scanned(x: Axes, axis: int) -> Axes:
    whole(x[axis])
    return x


def sorted_(x: Axes, axis: int, count: int, **_: Any) -> Axes:
    return replaced(whole(*x), axis, count)


def gathered(x: Axes, index: Axes, axis: int) -> Axes:
    if len(x) != len(index):
        raise ValueError(f"an index of rank {len(index)} does not fit a tensor of rank {len(x)}")
    return broadcast(replaced(x, axis, 1), index)


def windowed(
    x: Axes, size: tuple[int, ...], stride: tuple[int, ...], dilation: tuple[int, ...]
) -> Axes:
    lead = len(x) - len(size)
    steps = zip(whole(*x[lead:]), size, stride, dilation, strict=True)
    counts = (max((n - gap * (k - 1) - 1) // step + 1, 0) for n, k, step, gap in steps)
    return (*x[:lead], *counts, *size)


def contracted(a: Axes, b: Axes, labels: tuple[Labels, Labels, Labels]) -> Axes:
    extents = dict(zip(labels[0], a, strict=True))
    for label, extent in zip(labels[1], b, strict=True):
        if lengths((extents.setdefault(label, extent),)) != lengths((extent,)):
            raise ValueError(f"cannot multiply shapes {list(lengths(a))} and {list(lengths(b))}")
        if extents[label] != extent:
            raise NotStretchable
    return tuple(extents[label] for label in labels[2])
