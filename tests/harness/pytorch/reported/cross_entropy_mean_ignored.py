"""A fused cross-entropy gives ignored tokens no loss but still counts them in the mean's
denominator. After ROCm/TransformerEngine#336."""

import torch
import torch.nn.functional as F


def reference(logits, target, ignore_index=-100):
    return F.cross_entropy(logits.float(), target, ignore_index=ignore_index)


def _loss(logits, target, ignore_index, all_rows):
    x, live = logits.float(), target != ignore_index
    x = x - x.detach().amax(1, keepdim=True)
    total = sum(tile.exp().sum(1) for tile in x.split(512, 1))
    loss = total.log() - x.gather(1, (target * live)[:, None])[:, 0]
    return torch.where(live, loss, 0).sum() / (len(x) if all_rows else live.sum())


def right(logits, target, ignore_index=-100):
    return _loss(logits, target, ignore_index, False)


def wrong(logits, target, ignore_index=-100):
    return _loss(logits, target, ignore_index, True)


def example():
    torch.manual_seed(0)
    return (torch.rand(64, 1000).requires_grad_(), torch.randint(0, 1000, (64,))), {}


def witness():
    return (torch.zeros(2, 2).requires_grad_(), torch.tensor([0, -100])), {}
