"""NumPy. It has no autograd, so the gradients are the adapter's own formulas."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ...spec.ops.hsigmoid_loss import LOGIT_LIMIT

Array = Any

DTYPES = ("float32", "float64")
VERSIONS = {"numpy": np.__version__}
CALLS = {
    "l1_norm": "np.abs(x).sum()",
    "p_norm": "np.linalg.vector_norm(x, axis=None if asvector else axis, keepdims=keepdim, "
    "ord=porder)",
    "norm": "composed: x / np.sqrt(np.square(x).sum(axis, keepdims=True) + epsilon)",
    "dist": "np.linalg.vector_norm(x - y, ord=p)",
    "huber_loss": "composed: c * (r - c / 2), with c = np.clip(r, -delta, delta)",
    "hardtanh": "np.clip(x, t_min, t_max)",
    "hsigmoid_loss": "composed: w[nodes], np.matmul, np.logaddexp",
}


def l1_norm(x: Array) -> Array:
    return np.abs(x).sum()


def l1_norm_grad(x: Array, out_grad: Array) -> Array:
    gradient = np.sign(x)
    gradient *= out_grad
    return gradient


def p_norm(x: Array, porder: float, axis: int, keepdim: bool, asvector: bool) -> Array:
    axes: Any = None if asvector else axis
    return np.linalg.vector_norm(x, axis=axes, keepdims=keepdim, ord=porder)


def _norm_slope(x: Array, out: Array, out_grad: Array, p: float, axis: int | None) -> Array:
    """The gradient of a p-norm, with `out` and `out_grad` shaped to broadcast against x."""
    if p == 0:
        return np.zeros_like(x)
    if p == 1:
        return l1_norm_grad(x, out_grad)
    if p == 2:
        return x * np.where(out == 0, 0, out_grad / out)
    if np.isinf(p):
        ties = np.abs(x) == out
        return np.sign(x) * ties * (out_grad / ties.sum(axis, x.dtype, keepdims=True))
    slope = np.copysign((np.abs(x) / out) ** (p - 1), x) * out_grad
    return np.where((x == 0) | (out == 0), 0, slope)


def p_norm_grad(
    x: Array, out: Array, out_grad: Array, porder: float, axis: int, keepdim: bool, asvector: bool
) -> Array:
    if not (keepdim or asvector):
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
    return np.linalg.vector_norm(x - y, ord=p)


def _summed_to(shape: tuple[int, ...], gradient: Array) -> Array:
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != gradient.shape[axis])
    return (gradient.sum(axes) if axes else gradient).reshape(shape)


def dist_grad(
    x: Array, y: Array, out: Array, out_grad: Array, p: float, wrt: Collection[str] = ("x", "y")
) -> tuple[Array, Array]:
    slope = _norm_slope(x - y, out, out_grad, p, None)
    return (
        _summed_to(x.shape, slope) if "x" in wrt else None,
        -_summed_to(y.shape, slope) if "y" in wrt else None,
    )


def huber_loss(input: Array, label: Array, delta: float) -> tuple[Array, Array]:
    residual = label - input
    clipped = np.clip(residual, -delta, delta)
    return clipped * (residual - clipped / 2), residual


def huber_loss_grad(residual: Array, out_grad: Array, delta: float) -> tuple[Array, Array]:
    gradient = np.clip(residual, -delta, delta)
    gradient *= out_grad
    return -gradient, gradient


def hardtanh(x: Array, t_min: float, t_max: float) -> Array:
    return np.clip(x, t_min, t_max)


def hardtanh_(x: Array, t_min: float, t_max: float) -> Array:
    return np.clip(x, t_min, t_max, out=x)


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
    logits = np.where(live, np.clip(logits, -LOGIT_LIMIT, LOGIT_LIMIT), 0)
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
