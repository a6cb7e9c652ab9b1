"""Sums, extremes, scans and selections along an axis."""

import numpy as np

from .common import Array


def _count(x: Array, axis: int | None) -> int:
    return int(x.size if axis is None else x.shape[axis])


def _spread(reduced: Array, x: Array, axis: int | None, keepdim: bool) -> Array:
    """A reduction's result, or its gradient, repeated to x's shape."""
    kept = reduced if keepdim or axis is None else np.expand_dims(reduced, axis)
    return np.broadcast_to(kept, x.shape)


def sum(x: Array, axis: int | None, keepdim: bool) -> Array:
    return x.sum(axis, keepdims=keepdim)


def sum_grad(x: Array, out_grad: Array, axis: int | None, keepdim: bool) -> Array:
    return _spread(out_grad, x, axis, keepdim).copy()


def mean(x: Array, axis: int | None, keepdim: bool) -> Array:
    return x.mean(axis, keepdims=keepdim)


def mean_grad(x: Array, out_grad: Array, axis: int | None, keepdim: bool) -> Array:
    return _spread(out_grad, x, axis, keepdim) / _count(x, axis)


def var(x: Array, axis: int | None, keepdim: bool, correction: int) -> Array:
    return x.var(axis, ddof=correction, keepdims=keepdim)


def var_grad(x: Array, out_grad: Array, axis: int | None, keepdim: bool, correction: int) -> Array:
    centred = x - x.mean(axis, keepdims=True)
    return _spread(out_grad, x, axis, keepdim) * 2 * centred / (_count(x, axis) - correction)


def amax(x: Array, axis: int | None, keepdim: bool) -> Array:
    return x.max(axis, keepdims=keepdim)


def amax_grad(x: Array, out: Array, out_grad: Array, axis: int | None, keepdim: bool) -> Array:
    ties = x == _spread(out, x, axis, keepdim)
    shares = ties / ties.sum(axis, keepdims=True).astype(x.dtype)
    return shares * _spread(out_grad, x, axis, keepdim)


def argmax(x: Array, axis: int, keepdim: bool) -> Array:
    return x.argmax(axis, keepdims=keepdim)


def cumsum(x: Array, axis: int) -> Array:
    return x.cumsum(axis)


def cumsum_grad(out_grad: Array, axis: int) -> Array:
    return np.flip(np.flip(out_grad, axis).cumsum(axis), axis)


def topk(x: Array, k: int, axis: int, largest: bool) -> tuple[Array, Array]:
    order = np.argsort(x, axis)
    indices = (np.flip(order, axis) if largest else order).take(np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def topk_grad(x: Array, indices: Array, out_grad: Array, axis: int) -> Array:
    x_grad = np.zeros(x.shape, x.dtype)
    np.put_along_axis(x_grad, indices, out_grad, axis)
    return x_grad
