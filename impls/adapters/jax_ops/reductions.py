"""Reductions, scans, selections and lookups."""

from typing import Any

import jax
import jax.numpy as jnp

from .compiling import jit

Array = Any


@jit("axis", "keepdim")
def sum(x: Array, axis: int | None, keepdim: bool) -> Array:
    return jnp.sum(x, axis, keepdims=keepdim)


@jit("axis", "keepdim")
def mean(x: Array, axis: int | None, keepdim: bool) -> Array:
    return jnp.mean(x, axis, keepdims=keepdim)


@jit("axis", "keepdim", "correction")
def var(x: Array, axis: int | None, keepdim: bool, correction: int) -> Array:
    return jnp.var(x, axis, ddof=correction, keepdims=keepdim)


@jit("axis", "keepdim")
def amax(x: Array, axis: int | None, keepdim: bool) -> Array:
    return jnp.max(x, axis, keepdims=keepdim)


@jit("axis", "keepdim")
def argmax(x: Array, axis: int, keepdim: bool) -> Array:
    return jnp.argmax(x, axis, keepdims=keepdim)


@jit("axis")
def cumsum(x: Array, axis: int) -> Array:
    return jnp.cumsum(x, axis)


@jit("k", "axis")
def topk(x: Array, k: int, axis: int) -> Array:
    """jax.lax.top_k(x, k, axis=axis), with its int32 positions as int64"""
    out, indices = jax.lax.top_k(x, k, axis=axis)
    return out, indices.astype(jnp.int64)


@jit()
def embedding(weight: Array, indices: Array) -> Array:
    return jnp.take(weight, indices, axis=0)


@jit("axis")
def gather(x: Array, index: Array, axis: int) -> Array:
    return jnp.take_along_axis(x, index, axis)


@jit("axis")
def scatter_add(x: Array, index: Array, source: Array, axis: int) -> Array:
    rows, columns = jnp.indices(index.shape, sparse=True)
    return x.at[(rows, index) if axis % 2 else (index, columns)].add(source)
