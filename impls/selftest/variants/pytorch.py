"""PyTorch's own kernels for the tiled operators, with gradients from its autograd.

Three of them have defects on the CPU, which are kept out. layer_norm is offered in float32 only,
and attention runs on the backend that PyTorch calls math. cross_entropy is not offered in float16,
where label smoothing's sum over the classes overflows.
"""

from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

Tensor = Any

ARRAYS = "torch"
VALIDATES = False
DTYPES = dict.fromkeys(
    ("matmul", "attention", "rms_norm", "softmax"), ("float32", "float16", "bfloat16")
) | {"layer_norm": ("float32",), "cross_entropy": ("float32", "bfloat16")}


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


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
    if window or softcap or (causal and mask is not None):
        raise NotImplementedError("PyTorch has no window, no soft cap, and no mask beside causal")
    with sdpa_kernel(SDPBackend.MATH):
        return functional.scaled_dot_product_attention(
            q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=True
        )


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, eps)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weight, bias, eps)


def softmax(x: Tensor, axis: int) -> Tensor:
    return torch.softmax(x, axis)


def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float, reduction: str
) -> Tensor:
    return functional.cross_entropy(
        logits,
        target.long(),
        ignore_index=ignore_index,
        label_smoothing=label_smoothing,
        reduction=reduction,
    )
