"""Reductions, scans, selections and lookups."""

from typing import Any

import torch
import torch.nn.functional as F

Tensor = Any


def sum(x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    return torch.sum(x, axis, keepdim)


def mean(x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    return torch.mean(x, axis, keepdim)


def var(x: Tensor, axis: int | None, keepdim: bool, correction: int) -> Tensor:
    return torch.var(x, axis, correction=correction, keepdim=keepdim)


def amax(x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    return torch.amax(x, () if axis is None else axis, keepdim)


def argmax(x: Tensor, axis: int, keepdim: bool) -> Tensor:
    return torch.argmax(x, axis, keepdim)


def cumsum(x: Tensor, axis: int) -> Tensor:
    return torch.cumsum(x, axis)


def topk(x: Tensor, k: int, axis: int, largest: bool) -> tuple[Tensor, ...]:
    return tuple(torch.topk(x, k, axis, largest))


def embedding(weight: Tensor, indices: Tensor, padding_idx: int | None) -> Tensor:
    return F.embedding(indices, weight, padding_idx)


def gather(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return torch.gather(x, axis, index)


def scatter_add(x: Tensor, index: Tensor, source: Tensor, axis: int) -> Tensor:
    return torch.scatter_add(x, axis, index, source)


def scatter_add_(x: Tensor, index: Tensor, source: Tensor, axis: int) -> Tensor:
    return x.scatter_add_(axis, index, source)
