"""Functions of each element, and the softmax family."""

from typing import Any

import torch
import torch.nn.functional as F

Tensor = Any


def relu(x: Tensor) -> Tensor:
    return F.relu(x)


def relu_(x: Tensor) -> Tensor:
    return F.relu_(x)


def leaky_relu(x: Tensor, negative_slope: float) -> Tensor:
    return F.leaky_relu(x, negative_slope)


def leaky_relu_(x: Tensor, negative_slope: float) -> Tensor:
    return F.leaky_relu_(x, negative_slope)


def elu(x: Tensor, alpha: float) -> Tensor:
    return F.elu(x, alpha)


def elu_(x: Tensor, alpha: float) -> Tensor:
    return F.elu_(x, alpha)


def gelu(x: Tensor, approximate: str) -> Tensor:
    return F.gelu(x, approximate=approximate)


def silu(x: Tensor) -> Tensor:
    return F.silu(x)


def silu_(x: Tensor) -> Tensor:
    return F.silu(x, inplace=True)


def sigmoid(x: Tensor) -> Tensor:
    return torch.sigmoid(x)


def sigmoid_(x: Tensor) -> Tensor:
    return torch.sigmoid_(x)


def tanh(x: Tensor) -> Tensor:
    return torch.tanh(x)


def tanh_(x: Tensor) -> Tensor:
    return torch.tanh_(x)


def softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    return F.softplus(x, beta, threshold)


def mish(x: Tensor) -> Tensor:
    return F.mish(x)


def hardswish(x: Tensor) -> Tensor:
    return F.hardswish(x)


def hardswish_(x: Tensor) -> Tensor:
    return F.hardswish(x, inplace=True)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """composed: F.silu(gate) * up"""
    return F.silu(gate) * up


def geglu(gate: Tensor, up: Tensor, approximate: str) -> Tensor:
    """composed: F.gelu(gate, approximate=approximate) * up"""
    return F.gelu(gate, approximate=approximate) * up


def softmax(x: Tensor, axis: int) -> Tensor:
    return torch.softmax(x, axis)


def log_softmax(x: Tensor, axis: int) -> Tensor:
    return torch.log_softmax(x, axis)


def logsumexp(x: Tensor, axis: int, keepdim: bool) -> Tensor:
    return torch.logsumexp(x, axis, keepdim)
