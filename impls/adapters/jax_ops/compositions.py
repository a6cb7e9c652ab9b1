"""Operators that JAX lacks, written as models write them, as peers for the benchmark."""

from typing import Any

import jax
import jax.numpy as jnp

from .compiling import jit

Array = Any


def _widened(x: Array) -> Array:
    """Models take the statistics of 16-bit data in float32."""
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def _over_root_mean_square(x: Array, eps: float) -> Array:
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + eps)


@jit()
def rms_norm(x: Array, weight: Array, eps: float) -> Array:
    """composed, in at least float32: x * rsqrt(square(x).mean(-1) + eps) * weight"""
    return (_over_root_mean_square(_widened(x), eps) * weight).astype(x.dtype)


@jit()
def layer_norm(x: Array, weight: Array, bias: Array, eps: float) -> Array:
    """composed, in at least float32: x - x.mean(-1), then as rms_norm, plus bias"""
    wide = _widened(x)
    out = _over_root_mean_square(wide - wide.mean(-1, keepdims=True), eps) * weight
    return (out if bias is None else out + bias).astype(x.dtype)


@jit()
def swiglu(gate: Array, up: Array) -> Array:
    """composed: jax.nn.silu(gate) * up"""
    return jax.nn.silu(gate) * up


@jit("label_smoothing", "reduction")
def cross_entropy(
    logits: Array, target: Array, ignore_index: int, label_smoothing: float, reduction: str
) -> Array:
    """composed, in at least float32: jax.nn.logsumexp, jnp.take_along_axis"""
    wide, live = _widened(logits), target != ignore_index
    chosen = jnp.take_along_axis(wide, jnp.where(live, target, 0)[:, None], 1)[:, 0]
    if label_smoothing:
        chosen = (1 - label_smoothing) * chosen + label_smoothing * wide.mean(1)
    losses = jnp.where(live, jax.nn.logsumexp(wide, 1) - chosen, 0)
    if reduction != "none":
        losses = losses.sum() / (live.sum() if reduction == "mean" else 1)
    return losses.astype(logits.dtype)
