"""NumPy's own functions. The gradients, and the operators marked composed, are the starters'."""

from typing import Any

import numpy as np

from ..starters.kernels import paddle

Array = Any

DTYPES = ("float32", "float64")
VERSIONS = {"numpy": np.__version__}
CALLS = {
    "l1_norm": "np.abs(x).sum()",
    "p_norm": "np.linalg.vector_norm(x, axis=None if asvector else axis, keepdims=keepdim, "
    "ord=porder)",
    "norm": "composed: x / np.sqrt(np.square(x).sum(axis, keepdims=True) + epsilon)",
    "dist": "np.linalg.vector_norm(x - y, ord=p)",
    "huber_loss": "composed: c * (r - c / 2), with c = np.clip(r, -delta, delta)",
    "hardtanh": "np.clip(x, t_min, t_max)",
    "hsigmoid_loss": "composed: w[nodes], np.matmul, np.logaddexp",
}

l1_norm = paddle.l1_norm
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


def p_norm(x: Array, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    axes: Any = None if asvector else axis
    return np.linalg.vector_norm(x, axis=axes, keepdims=keepdim, ord=porder)


def dist(x: Array, y: Array, p: float) -> Array:
    return np.linalg.vector_norm(x - y, ord=p)


def hardtanh(x: Array, t_min: float, t_max: float) -> Array:
    return np.clip(x, t_min, t_max)


def hardtanh_(x: Array, t_min: float, t_max: float) -> Array:
    return np.clip(x, t_min, t_max, out=x)
