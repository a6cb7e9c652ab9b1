"""Functions of each element, and the softmax family."""

from typing import Any

import paddle
import paddle.nn.functional as F

from .errors import translated

Tensor = Any


@translated
def relu(x: Tensor) -> Tensor:
    return F.relu(x)


@translated
def leaky_relu(x: Tensor, negative_slope: float) -> Tensor:
    return F.leaky_relu(x, negative_slope)


@translated
def elu(x: Tensor, alpha: float) -> Tensor:
    return F.elu(x, alpha)


@translated
def gelu(x: Tensor, approximate: str) -> Tensor:
    return F.gelu(x, approximate == "tanh")


@translated
def silu(x: Tensor) -> Tensor:
    return F.silu(x)


@translated
def sigmoid(x: Tensor) -> Tensor:
    return F.sigmoid(x)


@translated
def tanh(x: Tensor) -> Tensor:
    return paddle.tanh(x)


@translated
def softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    return F.softplus(x, beta, threshold)


@translated
def mish(x: Tensor) -> Tensor:
    return F.mish(x)


@translated
def hardswish(x: Tensor) -> Tensor:
    return F.hardswish(x)


@translated
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return F.swiglu(gate, up)


@translated
def softmax(x: Tensor, axis: int) -> Tensor:
    return F.softmax(x, axis)


@translated
def log_softmax(x: Tensor, axis: int) -> Tensor:
    return F.log_softmax(x, axis)


@translated
def logsumexp(x: Tensor, axis: int, keepdim: bool) -> Tensor:
    return paddle.logsumexp(x, axis, keepdim)
