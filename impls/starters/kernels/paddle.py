"""The seven operators that follow PaddlePaddle."""

from collections.abc import Collection

import numpy as np

from .common import Array, summed_to


def l1_norm(x: Array) -> Array:
    return np.abs(x).sum()


def l1_norm_grad(x: Array, out_grad: Array) -> Array:
    gradient = np.sign(x)
    gradient *= out_grad
    return gradient


def _vector_norm(x: Array, p: float, axis: int | None, keepdim: bool) -> Array:
    sizes = np.abs(x)
    if p == 0:
        return (sizes != 0).sum(axis, x.dtype, keepdims=keepdim)
    if p == np.inf:
        return sizes.max(axis, keepdims=keepdim, initial=0)
    if p == -np.inf:
        return sizes.min(axis, keepdims=keepdim, initial=np.inf)
    return (sizes**p).sum(axis, keepdims=keepdim) ** (1 / p)


def _norm_slope(x: Array, out: Array, out_grad: Array, p: float, axis: int | None) -> Array:
    """The gradient of a p-norm, with `out` and `out_grad` shaped to broadcast against x."""
    if p == 0:
        return np.zeros_like(x)
    if p == 1:
        return np.sign(x) * out_grad
    if p == 2:
        return x * np.where(out == 0, 0, out_grad / out)
    if np.isinf(p):
        ties = np.abs(x) == out
        return np.sign(x) * ties * (out_grad / ties.sum(axis, x.dtype, keepdims=True))
    slope = np.copysign((np.abs(x) / out) ** (p - 1), x) * out_grad
    return np.where((x == 0) | (out == 0), 0, slope)


def p_norm(x: Array, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    return _vector_norm(x, porder, None if asvector else axis, keepdim)


def p_norm_grad(
    x: Array, out: Array, out_grad: Array, porder: float, axis: int, keepdim: bool, asvector: bool
) -> Array:
    if x.ndim and not (keepdim or asvector):
        out, out_grad = np.expand_dims(out, axis), np.expand_dims(out_grad, axis)
    return _norm_slope(x, out, out_grad, porder, None if asvector else axis)


def norm(x: Array, axis: int, epsilon: float, is_test: bool) -> tuple[Array, Array]:
    length = np.sqrt(np.square(x).sum(axis, keepdims=True) + epsilon)
    return x / length, None if is_test else length


def norm_grad(out: Array, norm: Array, out_grad: Array, axis: int) -> Array:
    gradient = out_grad - out * (out * out_grad).sum(axis, keepdims=True)
    gradient /= norm
    return gradient


def dist(x: Array, y: Array, p: float) -> Array:
    return _vector_norm(x - y, p, None, keepdim=False)


def dist_grad(
    x: Array, y: Array, out: Array, out_grad: Array, p: float, wrt: Collection[str] = ("x", "y")
) -> tuple[Array, Array]:
    slope = _norm_slope(x - y, out, out_grad, p, None)
    return (
        summed_to(x.shape, slope) if "x" in wrt else None,
        -summed_to(y.shape, slope) if "y" in wrt else None,
    )


def check_huber_loss(input: Array, label: Array) -> None:
    if input.shape != label.shape:
        raise ValueError(f"input has shape {input.shape}, but label has shape {label.shape}")


def huber_loss(input: Array, label: Array, delta: float) -> tuple[Array, Array]:
    residual = label - input
    clipped = np.clip(residual, -delta, delta)
    return clipped * (residual - clipped / 2), residual


def huber_loss_grad(residual: Array, out_grad: Array, delta: float) -> tuple[Array, Array]:
    gradient = np.clip(residual, -delta, delta)
    gradient *= out_grad
    return -gradient, gradient


def hardtanh(x: Array, t_min: float, t_max: float) -> Array:
    return np.minimum(np.maximum(x, t_min), t_max)


def hardtanh_grad(x: Array, out_grad: Array, t_min: float, t_max: float) -> Array:
    return out_grad * ((x > t_min) & (x < t_max))


def _tree(x: Array, label: Array, path: Array, code: Array, num_classes: int) -> tuple[Array, ...]:
    """Each sample's nodes and bits, and which of its steps lie before the end of its path."""
    if path is None:
        steps = np.arange((num_classes - 1).bit_length())
        leaves = (label.reshape(len(x), 1) + num_classes) >> steps
        path, code = (leaves >> 1) - 1, leaves & 1
    live = np.logical_and.accumulate(path >= 0, axis=1)
    return path * live, code != 0, live


def check_hsigmoid_loss(
    x: Array, label: Array, w: Array, bias: Array, path: Array, code: Array, num_classes: int
) -> None:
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
    elif code is None or code.shape != path.shape or path.ndim != 2 or len(path) != len(x):
        raise ValueError(f"path and code must have one shape, [{len(x)}, L]")
    elif (path[np.logical_and.accumulate(path >= 0, axis=1)] >= len(w)).any():
        raise ValueError(f"path holds {path.max()}, but w has {len(w)} rows")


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
    nodes, bits, live = _tree(x, label, path, code, num_classes)
    logits = (w[nodes] @ x[:, :, None])[:, :, 0]
    if bias is not None:
        logits += bias.reshape(len(w))[nodes]
    logits = np.where(live, np.clip(logits, -40, 40), 0)
    pre_out = np.logaddexp(logits, 0)
    return (pre_out - logits * bits).sum(1, keepdims=True), pre_out, None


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
    is_sparse: bool,
) -> tuple[Array, Array, Array]:
    nodes, bits, live = _tree(x, label, path, code, num_classes)
    slopes = (-np.expm1(-pre_out) - bits) * out_grad * live
    x_grad = (slopes[:, None, :] @ w[nodes])[:, 0]
    # np.add.at is fast on flat arrays only.
    rows, slots = np.unique(nodes[live], return_inverse=True)
    values = np.zeros((len(rows), x.shape[1]), x.dtype)
    places = slots[:, None] * x.shape[1] + np.arange(x.shape[1])
    terms = slopes[live][:, None] * x[np.nonzero(live)[0]]
    np.add.at(values.reshape(-1), places.reshape(-1), terms.reshape(-1))
    w_grad: Array = (rows, values)
    if not is_sparse:
        w_grad = np.zeros(w.shape, w.dtype)
        w_grad[rows] = values
    if bias is None:
        return x_grad, w_grad, None
    bias_grad = np.bincount(nodes[live], slopes[live], len(w)).astype(bias.dtype)
    return x_grad, w_grad, bias_grad.reshape(bias.shape)
