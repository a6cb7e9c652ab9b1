"""Matrix products, and the operators that slide a window over an image."""

import math

import numpy as np

from .common import Array, summed_to

Pair = tuple[int, int]


def matmul(a: Array, b: Array) -> Array:
    return a @ b


def matmul_grad(a: Array, b: Array, out_grad: Array) -> tuple[Array, Array]:
    return summed_to(a.shape, out_grad @ b.mT), summed_to(b.shape, a.mT @ out_grad)


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def linear(x: Array, weight: Array, bias: Array) -> Array:
    out = x @ weight.T
    return out if bias is None else out + bias


def linear_grad(
    x: Array, weight: Array, bias: Array, out_grad: Array
) -> tuple[Array, Array, Array]:
    bias_grad = None if bias is None else _rows(out_grad).sum(0)
    return out_grad @ weight, _rows(out_grad).T @ _rows(x), bias_grad


def scaled_matmul(a: Array, b: Array, a_scale: Array, b_scale: Array, bias: Array) -> Array:
    products = a.astype(np.float64) @ b.astype(np.float64)
    out = (products * a_scale[..., None] * b_scale).astype(a_scale.dtype)
    return out if bias is None else out + bias


def _padded(x: Array, padding: Pair, stride: Pair, value: float) -> Array:
    """The image with its padding, and a stride more at the far ends for a window to overhang."""
    margins = [(margin, margin + step) for margin, step in zip(padding, stride, strict=True)]
    return np.pad(x, [(0, 0)] * (x.ndim - 2) + margins, constant_values=value)


def _unpadded(padded: Array, x: Array, padding: Pair) -> Array:
    return padded[..., padding[0] :, padding[1] :][..., : x.shape[-2], : x.shape[-1]]


def _taps(
    x: Array, window: Pair, stride: Pair, padding: Pair, dilation: Pair, ceil_mode: bool
) -> dict[Pair, Array]:
    """For each element of the window, an index of where it lands in the padded image."""
    along = []
    for size, width, step, margin, gap in zip(
        x.shape[-2:], window, stride, padding, dilation, strict=True
    ):
        last, left_over = divmod(size + 2 * margin - gap * (width - 1) - 1, step)
        if ceil_mode and left_over and (last + 1) * step < size + margin:
            last += 1
        along.append([slice(at * gap, at * gap + last * step + 1, step) for at in range(width)])
    return {(r, s): (..., along[0][r], along[1][s]) for r, s in np.ndindex(*window)}


def _grouped(x: Array, axis: int, groups: int) -> Array:
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def conv2d(
    x: Array, weight: Array, bias: Array, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> Array:
    image, filters = (
        _padded(_grouped(x, 1, groups), padding, stride, 0),
        _grouped(weight, 0, groups),
    )
    out: Array = 0
    for (r, s), tap in _taps(x, weight.shape[2:], stride, padding, dilation, False).items():
        out = out + np.einsum("ngihw,goi->ngohw", image[tap], filters[..., r, s], optimize=True)
    out = out.reshape(len(x), len(weight), *out.shape[-2:])
    return out if bias is None else out + bias[:, None, None]


def conv2d_grad(
    x: Array,
    weight: Array,
    bias: Array,
    out_grad: Array,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> tuple[Array, Array, Array]:
    image, filters = (
        _padded(_grouped(x, 1, groups), padding, stride, 0),
        _grouped(weight, 0, groups),
    )
    image_grad, filters_grad = np.zeros_like(image), np.zeros_like(filters)
    flow = _grouped(out_grad, 1, groups)
    for (r, s), tap in _taps(x, weight.shape[2:], stride, padding, dilation, False).items():
        image_grad[tap] += np.einsum("ngohw,goi->ngihw", flow, filters[..., r, s], optimize=True)
        filters_grad[..., r, s] = np.einsum("ngohw,ngihw->goi", flow, image[tap], optimize=True)
    x_grad = _unpadded(image_grad, x, padding).reshape(x.shape)
    bias_grad = None if bias is None else out_grad.sum((0, 2, 3))
    return x_grad, filters_grad.reshape(weight.shape), bias_grad


def max_pool2d(
    x: Array, kernel_size: Pair, stride: Pair | None, padding: Pair, dilation: Pair, ceil_mode: bool
) -> Array:
    stride = stride or kernel_size
    image = _padded(x, padding, stride, -np.inf)
    taps = _taps(x, kernel_size, stride, padding, dilation, ceil_mode)
    return np.max([image[tap] for tap in taps.values()], 0)


def max_pool2d_grad(
    x: Array,
    out: Array,
    out_grad: Array,
    kernel_size: Pair,
    stride: Pair | None,
    padding: Pair,
    dilation: Pair,
    ceil_mode: bool,
) -> Array:
    stride = stride or kernel_size
    image = _padded(x, padding, stride, -np.inf)
    image_grad, unspent = np.zeros_like(image), out_grad
    for tap in _taps(x, kernel_size, stride, padding, dilation, ceil_mode).values():
        is_largest = image[tap] == out
        image_grad[tap] += np.where(is_largest, unspent, 0)
        unspent = np.where(is_largest, 0, unspent)
    return _unpadded(image_grad, x, padding)


def _counts(
    x: Array, taps: dict[Pair, Array], stride: Pair, padding: Pair, include_pad: bool
) -> Array:
    """What each window's sum is divided by."""
    margins = [(margin, margin) for margin in padding]
    counted = np.pad(np.ones(x.shape[2:], x.dtype), margins, constant_values=include_pad)
    counted = _padded(counted, (0, 0), stride, 0)
    return np.sum([counted[tap] for tap in taps.values()], 0)


def avg_pool2d(
    x: Array,
    kernel_size: Pair,
    stride: Pair | None,
    padding: Pair,
    ceil_mode: bool,
    count_include_pad: bool,
) -> Array:
    stride = stride or kernel_size
    image = _padded(x, padding, stride, 0)
    taps = _taps(x, kernel_size, stride, padding, (1, 1), ceil_mode)
    sums = np.sum([image[tap] for tap in taps.values()], 0)
    return sums / _counts(x, taps, stride, padding, count_include_pad)


def avg_pool2d_grad(
    x: Array,
    out_grad: Array,
    kernel_size: Pair,
    stride: Pair | None,
    padding: Pair,
    ceil_mode: bool,
    count_include_pad: bool,
) -> Array:
    stride = stride or kernel_size
    image_grad = np.zeros_like(_padded(x, padding, stride, 0))
    taps = _taps(x, kernel_size, stride, padding, (1, 1), ceil_mode)
    shares = out_grad / _counts(x, taps, stride, padding, count_include_pad)
    for tap in taps.values():
        image_grad[tap] += shares
    return _unpadded(image_grad, x, padding)
