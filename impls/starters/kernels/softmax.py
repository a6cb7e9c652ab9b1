"""Operators that exponentiate a row, in which -inf masks an element."""

import numpy as np

from .common import Array


def safe_maximum(x: Array, axis: int) -> Array:
    """What to subtract so that exp cannot overflow: the maximum, unless all are masked."""
    top = x.max(axis, keepdims=True, initial=-np.inf)
    return np.where(top == -np.inf, 0, top)


def softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - safe_maximum(x, axis))
    return powers / powers.sum(axis, keepdims=True)


def softmax_grad(out: Array, out_grad: Array, axis: int) -> Array:
    return out * (out_grad - (out * out_grad).sum(axis, keepdims=True))


def log_softmax(x: Array, axis: int) -> Array:
    shifted = x - safe_maximum(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def log_softmax_grad(out: Array, out_grad: Array, axis: int) -> Array:
    return out_grad - np.exp(out) * out_grad.sum(axis, keepdims=True)


def logsumexp(x: Array, axis: int, keepdim: bool) -> Array:
    top = safe_maximum(x, axis)
    out = top + np.log(np.exp(x - top).sum(axis, keepdims=True))
    return out if keepdim else out.squeeze(axis)


def logsumexp_grad(x: Array, out_grad: Array, axis: int, keepdim: bool) -> Array:
    return softmax(x, axis) * (out_grad if keepdim else np.expand_dims(out_grad, axis))
