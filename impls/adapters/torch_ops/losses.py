"""The losses."""

from typing import Any

import torch.nn.functional as F

Tensor = Any


def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float, reduction: str
) -> Tensor:
    return F.cross_entropy(
        logits,
        target,
        ignore_index=ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )


def kl_div(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    return F.kl_div(x, target, reduction=reduction)


def mse_loss(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    return F.mse_loss(x, target, reduction=reduction)


def binary_cross_entropy_with_logits(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    return F.binary_cross_entropy_with_logits(x, target, reduction=reduction)
