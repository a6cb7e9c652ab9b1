"""8-bit tensors. PyTorch has their products, and leaves the scaling to its user."""

from typing import Any

import torch

Tensor = Any


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _for_each_element(scale: Tensor, columns: int, block_size: int) -> Tensor:
    if scale.ndim < 2:
        return scale[..., None]
    return scale[:, torch.arange(columns, device=scale.device) // block_size]


def quantize(x: Tensor, scale: Tensor, dtype: str, block_size: int) -> Tensor:
    """composed, in at least float32: (x / scale).clamp(...).to(dtype), rounded first for int8"""
    ratio = _widened(x) / _for_each_element(scale, x.shape[1], block_size)
    kind = getattr(torch, dtype)
    limits = torch.finfo(kind) if kind.is_floating_point else torch.iinfo(kind)
    return (
        (ratio if kind.is_floating_point else ratio.round()).clamp(limits.min, limits.max).to(kind)
    )


def dequantize(x: Tensor, scale: Tensor, block_size: int) -> Tensor:
    """composed: x.to(scale.dtype) * scale"""
    return x.to(scale.dtype) * _for_each_element(scale, x.shape[1], block_size)


def scaled_matmul(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, bias: Tensor) -> Tensor:
    """composed: torch._int_mm or torch._scaled_mm, then the scales in at least float32"""
    if a.dtype == torch.int8:
        product = torch._int_mm(a, b)
    else:
        one = torch.ones((), device=a.device)
        product = torch._scaled_mm(a, b, one, one, out_dtype=torch.float32)
    out = product * (_widened(a_scale)[..., None] * _widened(b_scale))
    return (out if bias is None else out + bias).to(a_scale.dtype)
