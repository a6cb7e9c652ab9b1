"""The optimiser's step, through the function that torch.optim.AdamW calls."""

from typing import Any

import torch
from torch.optim.adamw import adamw as _adamw

Tensor = Any


def adamw(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    lr: float,
    step: int,
    beta1: float,
    beta2: float,
    eps: float,
    weight_decay: float,
) -> Tensor:
    """torch.optim.adamw.adamw([param], [grad], [exp_avg], [exp_avg_sq], ...)"""
    # Beside parameters on a GPU, the count may stay on the host only as a float.
    steps_before = torch.tensor(step - 1, dtype=torch.float64, device="cpu")
    _adamw(
        [param],
        [grad],
        [exp_avg],
        [exp_avg_sq],
        [],
        [steps_before],
        amsgrad=False,
        beta1=beta1,
        beta2=beta2,
        lr=lr,
        weight_decay=weight_decay,
        eps=eps,
        maximize=False,
    )
    return param
