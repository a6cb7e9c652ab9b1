"""Normalisations, products, pooling, attention and losses."""

from typing import Any

import paddle
import paddle.nn.functional as F

from .errors import translated

Tensor = Any
Pair = tuple[int, int]


@translated
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    # Paddle refuses a vector, and an epsilon above 1e-3. Its default epsilon is ours.
    return F.layer_norm(x.unsqueeze(0), x.shape[-1:], weight, bias).squeeze(0)


@translated
def group_norm(x: Tensor, weight: Tensor, bias: Tensor, num_groups: int, eps: float) -> Tensor:
    return F.group_norm(x, num_groups, eps, weight, bias)


@translated
def batch_norm(
    x: Tensor, running_mean: Tensor, running_var: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> Tensor:
    return F.batch_norm(x, running_mean, running_var, weight, bias, epsilon=eps)


@translated
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return paddle.matmul(a, b)


@translated
def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.linear(x, weight.T, bias)


@translated
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> Tensor:
    return F.conv2d(x, weight, bias, stride, padding, dilation, groups)


# The pools leave out ceil_mode, with which Paddle keeps a last window that starts past x.
@translated
def max_pool2d(x: Tensor, kernel_size: Pair, stride: Pair | None, padding: Pair) -> Tensor:
    return F.max_pool2d(x, kernel_size, stride, padding)


@translated
def avg_pool2d(
    x: Tensor,
    kernel_size: Pair,
    stride: Pair | None,
    padding: Pair,
    count_include_pad: bool,
) -> Tensor:
    return F.avg_pool2d(x, kernel_size, stride, padding, exclusive=not count_include_pad)


@translated
def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor, causal: bool, scale: float | None
) -> Tensor:
    """F.scaled_dot_product_attention, with the heads after the positions"""
    if causal and mask is not None:
        raise NotImplementedError("Paddle takes a mask or is_causal, not both")
    inputs = (each.transpose([0, 2, 1, 3]) for each in (q, k, v))
    out = F.scaled_dot_product_attention(*inputs, mask, is_causal=causal, scale=scale)
    return out.transpose([0, 2, 1, 3])


@translated
def cross_entropy(logits: Tensor, target: Tensor, ignore_index: int, reduction: str) -> Tensor:
    return F.cross_entropy(logits, target, ignore_index=ignore_index, reduction=reduction)


@translated
def kl_div(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    return F.kl_div(x, target, reduction)


@translated
def mse_loss(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    return F.mse_loss(x, target, reduction)


@translated
def binary_cross_entropy_with_logits(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    return F.binary_cross_entropy_with_logits(x, target, reduction=reduction)
