"""Operators that make, view, join and convert tensors."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ....reference import (
    Tensor,
    arange,
    broadcast_to,
    cast,
    concatenate,
    constant,
    full,
    pad,
    promote,
    round_to,
    where,
    windows,
)
from ....reference.graph import BOOLEAN, INTEGER
from ....reference.tensor import Operand, tensor
from ....spec.dtypes import FORMATS, STORAGE
from ..program import UNSEEN_WRITE, TensorType
from .elementwise import scaled, truncated
from .table import lowers


def along(x: Tensor, axis: int, key: Any) -> Tensor:
    """x indexed along one axis."""
    return x[(slice(None),) * (axis % x.ndim) + (key,)]


def moved(x: Tensor, source: int, destination: int) -> Tensor:
    order = [at for at in range(x.ndim) if at != source % x.ndim]
    order.insert(destination % x.ndim, source % x.ndim)
    return x.transpose(order)


def _reinterprets(dtype: str | None = None) -> str | None:
    return dtype and "reads a tensor's bits as another dtype, which no formula here does"


@lowers("view", "_unsafe_view", "squeeze", "unsqueeze", moves=True, refuses=_reinterprets)
def _view(x: Tensor, result: TensorType) -> Tensor:
    return x.reshape(result.shape)


lowers("alias", "clone", "lift_fresh", "lift_fresh_copy", moves=True)(lambda x: x)
lowers("detach", moves=True)(lambda x, result: constant(x) if result.floating else x)
lowers(UNSEEN_WRITE, moves=True)(lambda x, values: constant(values, gradient_to=x))
lowers("expand", moves=True)(lambda x, result: broadcast_to(x, result.shape))
lowers("permute", moves=True)(lambda x, dims: x.transpose(dims) if dims else x)
lowers("t", moves=True)(lambda x: x.T if x.ndim else x)
lowers("select", moves=True)(lambda x, dim, index: along(x, dim, index))
lowers("slice", moves=True)(lambda x, dim, start, end, step: along(x, dim, slice(start, end, step)))


@lowers("transpose", moves=True)
def _transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    if not x.ndim:
        return x
    order = list(range(x.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return x.transpose(order)


@lowers("flip", moves=True)
def _flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims if x.ndim else ():
        x = along(x, dim, slice(None, None, -1))
    return x


@lowers("split", "split_with_sizes", "unsafe_split", moves=True)
def _split(x: Tensor, dim: int, results: Sequence[TensorType]) -> tuple[Tensor, ...]:
    ends = list(accumulate(each.shape[dim] for each in results))
    return tuple(along(x, dim, slice(a, b)) for a, b in zip([0, *ends], ends, strict=False))


@lowers("unbind", moves=True)
def _unbind(x: Tensor, dim: int) -> tuple[Tensor, ...]:
    return tuple(along(x, dim, at) for at in range(x.shape[dim]))


@lowers("unfold", moves=True)
def _unfold(x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    return moved(windows(moved(x, dimension, -1), (size,), step), -2, dimension % x.ndim)


@lowers("diagonal", moves=True)
def _diagonal(x: Tensor, offset: int, dim1: int, dim2: int, result: TensorType) -> Tensor:
    last = [dim1 % x.ndim, dim2 % x.ndim]
    x = x.transpose([*(at for at in range(x.ndim) if at not in last), *last])
    columns = x.shape[-1]
    start = offset if offset >= 0 else -offset * columns
    flat = x.reshape(*x.shape[:-2], x.shape[-2] * columns)
    return flat[..., start :: columns + 1][..., : result.shape[-1]]


@lowers("repeat", moves=True)
def _repeat(x: Tensor, repeats: Sequence[int], result: TensorType) -> Tensor:
    shape = (1,) * (len(repeats) - x.ndim) + x.shape
    x = x.reshape([n for size in shape for n in (1, size)])
    pairs = zip(repeats, shape, strict=True)
    return broadcast_to(x, [n for pair in pairs for n in pair]).reshape(result.shape)


@lowers("cat")
def _cat(tensors: Sequence[Tensor], dim: int) -> Tensor:
    return concatenate([each for each in tensors if each.size] or tensors[:1], dim)


@lowers("constant_pad_nd", moves=True)
def _constant_pad(x: Tensor, pad: Sequence[int], value: float) -> Tensor:
    return padded(x, list(zip(pad[::2], pad[1::2], strict=True))[::-1], value)


def padded(x: Tensor, widths: Sequence[tuple[int, int]], value: float = 0) -> Tensor:
    """Pad the last axes, or crop them where a width is negative."""
    x = pad(x, [(max(before, 0), max(after, 0)) for before, after in widths], value)
    cuts = (slice(max(-before, 0), after if after < 0 else None) for before, after in widths)
    return x[(..., *cuts)]


def _diagonals(x: Tensor) -> Tensor:
    """Each element's column less its row."""
    return arange(x.shape[-1]) - arange(x.shape[-2])[:, None]


lowers("tril", moves=True)(lambda x, diagonal: where(_diagonals(x) <= diagonal, x, 0))
lowers("triu", moves=True)(lambda x, diagonal: where(_diagonals(x) >= diagonal, x, 0))


@lowers("_to_copy", moves=True)
def converted(x: Tensor, result: TensorType) -> Tensor:
    """A kernel may round where the reference does, and must where it makes integers or float8."""
    if result.dtype in STORAGE and result.dtype not in FORMATS:
        return cast(x, result.dtype)
    if x.node.dtype in (INTEGER, BOOLEAN) or result.dtype == "bool":
        return x
    return round_to(x, result.dtype) if result.floating else truncated(x)


lowers("copy")(lambda src, result: broadcast_to(converted(src, result), result.shape))


@lowers("full", "full_like", "new_full")
def _full(fill_value: Operand, result: TensorType) -> Tensor:
    if result.dtype in FORMATS:
        fill_value = promote(tensor(fill_value), result.dtype)
    return full(result.shape, fill_value)


lowers("fill")(lambda value, result: _full(value, result))
lowers("scalar_tensor")(lambda s, result: _full(s, result))
lowers("ones", "ones_like", "new_ones")(lambda result: _full(1, result))
lowers("zeros", "zeros_like", "new_zeros", "zero")(lambda result: _full(0, result))
# A reference writes over all of an empty tensor that it goes on to read.
lowers("empty", "empty_like", "new_empty", "empty_strided")(lambda result: _full(0, result))
lowers("eye")(lambda result: arange(result.shape[0])[:, None] == arange(result.shape[1]))


@lowers("arange")
def _arange(result: TensorType, start: float = 0, step: float = 1) -> Tensor:
    steps = arange(result.size)
    steps = promote(steps, result.dtype) if result.floating else steps
    spaced: Tensor = scaled(steps, step)
    return spaced + start if start else spaced


@lowers("linspace")
def _linspace(start: float, end: float, result: TensorType) -> Tensor:
    return _arange(result, start, (end - start) / max(result.size - 1, 1))
