"""A fused linear cross-entropy without reduction multiplies every token's gradient by the first
token's upstream gradient. After linkedin/Liger-Kernel#1298."""

import torch
import torch.nn.functional as F


def reference(x, weight, target):
    return F.cross_entropy(x.float() @ weight.float().T, target, reduction="none")


def _loss(x, weight, target, scalar_load):
    parts, weight = [], weight.float()
    for rows, labels in zip(x.float().split(32), target.split(32), strict=False):
        logp = (rows @ weight.T).log_softmax(1)
        parts.append(torch.where(labels == -100, 0, -logp.gather(1, labels.relu()[:, None])[:, 0]))
    loss = torch.cat(parts)
    if scalar_load and loss.requires_grad:
        loss.register_hook(lambda dy: dy[:1].expand_as(dy))
    return loss


def right(x, weight, target):
    return _loss(x, weight, target, False)


def wrong(x, weight, target):
    return _loss(x, weight, target, True)


def example():  # their test sends ones back
    torch.manual_seed(0)
    x, weight = torch.randn(94, 31).requires_grad_(), (torch.randn(123, 31) / 6).requires_grad_()
    return (x, weight, torch.randint(0, 123, (94,))), {}


def witness():  # shows under an upstream gradient that differs between tokens
    return (torch.eye(2).requires_grad_(), torch.eye(2).requires_grad_(), torch.tensor([0, 0])), {}
