"""Losses, each of which may be reduced to one number."""

import numpy as np

from .activation import sigmoid
from .common import Array
from .softmax import log_softmax, softmax


def _reduced(losses: Array, reduction: str, count: int) -> Array:
    """`count` is what a mean divides by."""
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / count


def _reduced_grad(out_grad: Array, reduction: str, count: int) -> Array:
    return out_grad if reduction in ("none", "sum") else out_grad / count


def mse_loss(x: Array, target: Array, reduction: str) -> Array:
    return _reduced(np.square(x - target), reduction, x.size)


def mse_loss_grad(x: Array, target: Array, out_grad: Array, reduction: str) -> tuple[Array, Array]:
    x_grad = 2 * (x - target) * _reduced_grad(out_grad, reduction, x.size)
    return x_grad, -x_grad


def binary_cross_entropy_with_logits(x: Array, target: Array, reduction: str) -> Array:
    losses = target * np.logaddexp(-x, 0) + (1 - target) * np.logaddexp(x, 0)
    return _reduced(losses, reduction, x.size)


def binary_cross_entropy_with_logits_grad(
    x: Array, target: Array, out_grad: Array, reduction: str
) -> Array:
    return (sigmoid(x) - target) * _reduced_grad(out_grad, reduction, x.size)


def kl_div(x: Array, target: Array, reduction: str) -> Array:
    losses = target * (np.log(np.where(target > 0, target, 1)) - x)
    return _reduced(losses, reduction, len(x) if reduction == "batchmean" else x.size)


def kl_div_grad(x: Array, target: Array, out_grad: Array, reduction: str) -> Array:
    count = len(x) if reduction == "batchmean" else x.size
    return -target * _reduced_grad(out_grad, reduction, count)


def cross_entropy(
    logits: Array, target: Array, ignore_index: int, label_smoothing: float, reduction: str
) -> Array:
    counted, surprise = target != ignore_index, -log_softmax(logits, 1)
    losses = surprise[np.arange(len(target)), np.where(counted, target, 0)]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses + label_smoothing * surprise.mean(1)
    return _reduced(np.where(counted, losses, 0), reduction, int(counted.sum()))


def cross_entropy_grad(
    logits: Array,
    target: Array,
    out_grad: Array,
    ignore_index: int,
    label_smoothing: float,
    reduction: str,
) -> Array:
    counted = target != ignore_index
    excess = softmax(logits, 1) - label_smoothing / logits.shape[1]
    excess[counted, target[counted]] -= 1 - label_smoothing
    flow = np.where(counted, _reduced_grad(out_grad, reduction, int(counted.sum())), 0)
    return excess * flow[:, None]
