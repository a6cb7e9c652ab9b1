"""The functions of formulas that make, index, join, sort and contract tensors."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from . import shapes
from .axes import lengths
from .graph import INTEGER
from .tensor import Operand, Tensor, apply, contraction, leaf, on_axes, spread, tensor

Sizes = int | Sequence[int]


def arange(count: int) -> Tensor:
    """The integers from 0 up to `count`."""
    return leaf("numbers", INTEGER, (max(count, 0),), values=range(count))


def full(shape: Sequence[int], value: Operand) -> Tensor:
    return broadcast_to(tensor(value, INTEGER if isinstance(value, int) else None), shape)


def literal(values: Sequence[float], shape: Sequence[int]) -> Tensor:
    """A tensor of these numbers, in C order. It is of integers if they all are."""
    if len(values) != math.prod(shape):
        raise ValueError(f"{len(values)} values do not fill the shape {list(shape)}")
    dtype = INTEGER if all(isinstance(value, int) for value in values) else None
    return leaf("numbers", dtype, tuple(shape), values=values)


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    own = (1,) * (len(shape) - x.ndim) + x.node.axes
    pairs = zip(own, lengths(own), shape, strict=True)
    result = spread(x, tuple(axis if size == wanted else wanted for axis, size, wanted in pairs))
    if result.shape != tuple(shape):
        raise ValueError(f"cannot broadcast the shape {list(x.shape)} to {list(shape)}")
    return result


def concatenate(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    at = shapes.single(tensors[0].ndim, axis)
    return reduce(lambda a, b: apply("concatenate", a, b, axis=at), tensors)


def pad(x: Tensor, widths: Sequence[tuple[int, int]], value: Operand = 0) -> Tensor:
    """x with so many values before and after each of its last axes."""
    filling = tensor(value, x.node.dtype)
    for at, (before, after) in enumerate(widths, x.ndim - len(widths)):
        sides = [spread(filling, shapes.replaced(x.node.axes, at, n)) for n in (before, after)]
        x = concatenate([*sides[:1] * bool(before), x, *sides[1:] * bool(after)], at)
    return x


def cumsum(x: Tensor, axis: int = -1) -> Tensor:
    """The running sums along an axis, each taken in any order."""
    return apply("cumsum", x, axis=shapes.single(x.ndim, axis)) if x.ndim else x


def argsort(x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    """The positions that sort an axis. Equal elements keep their order, and NaN is the largest."""
    at = shapes.single(x.ndim, axis)
    return apply("argsort", x, dtype=INTEGER, axis=at, descending=descending, count=x.shape[at])


def argmax(x: Tensor, axis: int = -1, keepdim: bool = False) -> Tensor:
    """The position of the largest element. As an output, any that ties with it is right too."""
    keys = x if x.ndim else x[None]
    at = shapes.single(keys.ndim, axis)
    if not keys.shape[at]:
        raise ValueError("an empty axis has no largest element")
    top = tied(apply("argsort", keys, dtype=INTEGER, axis=at, descending=True, count=1), keys, at)
    return top if keepdim and x.ndim else top.reshape(keys.shape[:at] + keys.shape[at + 1 :])


def tied(indices: Tensor, keys: Tensor, axis: int = -1) -> Tensor:
    """Positions along an axis of `keys`. As an output, any distinct ones with equal keys pass."""
    shapes.whole(*keys.node.axes)
    return apply("tied", indices, keys, axis=shapes.single(keys.ndim, axis))


def gather(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """x's elements at `index` along an axis; the others broadcast. A negative index gives 0."""
    return apply("gather", x, index, axis=shapes.single(x.ndim, axis))


def scatter_add(x: Tensor, axis: int, index: Tensor, source: Tensor) -> Tensor:
    """x, with each element of `source` added at `index` along an axis, unless that is negative."""
    at = shapes.single(x.ndim, axis)
    source = spread(source, shapes.gathered(x.node.axes, index.node.axes, at))
    terms = source * 1.0 if source.node.dtype not in (x.node.dtype, None) else source
    return x + apply("scatter", terms, index, axis=at, axes=x.node.axes)


