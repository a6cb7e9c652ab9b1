"""PyTorch's own 16-bit kernels, which use the matrix units. They are taken to be right."""

import torch
import torch.nn.functional as F

ARRAYS, VALIDATES = "torch", False
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPES = ("float16", "bfloat16")


def matmul(a, b):
    return a @ b


def conv2d(x, weight, bias, stride, padding, dilation, groups):
    return F.conv2d(x, weight, bias, stride, padding, dilation, groups)


def attention(q, k, v, causal, scale):
    """With no mask, PyTorch chooses a fused kernel wherever one fits the sizes."""
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale, enable_gqa=True)
