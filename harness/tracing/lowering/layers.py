"""Convolution, pooling, normalisation and attention."""

import math
from collections.abc import Callable, Sequence

from ....reference import (
    Tensor,
    arange,
    argmax,
    broadcast_to,
    concatenate,
    constant,
    contract,
    full,
    gather,
    rsqrt,
    unjudged,
    where,
    windows,
)
from ....reference.arranging import fold
from ....reference.graph import BOOLEAN
from ....reference.ops import DEFINITIONS
from ....reference.ops.attention import attended, scores
from ....reference.ops.forms import anywhere, deviations
from ....reference.ops.normalisation import affine as channel_affine
from ....reference.tensor import tensor
from ....spec.dtypes import FORMATS
from ..program import TensorType
from .library import library
from .movement import along, padded
from .table import lowers

Sizes = Sequence[int]


def _each(sizes: Sizes, rank: int) -> Sizes:
    """ATen lets one number stand for every spatial axis."""
    return tuple(sizes) * rank if len(sizes) == 1 else sizes


def _per_channel(values: Tensor, rank: int) -> Tensor:
    return values.reshape(-1, *(1,) * (rank - 2))


@lowers("convolution")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    groups: int,
    result: TensorType,
) -> Tensor:
    size, rank = weight.shape[2:], x.ndim - 2
    stride, padding, dilation = (_each(each, rank) for each in (stride, padding, dilation))
    positions, offsets = "xyz"[:rank], "uvw"[:rank]
    x = x.reshape(x.shape[0], groups, -1, *x.shape[2:])
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    if transposed:
        terms = contract(f"ngc{positions},gco{offsets}->ngo{positions}{offsets}", x, weight)
        spans = zip(x.shape[3:], stride, size, dilation, strict=True)
        whole = [(n - 1) * s + (k - 1) * d + 1 for n, s, k, d in spans]
        ends = zip(padding, result.shape[2:], whole, strict=True)
        out = padded(fold(terms, whole, stride, dilation), [(-p, p + n - w) for p, n, w in ends])
    else:
        patches = windows(padded(x, [(p, p) for p in padding]), size, stride, dilation)
        out = contract(f"ngc{positions}{offsets},goc{offsets}->ngo{positions}", patches, weight)
    out = out.reshape(result.shape)
    return out if bias is None else out + _per_channel(bias, out.ndim)


def _pooled(
    x: Tensor, size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, out: Sizes, fill: float
) -> Tensor:
    """The windows that give the last axes the sizes `out`, each flattened along a new last axis."""
    rank = len(out)
    size, padding, dilation = (_each(each, rank) for each in (size, padding, dilation))
    stride = _each(stride, rank) if stride else size
    axes = zip(x.shape[-rank:], out, size, stride, padding, dilation, strict=True)
    widths = [(p, (m - 1) * s + (k - 1) * d + 1 - n - p) for n, m, k, s, p, d in axes]
    found = windows(padded(x, widths, fill), size, stride, dilation)
    return found.reshape(*found.shape[:-rank], math.prod(size))


def _max_pool(rank: int) -> Callable[..., Tensor | tuple[Tensor, Tensor]]:
    def pool(
        x: Tensor,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        results: Sequence[TensorType],
    ) -> Tensor | tuple[Tensor, Tensor]:
        geometry = (kernel_size, stride, padding, dilation, results[0].shape[-rank:])
        patches = _pooled(x, *geometry, -math.inf)
        if len(results) == 1:
            return patches.max(-1)
        plane = x.shape[-rank:]
        places = _pooled(arange(math.prod(plane)).reshape(plane), *geometry, 0)
        chosen = gather(broadcast_to(places, patches.shape), -1, argmax(patches, keepdim=True))
        return patches.max(-1), chosen[..., 0]

    return pool


def _average_pool(rank: int) -> Callable[..., Tensor]:
    def pool(
        x: Tensor,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes,
        count_include_pad: bool,
        divisor_override: int | None,
        result: TensorType,
    ) -> Tensor:
        out = result.shape[-rank:]
        sums = _pooled(x, kernel_size, stride, padding, (1,), out, 0).sum(-1)
        counted = full(x.shape[-rank:], 1)
        if count_include_pad:  # But not the overhang that ceil_mode allows beyond the padding.
            counted, padding = padded(counted, [(p, p) for p in _each(padding, rank)], 1), (0,)
        counts = _pooled(counted, kernel_size, stride, padding, (1,), out, 0).sum(-1)
        return sums / (divisor_override or counts)

    return pool


