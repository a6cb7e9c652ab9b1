"""Functions of each element, and the softmax family."""

import numpy as np

from .graphs import Array, node


def relu(x: Array) -> Array:
    return node("Relu", x)


def leaky_relu(x: Array, negative_slope: float) -> Array:
    return node("LeakyRelu", x, alpha=negative_slope)


def elu(x: Array, alpha: float) -> Array:
    return node("Elu", x, alpha=alpha)


def gelu(x: Array, approximate: str) -> Array:
    return node("Gelu", x, approximate=approximate)


def silu(x: Array) -> Array:
    return node("Swish", x)


def sigmoid(x: Array) -> Array:
    return node("Sigmoid", x)


def tanh(x: Array) -> Array:
    return node("Tanh", x)


def softplus(x: Array) -> Array:
    return node("Softplus", x)


def mish(x: Array) -> Array:
    return node("Mish", x)


def hardswish(x: Array) -> Array:
    return node("HardSwish", x)


def softmax(x: Array, axis: int) -> Array:
    return node("Softmax", x, axis=axis)


def log_softmax(x: Array, axis: int) -> Array:
    return node("LogSoftmax", x, axis=axis)


def logsumexp(x: Array, axis: int, keepdim: bool) -> Array:
    return node("ReduceLogSumExp", x, np.array([axis]), keepdims=keepdim)
