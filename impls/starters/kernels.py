"""Each operator in plain NumPy. A new plug-in gets the definitions that its operators reach."""

from typing import Any

import numpy as np

Array = Any


def l1_norm(x: Array) -> Array:
    return np.abs(x).sum()


def l1_norm_grad(x: Array, out_grad: Array) -> Array:
    return np.sign(x) * out_grad


def _vector_norm(x: Array, p: float, axis: int | None, keepdim: bool) -> Array:
    sizes = np.abs(x)
    if p == 0:
        return (sizes != 0).sum(axis, x.dtype, keepdims=keepdim)
    if p == np.inf:
        return sizes.max(axis, keepdims=keepdim, initial=0)
    if p == -np.inf:
        return sizes.min(axis, keepdims=keepdim, initial=np.inf)
    return (sizes**p).sum(axis, keepdims=keepdim) ** (1 / p)


def _vector_norm_slope(x: Array, p: float, axis: int | None) -> Array:
    if p == 0:
        return np.zeros_like(x)
    out = _vector_norm(x, p, axis, keepdim=True)
    if np.isinf(p):
        ties = np.abs(x) == out
        return np.sign(x) * ties / ties.sum(axis, x.dtype, keepdims=True)
    return np.where((x == 0) | (out == 0), 0, np.sign(x) * (np.abs(x) / out) ** (p - 1))


def p_norm(x: Array, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    return _vector_norm(x, porder, None if asvector else axis, keepdim)


def p_norm_grad(
    x: Array, out_grad: Array, porder: float, axis: int, keepdim: bool, asvector: bool
) -> Array:
    if x.ndim and not (keepdim or asvector):
        out_grad = np.expand_dims(out_grad, axis)
    return _vector_norm_slope(x, porder, None if asvector else axis) * out_grad


def norm(x: Array, axis: int, epsilon: float, is_test: bool) -> tuple[Array, Array]:
    length = np.sqrt((x * x).sum(axis, keepdims=True) + epsilon)
    return x / length, None if is_test else length


def norm_grad(out: Array, norm: Array, out_grad: Array, axis: int) -> Array:
    return (out_grad - out * (out * out_grad).sum(axis, keepdims=True)) / norm


def _summed_to(shape: tuple[int, ...], gradient: Array) -> Array:
    """Undo broadcasting."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    return gradient.sum(axes).reshape(shape)


def dist(x: Array, y: Array, p: float) -> Array:
    return _vector_norm(x - y, p, None, keepdim=False)


def dist_grad(x: Array, y: Array, out_grad: Array, p: float) -> tuple[Array, Array]:
    slope = _vector_norm_slope(x - y, p, None) * out_grad
    return _summed_to(x.shape, slope), _summed_to(y.shape, -slope)


def huber_loss(input: Array, label: Array, delta: float) -> tuple[Array, Array]:
    if input.shape != label.shape:
        raise ValueError(f"input has shape {input.shape}, but label has shape {label.shape}")
    residual = label - input
    size = np.abs(residual)
    return np.where(size <= delta, residual * residual / 2, delta * (size - delta / 2)), residual


def huber_loss_grad(residual: Array, out_grad: Array, delta: float) -> tuple[Array, Array]:
    gradient = np.clip(residual, -delta, delta) * out_grad
    return -gradient, gradient


def hardtanh(x: Array, t_min: float, t_max: float) -> Array:
    return np.minimum(np.maximum(x, t_min), t_max)


def hardtanh_grad(x: Array, out_grad: Array, t_min: float, t_max: float) -> Array:
    return np.where((x > t_min) & (x < t_max), out_grad, 0)


def _tree(
    x: Array, label: Array, w: Array, bias: Array, path: Array, code: Array, num_classes: int
) -> tuple[Array, Array, Array]:
    """Each step's node and bit, and whether it lies before the end of its sample's path."""
    if x.ndim != 2 or w.ndim != 2 or x.shape[1] != w.shape[1]:
        raise ValueError(f"x and w must be [N, D] and [C, D], not {x.shape} and {w.shape}")
    if label.size != len(x) or label.shape[:1] != x.shape[:1]:
        raise ValueError(f"label has shape {label.shape}, but x has {len(x)} rows")
    if bias is not None and bias.size != len(w):
        raise ValueError(f"bias has shape {bias.shape}, but w has {len(w)} rows")
    if path is None:
        if not 2 <= num_classes <= len(w) + 1:
            raise ValueError(f"num_classes is {num_classes}, but must be from 2 to {len(w) + 1}")
        if ((label < 0) | (label >= num_classes)).any():
            raise ValueError(f"labels must be at least 0 and below {num_classes}")
        leaves = (label.reshape(-1, 1) + num_classes) >> np.arange((num_classes - 1).bit_length())
        path, code = (leaves >> 1) - 1, leaves & 1
    elif code is None or code.shape != path.shape or path.ndim != 2 or len(path) != len(x):
        raise ValueError(f"path and code must have one shape, [{len(x)}, L]")
    live = np.logical_and.accumulate(path >= 0, axis=1)
    if (path[live] >= len(w)).any():
        raise ValueError(f"path holds {path[live].max()}, but w has {len(w)} rows")
    return path, code != 0, live


def hsigmoid_loss(
    x: Array,
    label: Array,
    w: Array,
    bias: Array,
    path: Array,
    code: Array,
    num_classes: int,
    is_sparse: bool,
) -> tuple[Array, Array, None]:
    nodes, bits, live = _tree(x, label, w, bias, path, code, num_classes)
    logits = np.zeros(live.shape, x.dtype)
    logits[live] = (w[nodes[live]] * x[np.nonzero(live)[0]]).sum(1)
    if bias is not None:
        logits[live] += bias.reshape(-1)[nodes[live]]
    logits = np.clip(logits, -40, 40)
    pre_out = np.logaddexp(logits, 0)
    return (pre_out - bits * logits).sum(1, keepdims=True), pre_out, None


def hsigmoid_loss_grad(
    x: Array,
    label: Array,
    w: Array,
    bias: Array,
    path: Array,
    code: Array,
    pre_out: Array,
    out_grad: Array,
    num_classes: int,
) -> tuple[Array, Array, Array]:
    nodes, bits, live = _tree(x, label, w, bias, path, code, num_classes)
    slopes = ((-np.expm1(-pre_out) - bits) * out_grad)[live]
    samples, rows = np.nonzero(live)[0], nodes[live]
    x_grad, w_grad = np.zeros(x.shape, x.dtype), np.zeros(w.shape, w.dtype)
    np.add.at(x_grad, samples, slopes[:, None] * w[rows])
    np.add.at(w_grad, rows, slopes[:, None] * x[samples])
    if bias is None:
        return x_grad, w_grad, None
    bias_grad = np.bincount(rows, slopes, len(w)).astype(bias.dtype)
    return x_grad, w_grad, bias_grad.reshape(bias.shape)