def _adaptive(x: Tensor, out: Sizes, reduce: Callable[[Tensor, int], Tensor]) -> Tensor:
    for axis, count in enumerate(out, x.ndim - len(out)):
        size = x.shape[axis]
        if size % count == 0:
            x = reduce(x.reshape(*x.shape[:axis], count, -1, *x.shape[axis + 1 :]), axis + 1)
        else:
            cuts = (slice(at * size // count, -(-(at + 1) * size // count)) for at in range(count))
            parts = [reduce(along(x, axis, cut), axis) for cut in cuts]
            x = concatenate([part[(slice(None),) * axis + (None,)] for part in parts], axis)
    return x


for _rank in (1, 2, 3):
    lowers(f"max_pool{_rank}d", f"max_pool{_rank}d_with_indices")(_max_pool(_rank))
for _rank in (2, 3):
    lowers(f"avg_pool{_rank}d")(_average_pool(_rank))


@lowers("_adaptive_avg_pool2d", "_adaptive_avg_pool3d", "adaptive_avg_pool3d")
def _adaptive_average(x: Tensor, output_size: Sizes) -> Tensor:
    return _adaptive(x, output_size, Tensor.mean)


@lowers("adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max(x: Tensor, output_size: Sizes) -> tuple[Tensor, None]:
    return _adaptive(x, output_size, Tensor.max), None


def _standardised(x: Tensor, over: Sizes, eps: float) -> Tensor:
    mean, variance = deviations(x, tuple(over))
    return (x - mean) * rsqrt(variance + eps)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


@lowers("layer_norm")
def _layer_norm(
    x: Tensor, normalized_shape: Sizes, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    return _affine(_standardised(x, range(-len(normalized_shape), 0), eps), weight, bias)


@lowers("rms_norm")
def _rms_norm(
    x: Tensor, normalized_shape: Sizes, weight: Tensor | None, eps: float | None, result: TensorType
) -> Tensor:
    if eps is None:  # PyTorch takes the machine epsilon of the dtype that it computes in.
        eps = 2 * FORMATS["float64" if result.dtype == "float64" else "float32"].roundoff
    power = (x * x).mean(range(-len(normalized_shape), 0), keepdim=True)
    return _affine(x * rsqrt(power + eps), weight, None)


@lowers("group_norm")
def _group_norm(
    x: Tensor, num_groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    return library("group_norm", x, weight=weight, bias=bias, num_groups=num_groups, eps=eps)


def _statistics_unless_learnt(training: bool = False, use_input_stats: bool = False) -> list[str]:
    return ["running_mean", "running_var"] if training or use_input_stats else []


@lowers("batch_norm", "instance_norm", ignores=_statistics_unless_learnt)
def _channel_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    eps: float,
    use_input_stats: bool = False,
) -> Tensor:
    """Only instance_norm has `use_input_stats`, and its statistics are those of each sample."""
    if running_mean is None or running_var is None:
        over = (*(() if use_input_stats else (0,)), *range(2, x.ndim))
        return channel_affine(_standardised(x, over, eps), weight, bias)
    learnt = DEFINITIONS["batch_norm"].forward
    out: Tensor = learnt(x, running_mean, running_var, weight, bias, False, 0.0, eps)[0]
    return out


def _drops_out(dropout_p: float) -> str | None:
    return "draws random numbers, since dropout_p is not 0" if dropout_p else None


@lowers("scaled_dot_product_attention", refuses=_drops_out, masks="attn_mask")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Tensor:
    if enable_gqa:
        key, value = (_for_each_head(each, query.shape[-3]) for each in (key, value))
    logits = scores(query, key, None if scale is None else tensor(scale), softcap=tensor(0.0))
    if is_causal:
        attn_mask = arange(key.shape[-2]) <= arange(query.shape[-2])[:, None]
    if attn_mask is None:
        return attended(logits, value)
    is_boolean = attn_mask.node.dtype == BOOLEAN
    logits = where(attn_mask, logits, -math.inf) if is_boolean else logits + attn_mask
    # Kernels give a query with no key 0, or NaN.
    has_key = anywhere(attn_mask if is_boolean else constant(attn_mask) != -math.inf, -1)
    out = where(has_key, attended(where(has_key, logits, 0.0), value), 0.0)
    return unjudged(out, ~has_key)


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    *batch, groups, length, width = x.shape
    repeated = broadcast_to(x[..., None, :, :], (*batch, groups, heads // groups, length, width))
    return repeated.reshape(*batch, heads, length, width)
