"""Functions of each element, and the softmax family."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

Array = Any


@jax.jit
def relu(x: Array) -> Array:
    return jax.nn.relu(x)


@jax.jit
def leaky_relu(x: Array, negative_slope: float) -> Array:
    return jax.nn.leaky_relu(x, negative_slope)


@jax.jit
def elu(x: Array, alpha: float) -> Array:
    return jax.nn.elu(x, alpha)


@partial(jax.jit, static_argnames="approximate")
def gelu(x: Array, approximate: str) -> Array:
    return jax.nn.gelu(x, approximate=approximate == "tanh")


@jax.jit
def silu(x: Array) -> Array:
    return jax.nn.silu(x)


@jax.jit
def sigmoid(x: Array) -> Array:
    return jax.nn.sigmoid(x)


@jax.jit
def tanh(x: Array) -> Array:
    return jnp.tanh(x)


@jax.jit
def softplus(x: Array) -> Array:
    return jax.nn.softplus(x)


@jax.jit
def mish(x: Array) -> Array:
    return jax.nn.mish(x)


@jax.jit
def hardswish(x: Array) -> Array:
    return jax.nn.hard_swish(x)


@partial(jax.jit, static_argnames="axis")
def softmax(x: Array, axis: int) -> Array:
    return jax.nn.softmax(x, axis)


@partial(jax.jit, static_argnames="axis")
def log_softmax(x: Array, axis: int) -> Array:
    return jax.nn.log_softmax(x, axis)


@partial(jax.jit, static_argnames=("axis", "keepdim"))
def logsumexp(x: Array, axis: int, keepdim: bool) -> Array:
    return jax.nn.logsumexp(x, axis, keepdims=keepdim)
