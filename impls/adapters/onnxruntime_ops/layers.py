"""Normalisations, products, pooling, attention, a loss and 8-bit conversions."""

import math

from onnx import TensorProto

from .graphs import Array, node, run

Pair = tuple[int, int]


def _granularity(scale: Array, block_size: int) -> dict[str, int]:
    return {"axis": 1, "block_size": block_size} if scale.ndim == 2 else {"axis": 0}


def _require_int8(dtype: str) -> None:
    if dtype.startswith("float8"):
        raise NotImplementedError("ONNX Runtime exchanges no float8 arrays with NumPy")


def rms_norm(x: Array, weight: Array, eps: float) -> Array:
    return node("RMSNormalization", x, weight, epsilon=eps)


def layer_norm(x: Array, weight: Array, bias: Array, eps: float) -> Array:
    return node("LayerNormalization", x, weight, bias, epsilon=eps)


def group_norm(x: Array, weight: Array, bias: Array, num_groups: int, eps: float) -> Array:
    if bias is None:
        raise NotImplementedError("GroupNormalization needs a bias")
    return node("GroupNormalization", x, weight, bias, num_groups=num_groups, epsilon=eps)


def batch_norm(
    x: Array, running_mean: Array, running_var: Array, weight: Array, bias: Array, eps: float
) -> Array:
    if weight is None or bias is None:
        raise NotImplementedError("BatchNormalization needs a weight and a bias")
    return node("BatchNormalization", x, weight, bias, running_mean, running_var, epsilon=eps)


def matmul(a: Array, b: Array) -> Array:
    return node("MatMul", a, b)


def linear(x: Array, weight: Array, bias: Array) -> Array:
    """Gemm(x, weight, bias, transB=1), with x as a matrix"""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    out = node("Gemm", rows, weight, bias, transB=True)
    return out.reshape(*x.shape[:-1], out.shape[1])


def conv2d(
    x: Array, weight: Array, bias: Array, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> Array:
    return node(
        "Conv", x, weight, bias, strides=stride, pads=padding * 2, dilations=dilation, group=groups
    )


def max_pool2d(
    x: Array, kernel_size: Pair, stride: Pair | None, padding: Pair, dilation: Pair, ceil_mode: bool
) -> Array:
    return node(
        "MaxPool",
        x,
        kernel_shape=kernel_size,
        strides=stride or kernel_size,
        pads=padding * 2,
        dilations=dilation,
        ceil_mode=ceil_mode,
    )


def avg_pool2d(
    x: Array,
    kernel_size: Pair,
    stride: Pair | None,
    padding: Pair,
    ceil_mode: bool,
    count_include_pad: bool,
) -> Array:
    return node(
        "AveragePool",
        x,
        kernel_shape=kernel_size,
        strides=stride or kernel_size,
        pads=padding * 2,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
    )


def attention(
    q: Array, k: Array, v: Array, mask: Array, causal: bool, scale: float | None, softcap: float
) -> Array:
    return node("Attention", q, k, v, mask, is_causal=causal, scale=scale, softcap=softcap)


def cross_entropy(logits: Array, target: Array, ignore_index: int, reduction: str) -> Array:
    return node(
        "SoftmaxCrossEntropyLoss", logits, target, ignore_index=ignore_index, reduction=reduction
    )


def quantize(x: Array, scale: Array, dtype: str, block_size: int) -> Array:
    _require_int8(dtype)
    return node(
        "QuantizeLinear", x, scale, output_dtype=TensorProto.INT8, **_granularity(scale, block_size)
    )


def dequantize(x: Array, scale: Array, block_size: int) -> Array:
    _require_int8(x.dtype.name)
    return node("DequantizeLinear", x, scale, **_granularity(scale, block_size))


def rope(x: Array, positions: Array, frequencies: Array, interleaved: bool) -> Array:
    """composed: RotaryEmbedding(x, Cos(angles), Sin(angles)), of positions times frequencies"""
    nodes = (
        "steps = CastLike(positions, frequencies); angles = Mul(steps, frequencies);"
        "c = Cos(angles); s = Sin(angles); cos = CastLike(c, x); sin = CastLike(s, x);"
        f"out = RotaryEmbedding<interleaved={int(interleaved)}>(x, cos, sin)"
    )
    return run(nodes, "out", x=x, positions=positions[..., None], frequencies=frequencies)
