"""Functions of each element, and the softmax family."""

from typing import Any

import jax
import jax.numpy as jnp

from .compiling import jit

Array = Any


@jit()
def relu(x: Array) -> Array:
    return jax.nn.relu(x)


@jit()
def leaky_relu(x: Array, negative_slope: float) -> Array:
    return jax.nn.leaky_relu(x, negative_slope)


@jit()
def elu(x: Array, alpha: float) -> Array:
    return jax.nn.elu(x, alpha)


@jit("approximate")
def gelu(x: Array, approximate: str) -> Array:
    return jax.nn.gelu(x, approximate=approximate == "tanh")


@jit()
def silu(x: Array) -> Array:
    return jax.nn.silu(x)


@jit()
def sigmoid(x: Array) -> Array:
    return jax.nn.sigmoid(x)


@jit()
def tanh(x: Array) -> Array:
    return jnp.tanh(x)


@jit()
def softplus(x: Array) -> Array:
    return jax.nn.softplus(x)


@jit()
def mish(x: Array) -> Array:
    return jax.nn.mish(x)


@jit()
def hardswish(x: Array) -> Array:
    return jax.nn.hard_swish(x)


@jit("axis")
def softmax(x: Array, axis: int) -> Array:
    return jax.nn.softmax(x, axis)


@jit("axis")
def log_softmax(x: Array, axis: int) -> Array:
    return jax.nn.log_softmax(x, axis)


@jit("axis", "keepdim")
def logsumexp(x: Array, axis: int, keepdim: bool) -> Array:
    return jax.nn.logsumexp(x, axis, keepdims=keepdim)
