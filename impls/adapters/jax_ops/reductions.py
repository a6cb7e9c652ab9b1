"""Reductions, scans, selections and lookups."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

Array = Any


@partial(jax.jit, static_argnames=("axis", "keepdim"))
def sum(x: Array, axis: int | None, keepdim: bool) -> Array:
    return jnp.sum(x, axis, keepdims=keepdim)


@partial(jax.jit, static_argnames=("axis", "keepdim"))
def mean(x: Array, axis: int | None, keepdim: bool) -> Array:
    return jnp.mean(x, axis, keepdims=keepdim)


@partial(jax.jit, static_argnames=("axis", "keepdim", "correction"))
def var(x: Array, axis: int | None, keepdim: bool, correction: int) -> Array:
    return jnp.var(x, axis, ddof=correction, keepdims=keepdim)


@partial(jax.jit, static_argnames=("axis", "keepdim"))
def amax(x: Array, axis: int | None, keepdim: bool) -> Array:
    return jnp.max(x, axis, keepdims=keepdim)


@partial(jax.jit, static_argnames=("axis", "keepdim"))
def argmax(x: Array, axis: int, keepdim: bool) -> Array:
    return jnp.argmax(x, axis, keepdims=keepdim)


@partial(jax.jit, static_argnames="axis")
def cumsum(x: Array, axis: int) -> Array:
    return jnp.cumsum(x, axis)


@partial(jax.jit, static_argnames=("k", "axis"))
def topk(x: Array, k: int, axis: int) -> Array:
    """jax.lax.top_k(x, k, axis=axis), with its int32 positions as int64"""
    out, indices = jax.lax.top_k(x, k, axis=axis)
    return out, indices.astype(jnp.int64)


@jax.jit
def embedding(weight: Array, indices: Array) -> Array:
    return jnp.take(weight, indices, axis=0)


@partial(jax.jit, static_argnames="axis")
def gather(x: Array, index: Array, axis: int) -> Array:
    return jnp.take_along_axis(x, index, axis)


@partial(jax.jit, static_argnames="axis")
def scatter_add(x: Array, index: Array, source: Array, axis: int) -> Array:
    rows, columns = jnp.indices(index.shape, sparse=True)
    return x.at[(rows, index) if axis % 2 else (index, columns)].add(source)
