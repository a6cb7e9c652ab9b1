"""The seven operators that are PaddlePaddle's."""

from typing import Any

import torch
import torch.nn.functional as F

from ....spec.ops.hsigmoid_loss import LOGIT_LIMIT

Tensor = Any


def l1_norm(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x, 1)


def p_norm(x: Tensor, porder: float, axis: int, keepdim: bool, asvector: bool) -> Tensor:
    return torch.linalg.vector_norm(x, porder, None if asvector else axis, keepdim)


def norm(x: Tensor, axis: int, epsilon: float, is_test: bool) -> tuple[Tensor, Tensor]:
    """composed: x / torch.hypot(torch.linalg.vector_norm(x, 2, axis, True), sqrt(epsilon))"""
    # F.normalize is another function: it divides by max(length, epsilon).
    length = torch.hypot(torch.linalg.vector_norm(x, 2, axis, True), x.new_full((), epsilon**0.5))
    return x / length, None if is_test else length


def dist(x: Tensor, y: Tensor, p: float) -> Tensor:
    return torch.dist(x, y, p)


def huber_loss(input: Tensor, label: Tensor, delta: float) -> tuple[Tensor, Tensor]:
    return F.huber_loss(input, label, "none", delta), label - input


def hardtanh(x: Tensor, t_min: float, t_max: float) -> Tensor:
    return F.hardtanh(x, t_min, t_max)


def hardtanh_(x: Tensor, t_min: float, t_max: float) -> Tensor:
    return F.hardtanh(x, t_min, t_max, inplace=True)


def hsigmoid_loss(
    x: Tensor,
    label: Tensor,
    w: Tensor,
    bias: Tensor,
    path: Tensor,
    code: Tensor,
    num_classes: int,
    is_sparse: bool,
) -> tuple[Tensor, Tensor, None]:
    """composed: F.embedding(nodes, w, sparse=is_sparse), torch.bmm, F.softplus"""
    if path is None:
        steps = torch.arange((num_classes - 1).bit_length(), device=label.device)
        leaves = (label.reshape(len(x), 1) + num_classes) >> steps
        path, code = (leaves >> 1) - 1, leaves & 1
    live = (path >= 0).cumprod(1).bool()
    nodes = path * live
    logits = torch.bmm(F.embedding(nodes, w, sparse=is_sparse), x.unsqueeze(2)).squeeze(2)
    if bias is not None:
        logits = logits + F.embedding(nodes, bias.reshape(len(w), 1)).squeeze(2)
    logits = logits.clamp(-LOGIT_LIMIT, LOGIT_LIMIT).where(live, 0)
    pre_out = F.softplus(logits, threshold=LOGIT_LIMIT)
    return (pre_out - logits * (code != 0)).sum(1, keepdim=True), pre_out, None
