"""NumPy's own functions.

For Paddle's seven operators, the gradients and those marked composed are the starters'. The rest
are forward only, as NumPy has no autograd.
"""

from typing import Any

import numpy as np

from ..starters.kernels import paddle
from .calls import calls_in, composed

Array = Any

DTYPES = ("float32", "float64")
VERSIONS = {"numpy": np.__version__}
CALLS = calls_in(__file__) | {
    "norm": "composed: x / np.sqrt(np.square(x).sum(axis, keepdims=True) + epsilon)",
    "huber_loss": "composed: c * (r - c / 2), with c = np.clip(r, -delta, delta)",
    "hsigmoid_loss": "composed: w[nodes], np.matmul, np.logaddexp",
}
VALIDATES = dict.fromkeys(composed(CALLS), False)

l1_norm_grad = paddle.l1_norm_grad
p_norm_grad = paddle.p_norm_grad
norm = paddle.norm
norm_grad = paddle.norm_grad
dist_grad = paddle.dist_grad
huber_loss = paddle.huber_loss
huber_loss_grad = paddle.huber_loss_grad
hardtanh_grad = paddle.hardtanh_grad
hsigmoid_loss = paddle.hsigmoid_loss
hsigmoid_loss_grad = paddle.hsigmoid_loss_grad

tanh_grad = logsumexp_grad = sum_grad = mean_grad = var_grad = amax_grad = cumsum_grad = None
matmul_grad = embedding_grad = gather_grad = scatter_add_grad = None


def l1_norm(x: Array) -> Array:
    return np.abs(x).sum()


def p_norm(x: Array, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    axes: Any = None if asvector else axis
    return np.linalg.vector_norm(x, axis=axes, keepdims=keepdim, ord=porder)


def dist(x: Array, y: Array, p: float) -> Array:
    return np.linalg.vector_norm(x - y, ord=p)


def hardtanh(x: Array, t_min: float, t_max: float) -> Array:
    return np.clip(x, t_min, t_max)


def hardtanh_(x: Array, t_min: float, t_max: float) -> Array:
    return np.clip(x, t_min, t_max, out=x)


def tanh(x: Array) -> Array:
    return np.tanh(x)


def logsumexp(x: Array, axis: int, keepdim: bool) -> Array:
    return np.logaddexp.reduce(x, axis, keepdims=keepdim)  # type: ignore[call-overload]


def sum(x: Array, axis: int | None, keepdim: bool) -> Array:
    return np.sum(x, axis, keepdims=keepdim)


def mean(x: Array, axis: int | None, keepdim: bool) -> Array:
    return np.mean(x, axis, keepdims=keepdim)


def var(x: Array, axis: int | None, keepdim: bool, correction: int) -> Array:
    return np.var(x, axis, ddof=correction, keepdims=keepdim)


def amax(x: Array, axis: int | None, keepdim: bool) -> Array:
    return np.max(x, axis, keepdims=keepdim)


def argmax(x: Array, axis: int, keepdim: bool) -> Array:
    return np.argmax(x, axis, keepdims=keepdim)


def cumsum(x: Array, axis: int) -> Array:
    return np.cumsum(x, axis)


def matmul(a: Array, b: Array) -> Array:
    return np.matmul(a, b)


def embedding(weight: Array, indices: Array) -> Array:
    return np.take(weight, indices, axis=0)


def gather(x: Array, index: Array, axis: int) -> Array:
    return np.take_along_axis(x, index, axis)


def scatter_add(x: Array, index: Array, source: Array, axis: int) -> Array:
    """np.add.at(x.copy(), positions, source)"""
    out, (rows, columns) = x.copy(), np.indices(index.shape, sparse=True)
    np.add.at(out, (rows, index) if axis % 2 else (index, columns), source)
    return out
