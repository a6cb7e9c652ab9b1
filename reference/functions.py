"""The functions that formulas are made of, each with its bound and its derivative."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from . import axes as geometry
from . import bounded, grid
from .arithmetic import CURRENT
from .axes import NotPlanted, Stretch
from .bounded import Number
from .grid import Grid
from .tensor import Operand, Tensor, absent, step, summed_to, tensor, where


class Unspecified(Exception):
    """The formula gives this call no meaning."""


def sqrt(x: Operand) -> Tensor:
    return step(bounded.sqrt, (x,), ("sqrt",), lambda g, out: g / (2 * out))


def exp(x: Operand) -> Tensor:
    return step(bounded.exp, (x,), ("exp", "argument"), lambda g, out: g * out)


def log(x: Operand) -> Tensor:
    return step(bounded.log, (x,), ("log",), lambda g, _: g / x)


def log1p(x: Operand) -> Tensor:
    return step(partial(bounded.log, shift=1.0), (x,), ("log",), lambda g, _: g / (1 + x))


def tanh(x: Operand) -> Tensor:
    return step(bounded.tanh, (x,), ("tanh",), lambda g, out: g * (1 - out * out))


def erf(x: Operand) -> Tensor:
    steepest = 2 / math.sqrt(math.pi)
    return step(bounded.erf, (x,), ("erf",), lambda g, _: g * steepest * exp(-(x * x)))


def sigmoid(z: Operand) -> Tensor:
    """1 / (1 + exp(-z)), to an absolute accuracy."""
    return step(bounded.sigmoid, (z,), ("softplus",), lambda g, out: g * out * (1 - out))


def softplus(z: Operand) -> Tensor:
    """log(1 + exp z), to an absolute accuracy. Where exp z overflows, the range is not ordinary."""
    arithmetic = CURRENT.get()
    limit = math.log(arithmetic.format.largest)
    arithmetic.ordinary &= not any(limit < v + e < math.inf for v, e in tensor(z).grid.data)
    return step(bounded.softplus, (z,), ("softplus",), lambda g, _: g * sigmoid(z))


def sign(x: Operand) -> Tensor:
    return step(bounded.sign, (x,), (), new=False)


def maximum(a: Operand, b: Operand) -> Tensor:
    """The larger of each pair, or NaN if either is. A tie shares the gradient."""
    x, y = tensor(a), tensor(b)

    def share(own: Tensor, other: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        return lambda g, _: where(own > other, g, where(own < other, absent(), 0.5 * g))

    return step(bounded.largest, (x, y), (), share(x, y), share(y, x), new=False)


def minimum(a: Operand, b: Operand) -> Tensor:
    return -maximum(-a, -b)


def clip(x: Tensor, low: Operand, high: Operand) -> Tensor:
    """min(max(x, low), high). At either bound, x gets no gradient."""
    return step(
        lambda value, a, b: bounded.smallest(bounded.largest(value, a), b),
        (x, low, high),
        (),
        lambda g, _: where((x > low) & (x < high), g, absent()),
        lambda g, _: where((x <= low) & (tensor(low) < high), g, absent()),
        lambda g, _: where((x >= high) | (tensor(low) >= high), g, absent()),
        new=False,
    )


def difference(a: Tensor, b: Tensor) -> Tensor:
    """a - b as one IEEE subtraction that every kernel makes: exact if the dtype holds it exactly.

    So its ties are real ties, inf - inf is NaN, and a case is judged only if it is normal or zero.
    """
    arithmetic = CURRENT.get()
    rounded = arithmetic.format.round

    def subtract(x: Number, y: Number, rate: float) -> Number:
        result = bounded.add(x, bounded.negate(y), rate)
        if x[1] or y[1]:
            return result
        if result is bounded.UNKNOWN:
            return bounded.NAN
        value = result[0]
        exact = x[0] - value == y[0] and value + y[0] == x[0] and rounded(float(value)) == value
        return (value, 0.0) if exact else result

    result = step(subtract, (a, b), ("add",), lambda g, _: g, lambda g, _: -g)
    if not arithmetic.ordinary:
        arithmetic.representable &= all(map(arithmetic.holds, result.grid.data))
    return result


def constant(x: Tensor, gradient_to: Tensor | None = None) -> Tensor:
    """x's values with no gradient, or with the gradient passed unchanged to another tensor."""
    if gradient_to is None:
        return Tensor(x.grid)
    return Tensor(x.grid, [(gradient_to, lambda g: summed_to(g, gradient_to))])


def cite(clause: str, x: Tensor, where: Operand = 1) -> Tensor:
    """x, with the elements where a condition may hold, and all they go into, under a clause."""
    flags = tensor(where).grid.spread(x.grid.axes).data
    values = x.grid.marked(CURRENT.get().bit(clause), (v or e for v, e in flags))
    return Tensor(values, [(x, lambda g: g)])


def unspecified(condition: Tensor) -> None:
    """Leave the whole call unjudged if the condition may hold anywhere."""
    if any(value or error for value, error in condition.grid.data):
        raise Unspecified


def take(table: Tensor, indices: Tensor) -> Tensor:
    """The rows of a table at each index. A negative index gives zeros."""
    first, *rest = table.grid.axes
    rows = [int(value) for value, _ in indices.grid.data]
    if max(rows, default=-1) >= table.shape[0]:
        raise IndexError(f"index {max(rows)} is past a table of {table.shape[0]} rows")
    if isinstance(first, Stretch):
        if missing := {row for row in rows if row >= 0} - first.planted.keys():
            raise NotPlanted(first, missing)
        rows = [first.planted.get(row, -1) for row in rows]
    width = math.prod(geometry.stored(tuple(rest)))
    index = [row * width + at if row >= 0 else -1 for row in rows for at in range(width)]
    counts = geometry.counts(indices.grid.axes)
    weights = counts and [count for count in counts for _ in range(width)]

    def back(g: Tensor) -> Tensor:
        CURRENT.get().summed.update(x for x in indices.grid.axes if isinstance(x, Stretch))
        return Tensor(grid.scattered(g.grid, table.grid.axes, index, weights))

    return Tensor(table.grid.gathered((*indices.grid.axes, *rest), index), [(table, back)])


def per_row(function: Callable[..., Sequence[int]], width: int, *indices: Tensor) -> Tensor:
    """An index tensor [N, width], made in plain Python from each row of others, as lists."""
    first = indices[0].grid.axes[0]
    if any(isinstance(axis, Stretch) for each in indices for axis in each.grid.axes[1:]):
        raise geometry.NotStretchable
    (rows,) = geometry.stored((first,))
    data: list[Number] = []
    for row in range(rows):
        arguments = []
        for each in indices:
            size = len(each.grid.data) // rows
            arguments.append([int(v) for v, _ in each.grid.data[row * size : (row + 1) * size]])
        made = function(*arguments)
        if len(made) != width:
            raise ValueError(f"per_row needs rows of {width} entries, but got {len(made)}")
        data += [(float(value), 0.0) for value in made]
    return Tensor(Grid((first, width), data))
