"""Matrix products, convolution, pooling and attention."""

from typing import Any

import jax
import jax.numpy as jnp

from .compiling import jit

Array = Any
Pair = tuple[int, int]


@jit()
def matmul(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b)


@jit("stride", "padding", "dilation", "groups")
def conv2d(
    x: Array, weight: Array, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> Array:
    margins = [(each, each) for each in padding]
    return jax.lax.conv_general_dilated(
        x, weight, stride, margins, rhs_dilation=dilation, feature_group_count=groups
    )


@jit("kernel_size", "stride", "padding")
def max_pool2d(x: Array, kernel_size: Pair, stride: Pair | None, padding: Pair) -> Array:
    window, steps = (1, 1, *kernel_size), (1, 1, *(stride or kernel_size))
    margins = [(each, each) for each in (0, 0, *padding)]
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, steps, margins)


@jit("causal", "window")
def attention(
    q: Array, k: Array, v: Array, mask: Array, causal: bool, scale: float | None, window: int | None
) -> Array:
    """jax.nn.dot_product_attention, with the heads after the positions"""
    out = jax.nn.dot_product_attention(
        *(each.swapaxes(1, 2) for each in (q, k, v)),
        mask=mask,
        scale=scale,
        is_causal=causal,
        local_window_size=window and (window - 1, window - 1),
    )
    return out.swapaxes(1, 2)
