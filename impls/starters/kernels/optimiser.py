"""Steps that update their arguments in place."""

import numpy as np

from .common import Array


def adamw(
    param: Array,
    grad: Array,
    exp_avg: Array,
    exp_avg_sq: Array,
    lr: float,
    step: int,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> tuple[Array, Array, Array]:
    first = beta1 * exp_avg.astype(grad.dtype) + (1 - beta1) * grad
    second = beta2 * exp_avg_sq.astype(grad.dtype) + (1 - beta2) * grad * grad
    spread = np.sqrt(second / (1 - beta2**step)) + eps
    param *= 1 - lr * weight_decay
    param -= lr / (1 - beta1**step) * (first / spread)
    exp_avg[...], exp_avg_sq[...] = first, second
    return param, exp_avg, exp_avg_sq
