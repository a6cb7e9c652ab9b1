"""Attention, and the rotary embedding."""

from typing import Any

import torch
import torch.nn.functional as F

Tensor = Any


def _visible(q: Tensor, k: Tensor, mask: Tensor, causal: bool, window: int | None) -> Tensor:
    """One mask for all three ways to hide a key, as PyTorch takes only one of them."""
    band = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool, device=q.device)
    band = band.tril() if causal else band
    band = band.tril(window - 1).triu(1 - window) if window else band
    return band if mask is None else band & mask


def _capped(
    q: Tensor, k: Tensor, v: Tensor, visible: Tensor, scale: float | None, softcap: float
) -> Tensor:
    """Scores go in as the additive mask of a zero query, which leaves the softmax to PyTorch."""
    k, v = (each.repeat_interleave(q.shape[-3] // k.shape[-3], -3) for each in (k, v))
    wide = torch.promote_types(q.dtype, torch.float32)
    scores = q.to(wide) @ k.to(wide).mT * (scale or q.shape[-1] ** -0.5)
    capped = (softcap * torch.tanh(scores / softcap)).masked_fill(~visible, -torch.inf)
    mask = capped.to(q.dtype)  # PyTorch documents no other floating dtype for a mask.
    return F.scaled_dot_product_attention(torch.zeros_like(q), torch.zeros_like(k), v, mask)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor,
    causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float,
) -> Tensor:
    """F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, scale=scale), with a window
    as a mask, and with softcap composed"""
    if softcap:
        return _capped(q, k, v, _visible(q, k, mask, causal, window), scale, softcap)
    if window or (causal and mask is not None):
        mask, causal = _visible(q, k, mask, causal, window), False
    return F.scaled_dot_product_attention(
        q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=q.shape[1:2] != k.shape[1:2]
    )


def paged_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    block_table: Tensor,
    lengths: Tensor,
    scale: float | None,
    window: int | None,
    softcap: float,
) -> Tensor:
    """composed: each sequence's tokens gathered from its pages, then as attention"""
    slots = torch.arange(block_table.shape[1] * k_cache.shape[1], device=q.device)
    behind = lengths[:, None, None, None] - 1 - slots
    visible = (behind >= 0) & (behind < (window or len(slots)))
    k, v = (
        cache[block_table].flatten(1, 2).transpose(1, 2).where(visible.mT, 0)
        for cache in (k_cache, v_cache)
    )
    return attention(q[:, :, None], k, v, visible, False, scale, None, softcap)[:, :, 0]


def rope(x: Tensor, positions: Tensor, frequencies: Tensor, interleaved: bool) -> Tensor:
    """composed: a * cos - b * sin and a * sin + b * cos, of angles in at least float32"""
    wide = torch.promote_types(x.dtype, torch.float32)
    angles = positions[:, None, :, None] * frequencies.to(wide)
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    half, pair_axis = x.shape[-1] // 2, -1 if interleaved else -2
    a, b = x.unflatten(-1, (half, 2) if interleaved else (2, half)).unbind(pair_axis)
    return torch.stack([a * cos - b * sin, a * sin + b * cos], pair_axis).flatten(-2)
