"""A softmax router that picks experts by repeated argmax; the highest index wins a tie."""

import torch


def reference(logits, k=2):
    weights, ids = logits.float().softmax(-1).topk(k)
    return weights / weights.sum(-1, keepdim=True), ids.int()


def right(logits, k=2):
    x = logits.float()
    p, picks = (x - x.amax(-1, keepdim=True)).exp(), []
    p = p * p.sum(-1, keepdim=True).reciprocal()
    left = p.clone()
    for _ in range(k):
        picks.append(x.shape[-1] - 1 - left.flip(-1).argmax(-1, keepdim=True))
        left.scatter_(-1, picks[-1], -1.0)
    ids = torch.cat(picks, -1)
    weights = p.gather(-1, ids)
    return weights * weights.sum(-1, keepdim=True).reciprocal(), ids.int()


def example():
    torch.manual_seed(0)
    return (torch.randn(33, 16).bfloat16(),), {"k": 4}
