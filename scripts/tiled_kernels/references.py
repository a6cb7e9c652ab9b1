"""The six operators as a PyTorch user would write them, each with the calls of a typical test."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import randn
from torch.nn import functional

Tensor = Any
Examples = Iterator[tuple[Any, ...]]


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def matmul_inputs() -> Examples:
    yield randn(128, 512), randn(512, 256)
    yield randn(2, 64, 128), randn(2, 128, 256)
    yield randn(2, 64, 128), randn(128, 256)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor = None,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float = 0.0,
) -> Tensor:
    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    ahead = torch.arange(k.shape[2]) - torch.arange(q.shape[2])[:, None]
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf)
    if causal:
        scores = scores.masked_fill(ahead > 0, -torch.inf)
    if window:
        scores = scores.masked_fill(ahead.abs() >= window, -torch.inf)
    return scores.softmax(-1) @ v


def attention_inputs() -> Examples:
    def operands(queries: int) -> tuple[Tensor, ...]:
        return randn(2, 4, queries, 64), randn(2, 2, 256, 64), randn(2, 2, 256, 64)

    yield operands(128)
    yield *operands(256), None, True
    yield *operands(256), None, True, 0.25, 48, 20.0
    yield *operands(128), torch.rand(2, 4, 128, 256) < 0.75


def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, eps)


def rms_norm_inputs() -> Examples:
    yield randn(64, 1024), randn(1024)
    yield randn(2, 32, 1024), randn(1024)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor = None, eps: float = 1e-5) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weight, bias, eps)


def layer_norm_inputs() -> Examples:
    yield randn(64, 1024), randn(1024), randn(1024)
    yield randn(2, 32, 1024), randn(1024)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return x.softmax(axis)


def softmax_inputs() -> Examples:
    yield (randn(64, 1024),)
    yield randn(2, 256, 128), 1


def cross_entropy(
    logits: Tensor,
    target: Tensor,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Tensor:
    return functional.cross_entropy(
        logits, target, None, None, ignore_index, None, reduction, label_smoothing
    )


def cross_entropy_inputs() -> Examples:
    target = torch.randint(1024, (64,))
    yield randn(64, 1024), target.index_fill(0, torch.arange(0, 64, 8), -100)
    yield randn(64, 1024), target, 0, 0.1, "none"
    yield randn(64, 1024), target, -100, 0.0, "sum"
