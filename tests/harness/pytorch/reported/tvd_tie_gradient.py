"""The total variation loss picks its slope with a two-way p > q, so elements where p equals q get
a gradient of -0.5 instead of 0. After linkedin/Liger-Kernel#1373."""

import torch


def reference(p, q):
    return (torch.abs(p - q) / 2.0).sum() / len(p)


def _distance(p, q, two_way):
    rows = torch.zeros(len(p))
    for a, b in zip(p.float().split(1024, 1), q.float().split(1024, 1), strict=False):
        slope = torch.where(a > b, 0.5, -0.5) if two_way else (a - b).detach().sign() * 0.5
        rows = rows + ((a - b) * slope).sum(1)
    return (rows.sum() / len(p)).to(p.dtype)


def right(p, q):
    return _distance(p, q, False)


def wrong(p, q):
    return _distance(p, q, True)


def example():
    torch.manual_seed(0)
    return (torch.randn(41, 1271).requires_grad_(), torch.randn(41, 1271).softmax(-1)), {}


def witness():  # shows in the gradient of p
    return (torch.full((1, 2), 0.5).requires_grad_(), torch.full((1, 2), 0.5)), {}
