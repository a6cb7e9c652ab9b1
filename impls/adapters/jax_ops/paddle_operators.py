"""The seven operators that are PaddlePaddle's."""

from typing import Any

import jax
import jax.numpy as jnp

from ....spec.ops.hsigmoid_loss import LOGIT_LIMIT
from .compiling import jit

Array = Any


@jit()
def l1_norm(x: Array) -> Array:
    return jnp.abs(x).sum()


@jit("porder", "axis", "keepdim", "asvector")
def p_norm(x: Array, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    return jnp.linalg.vector_norm(x, axis=None if asvector else axis, keepdims=keepdim, ord=porder)


@jit("axis", "is_test")
def norm(x: Array, axis: int, epsilon: float, is_test: bool) -> tuple[Array, Array]:
    """composed: x / jnp.sqrt(jnp.square(x).sum(axis, keepdims=True) + epsilon)"""
    length = jnp.sqrt(jnp.square(x).sum(axis, keepdims=True) + epsilon)
    return x / length, None if is_test else length


@jit("p")
def dist(x: Array, y: Array, p: float) -> Array:
    return jnp.linalg.vector_norm(x - y, ord=p)


@jit()
def huber_loss(input: Array, label: Array, delta: float) -> tuple[Array, Array]:
    """composed: jnp.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))"""
    residual = label - input
    size = jnp.abs(residual)
    return jnp.where(size <= delta, residual * residual / 2, delta * (size - delta / 2)), residual


@jit()
def hardtanh(x: Array, t_min: float, t_max: float) -> Array:
    return jnp.clip(x, t_min, t_max)


@jit("num_classes")
def hsigmoid_loss(
    x: Array,
    label: Array,
    w: Array,
    bias: Array,
    path: Array,
    code: Array,
    num_classes: int,
    is_sparse: bool,  # JAX's gradient is dense either way, as the specification allows.
) -> tuple[Array, Array, None]:
    """composed: w[nodes], jnp.einsum, jax.nn.softplus"""
    if path is None:
        steps = jnp.arange((num_classes - 1).bit_length())
        leaves = (label.reshape(len(x), 1) + num_classes) >> steps
        path, code = (leaves >> 1) - 1, leaves & 1
    live = jnp.cumprod(path >= 0, axis=1).astype(bool)
    nodes = path * live
    logits = jnp.einsum("nld,nd->nl", w[nodes], x)
    if bias is not None:
        logits += bias.reshape(len(w))[nodes]
    logits = jnp.where(live, jnp.clip(logits, -LOGIT_LIMIT, LOGIT_LIMIT), 0)
    pre_out = jax.nn.softplus(logits)
    return (pre_out - logits * (code != 0)).sum(1, keepdims=True), pre_out, None
