"""Reductions, scans, selections and lookups."""

from typing import Any

import paddle
import paddle.nn.functional as F

from .errors import translated

Tensor = Any


@translated
def sum(x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    return paddle.sum(x, axis, keepdim=keepdim)


@translated
def mean(x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    return paddle.mean(x, axis, keepdim)


@translated
def var(x: Tensor, axis: int | None, keepdim: bool, correction: int) -> Tensor:
    return paddle.var(x, axis, keepdim=keepdim, correction=correction)


@translated
def amax(x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    return paddle.amax(x, axis, keepdim)


@translated
def argmax(x: Tensor, axis: int, keepdim: bool) -> Tensor:
    return paddle.argmax(x, axis, keepdim)


@translated
def cumsum(x: Tensor, axis: int) -> Tensor:
    return paddle.cumsum(x, axis)


@translated
def topk(x: Tensor, k: int, axis: int, largest: bool) -> Tensor:
    return tuple(paddle.topk(x, k, axis, largest))


@translated
def embedding(weight: Tensor, indices: Tensor) -> Tensor:
    return F.embedding(indices, weight)


@translated
def gather(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return paddle.take_along_axis(x, index, axis, broadcast=False)


@translated
def scatter_add(x: Tensor, index: Tensor, source: Tensor, axis: int) -> Tensor:
    return paddle.put_along_axis(x, index, source, axis, "add", broadcast=False)
