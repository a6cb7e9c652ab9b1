"""Operators that read or write at positions that a tensor gives."""

import math
from collections.abc import Sequence
from typing import Any

from ....reference import (
    Tensor,
    arange,
    broadcast_to,
    constant,
    full,
    gather,
    minimum,
    scatter_add,
    take,
    unspecified,
    where,
)
from ....reference.graph import BOOLEAN
from ....reference.tensor import Operand, tensor
from ..program import OVERWRITE, TensorType
from .elementwise import scaled
from .movement import moved
from .table import lowers

Indices = Sequence[Tensor | None]


def _inside(index: Tensor, size: int) -> Tensor:
    """An index that the reference would refuse leaves the call unspecified."""
    unspecified((index < 0) | (index >= size))
    return minimum(index, size - 1)


def _along_dim(x: TensorType, dim: int) -> dict[str, int]:
    return {"index": x.shape[dim] if x.shape else 1}


@lowers("embedding", limits=lambda weight: {"indices": weight.shape[0]})
def _embedding(weight: Tensor, indices: Tensor, padding_idx: int) -> Tensor:
    rows = take(weight, _inside(indices, weight.shape[0]))
    if padding_idx < 0:
        return rows
    return where((indices == padding_idx)[..., None], constant(rows), rows)


@lowers("one_hot", limits=lambda num_classes: {"x": num_classes})
def _one_hot(x: Tensor, num_classes: int) -> Tensor:
    return _inside(x, num_classes)[..., None] == arange(num_classes)


@lowers("index_select", limits=_along_dim)
def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return moved(take(moved(x, dim, 0), _inside(index.reshape(-1), x.shape[dim])), 0, dim)


def _beside(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """x, cut to the index's size along every axis but `dim`."""
    sizes = enumerate(index.shape)
    return x[tuple(slice(None if at == dim % x.ndim else size) for at, size in sizes)]


@lowers("gather", limits=_along_dim)
def _gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return gather(_beside(x, dim, index), dim, _inside(index, x.shape[dim]))


def _positions(x: Tensor) -> Tensor:
    return arange(x.size).reshape(x.shape)


def _flat(values: Operand, like: Tensor) -> Tensor:
    return broadcast_to(tensor(values), like.shape).reshape(-1)


def _added(x: Tensor, positions: Tensor, values: Operand) -> Tensor:
    flat = scatter_add(x.reshape(-1), 0, positions.reshape(-1), _flat(values, positions))
    return flat.reshape(x.shape)


@lowers(OVERWRITE)
def _overwritten(x: Tensor, positions: Tensor, values: Operand) -> Tensor:
    """Which of two writes to one position wins is unspecified."""
    nothing, writers = full((x.size,), 0), arange(positions.size)
    counts = _added(nothing, positions, full((), 1))
    unspecified(counts > 1)
    writer = where(counts == 1, _added(nothing, positions.reshape(-1), writers), 0)
    new = gather(_flat(values, positions), 0, writer)
    return where(counts == 1, new, x.reshape(-1)).reshape(x.shape)


def _reduces(reduce: str | None = None) -> str | None:
    return reduce and "has no formula here with `reduce`. Use scatter_add"


def _corner(src: Operand, index: Tensor) -> Operand:
    return src[tuple(map(slice, index.shape))] if isinstance(src, Tensor) else src


@lowers("scatter", limits=_along_dim, refuses=_reduces)
def _scatter(x: Tensor, dim: int, index: Tensor, src: Any = None, value: float = 0) -> Tensor:
    values = _corner(value if src is None else src, index)
    return _overwritten(x, _gather(_positions(x), dim, index), values)


@lowers("scatter_add", limits=_along_dim)
def _scatter_add(x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _added(x, _gather(_positions(x), dim, index), _corner(src, index))


def _unless_sum(reduce: str, include_self: bool) -> str | None:
    return None if reduce == "sum" and include_self else "has a formula here only as scatter_add"


lowers("scatter_reduce", limits=_along_dim, refuses=_unless_sum)(_scatter_add)


@lowers("index_copy", limits=_along_dim)
def _index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return _overwritten(x, _index_select(_positions(x), dim, index), source)


@lowers("index_add", limits=_along_dim)
def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float) -> Tensor:
    return _added(x, _index_select(_positions(x), dim, index), scaled(source, alpha))


def _by_mask(indices: Sequence[TensorType | None], values: TensorType | None = None) -> str | None:
    masked = any(each and each.dtype == "bool" for each in indices)
    if masked and not (values and values.size == 1 and len(indices) == 1):
        return "selects by a mask, so a shape depends on a tensor's values. Use torch.where instead"
    return None


def _each_axis(x: TensorType) -> dict[str, Sequence[int]]:
    return {"indices": x.shape}


@lowers("index", "_unsafe_index", limits=_each_axis, refuses=_by_mask)
def _index(x: Tensor, indices: Indices) -> Tensor:
    given = {at: index for at, index in enumerate(indices) if index is not None}
    rest = [at for at in range(x.ndim) if at not in given]
    flat = full((), 0)
    for at, index in given.items():
        size = x.shape[at]
        flat = flat * size + _inside(where(index < 0, index + size, index), size)
    rows = math.prod(x.shape[at] for at in given)
    found = take(x.transpose([*given, *rest]).reshape(rows, *(x.shape[at] for at in rest)), flat)
    # The indices' axes take the place of the axes that they index, if those are adjacent.
    first = min(given) if max(given) - min(given) < len(given) else 0
    own, others = range(flat.ndim), range(flat.ndim, found.ndim)
    return found.transpose([*others[:first], *own, *others[first:]]) if found.ndim else found


@lowers("index_put", limits=_each_axis, refuses=_by_mask)
def _index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> Tensor:
    if (mask := indices[0]) is not None and mask.node.dtype == BOOLEAN:
        mask = mask.reshape(*mask.shape, *(1,) * (x.ndim - mask.ndim))
        return where(mask, x + values if accumulate else values, x)
    return (_added if accumulate else _overwritten)(x, _index(_positions(x), indices), values)


@lowers("nll_loss_forward", "nll_loss2d_forward", limits=lambda x: {"target": x.shape[:2][-1]})
def _negative_log_likelihood(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int
) -> tuple[Tensor, Tensor]:
    """ATen numbers the reductions: 0 for none, 1 for the mean and 2 for the sum."""
    classes = min(x.ndim - 1, 1)
    counted = target != ignore_index
    index = _inside(where(counted, target, 0), x.shape[classes])
    kept = (*index.shape[:classes], 1, *index.shape[classes:])
    losses = -gather(x, classes, index.reshape(kept)).reshape(index.shape)
    weights = counted * 1.0 if weight is None else where(counted, take(weight, index), 0)
    losses = where(counted, losses if weight is None else losses * weights, 0)
    total = weights.sum()
    return (losses, losses.sum() / total, losses.sum())[reduction], total
