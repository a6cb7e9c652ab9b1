"""Functions of each element."""

import math

import numpy as np

from .common import Array


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def relu_grad(x: Array, out_grad: Array) -> Array:
    return np.where(x > 0, out_grad, 0)


def leaky_relu(x: Array, negative_slope: float) -> Array:
    return np.where(x > 0, x, negative_slope * x)


def leaky_relu_grad(x: Array, out_grad: Array, negative_slope: float) -> Array:
    return np.where(x > 0, out_grad, negative_slope * out_grad)


def elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def elu_grad(x: Array, out_grad: Array, alpha: float) -> Array:
    return out_grad * np.where(x > 0, 1, alpha * np.exp(np.minimum(x, 0)))


def sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def sigmoid_grad(out: Array, out_grad: Array) -> Array:
    return out_grad * out * (1 - out)


def tanh(x: Array) -> Array:
    return np.tanh(x)


def tanh_grad(out: Array, out_grad: Array) -> Array:
    return out_grad * (1 - out * out)


def silu(x: Array) -> Array:
    return x * sigmoid(x)


def silu_grad(x: Array, out_grad: Array) -> Array:
    share = sigmoid(x)
    return out_grad * (share + x * share * (1 - share))


def softplus(x: Array, beta: float, threshold: float) -> Array:
    return np.where(beta * x > threshold, x, np.logaddexp(beta * x, 0) / beta)


def softplus_grad(x: Array, out_grad: Array, beta: float, threshold: float) -> Array:
    return np.where(beta * x > threshold, out_grad, out_grad * sigmoid(beta * x))


def mish(x: Array) -> Array:
    return x * np.tanh(np.logaddexp(x, 0))


def mish_grad(x: Array, out_grad: Array) -> Array:
    share = np.tanh(np.logaddexp(x, 0))
    return out_grad * (share + x * (1 - share * share) * sigmoid(x))


def hardswish(x: Array) -> Array:
    return x * (np.clip(x + 3, 0, 6) / 6)


def hardswish_grad(x: Array, out_grad: Array) -> Array:
    return out_grad * np.where(x <= -3, 0, np.where(x < 3, x / 3 + 0.5, 1))


def _normal_distribution(x: Array, approximate: str) -> Array:
    if approximate == "tanh":  # (1 + tanh z) / 2 is sigmoid(2z), which keeps the negative tail.
        return sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
    return np.vectorize(math.erfc, otypes=[x.dtype])(-x / math.sqrt(2)) / 2


def gelu(x: Array, approximate: str) -> Array:
    return x * _normal_distribution(x, approximate)


def gelu_grad(x: Array, out_grad: Array, approximate: str) -> Array:
    share = _normal_distribution(x, approximate)
    if approximate == "none":
        density = np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
    else:
        density = share * (1 - share) * math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x)
    return out_grad * (share + x * density)


def swiglu(gate: Array, up: Array) -> Array:
    return silu(gate) * up


def swiglu_grad(gate: Array, up: Array, out_grad: Array) -> tuple[Array, Array]:
    return silu_grad(gate, out_grad * up), out_grad * silu(gate)


def geglu(gate: Array, up: Array, approximate: str) -> Array:
    return gelu(gate, approximate) * up


def geglu_grad(gate: Array, up: Array, out_grad: Array, approximate: str) -> tuple[Array, Array]:
    return gelu_grad(gate, out_grad * up, approximate), out_grad * gelu(gate, approximate)
