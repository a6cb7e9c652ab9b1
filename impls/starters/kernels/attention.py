"""Attention, and the rotary embedding of its queries and keys."""

import numpy as np

from .common import Array
from .softmax import safe_maximum, softmax_grad


def _for_each_head(x: Array, heads: int) -> Array:
    """Keys or values, repeated for the neighbouring heads of queries that share them."""
    return x.repeat(heads // x.shape[1], 1)


def _for_each_group(x: Array, groups: int) -> Array:
    return x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:]).sum(2)


def _scores(q: Array, k: Array, scale: float | None, softcap: float) -> Array:
    products = q @ _for_each_head(k, q.shape[1]).mT * (scale or q.shape[-1] ** -0.5)
    return softcap * np.tanh(products / softcap) if softcap else products


def _visible(q: Array, k: Array, mask: Array, causal: bool, window: int | None) -> Array:
    behind = np.arange(q.shape[2])[:, None] - np.arange(k.shape[2])
    visible = True if mask is None else mask
    if causal:
        visible = visible & (behind >= 0)
    return visible & (np.abs(behind) < window) if window else visible


def _weights(scores: Array, visible: Array) -> Array:
    """The softmax over the keys that each query sees, or 0 if it sees none."""
    scores = np.where(visible, scores, -np.inf)
    powers = np.exp(scores - safe_maximum(scores, -1))
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1)


def attention(
    q: Array,
    k: Array,
    v: Array,
    mask: Array,
    causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float,
) -> Array:
    weights = _weights(_scores(q, k, scale, softcap), _visible(q, k, mask, causal, window))
    return weights @ _for_each_head(v, q.shape[1])


def attention_grad(
    q: Array,
    k: Array,
    v: Array,
    mask: Array,
    out_grad: Array,
    causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float,
) -> tuple[Array, Array, Array]:
    heads, groups, scores = q.shape[1], k.shape[1], _scores(q, k, scale, softcap)
    weights = _weights(scores, _visible(q, k, mask, causal, window))
    slopes = softmax_grad(weights, out_grad @ _for_each_head(v, heads).mT, -1)
    if softcap:
        slopes *= 1 - (scores / softcap) ** 2
    slopes *= scale or q.shape[-1] ** -0.5
    return (
        slopes @ _for_each_head(k, heads),
        _for_each_group(slopes.mT @ q, groups),
        _for_each_group(weights.mT @ out_grad, groups),
    )


def paged_attention(
    q: Array,
    k_cache: Array,
    v_cache: Array,
    block_table: Array,
    lengths: Array,
    scale: float | None,
    window: int | None,
    softcap: float,
) -> Array:
    out, page_size = np.empty(q.shape, q.dtype), k_cache.shape[1]
    for b, length in enumerate(lengths):
        tokens = np.arange(length)[-window if window else 0 :]
        slots = block_table[b, tokens // page_size], tokens % page_size
        k, v = k_cache[slots].swapaxes(0, 1)[None], v_cache[slots].swapaxes(0, 1)[None]
        weights = _weights(_scores(q[b, None, :, None], k, scale, softcap), True)
        out[b] = (weights @ _for_each_head(v, q.shape[1]))[0, :, 0]
    return out


def rope(x: Array, positions: Array, frequencies: Array, interleaved: bool) -> Array:
    angles = positions[:, None, :, None].astype(x.dtype) * frequencies
    cosines, sines, half = np.cos(angles), np.sin(angles), len(frequencies)
    a, b = np.s_[::2, 1::2] if interleaved else np.s_[:half, half:]
    out = np.empty(x.shape, x.dtype)
    out[..., a] = x[..., a] * cosines - x[..., b] * sines
    out[..., b] = x[..., a] * sines + x[..., b] * cosines
    return out


def rope_grad(positions: Array, frequencies: Array, out_grad: Array, interleaved: bool) -> Array:
    return rope(out_grad, -positions, frequencies, interleaved)