def take(table: Tensor, indices: Tensor) -> Tensor:
    """The rows of a table at each index. A negative index gives zeros."""
    (rows, *rest), lookups = table.node.axes, indices.node.axes or (1,)
    table = on_axes(table, (rows, *[1] * (len(lookups) - 1), *rest))
    found = gather(table, 0, on_axes(indices, (*lookups, *[1] * len(rest))))
    return on_axes(found, (*indices.node.axes, *rest))


def per_row(function: Callable[..., Sequence[int]], width: int, *indices: Tensor) -> Tensor:
    """An index tensor [N, width], made in plain Python from each row of others, as lists."""
    rows = indices[0].node.axes[0]
    widths = [math.prod(shapes.whole(*each.node.axes[1:])) for each in indices]
    flat = [on_axes(x, (x.node.axes[0], n)) for x, n in zip(indices, widths, strict=True)]

    def made(row: list[int]) -> Sequence[int]:
        entries = iter(row)
        result = function(*([next(entries) for _ in range(n)] for n in widths))
        if len(result) != width:
            raise ValueError(f"per_row needs rows of {width} entries, but got {len(result)}")
        return result

    return apply("per_row", concatenate(flat, 1), dtype=INTEGER, axes=(rows, width), function=made)


def _each_axis(sizes: Sizes, rank: int) -> tuple[int, ...]:
    return (sizes,) * rank if isinstance(sizes, int) else tuple(sizes)


def windows(x: Tensor, size: Sequence[int], stride: Sizes = 1, dilation: Sizes = 1) -> Tensor:
    """The sliding windows over x's last axes, with the shape [..., *positions, *size]."""
    stride, dilation = (_each_axis(each, len(size)) for each in (stride, dilation))
    return apply("windows", x, size=tuple(size), stride=stride, dilation=dilation)


def fold(x: Tensor, shape: Sequence[int], stride: Sizes = 1, dilation: Sizes = 1) -> Tensor:
    """Windows summed into the places that they came from. `shape` is that of the last axes."""
    rank = len(shape)
    axes = (*x.node.axes[: x.ndim - 2 * rank], *shape)
    stride, dilation = (_each_axis(each, rank) for each in (stride, dilation))
    size = shapes.whole(*x.node.axes[x.ndim - 2 * rank :])[rank:]
    if lengths(shapes.windowed(axes, size, stride, dilation)) != x.shape:
        raise ValueError(f"{list(x.shape)} is not the shape of windows over {list(shape)}")
    return apply("fold", x, axes=axes, size=size, stride=stride, dilation=dilation)


def contract(subscripts: str, a: Tensor, b: Tensor) -> Tensor:
    """A sum of products in einsum's notation, such as "bik,bkj->bij" or "...i,ij->...j"."""
    operands, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = operands.split(",")
    if not arrow or len(terms) != 2:
        raise ValueError(f'write {subscripts!r} with two operands and a result, as "ik,kj->ij"')

    def labels(term: str, run: int) -> shapes.Labels:
        before, dots, after = term.partition("...")
        return (*before, *(range(-run, 0) if dots else ()), *after)

    runs = [x.ndim - len(term.replace("...", "")) for x, term in zip((a, b), terms, strict=True)]
    of_a, of_b, wanted = map(labels, (*terms, result), (*runs, max(runs)))
    distinct = all(len(set(each)) == len(each) for each in (of_a, of_b, wanted))
    if not distinct or (len(of_a), len(of_b)) != (a.ndim, b.ndim) or set(wanted) - {*of_a, *of_b}:
        raise ValueError(f"{subscripts!r} does not fit shapes {list(a.shape)} and {list(b.shape)}")
    return contraction(a, of_a, b, of_b, wanted)
