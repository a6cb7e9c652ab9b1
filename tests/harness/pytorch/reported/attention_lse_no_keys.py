"""Attention returns +inf as the log-sum-exp of a query with no key to attend to, where the
logarithm of an empty sum is -inf. After Dao-AILab/flash-attention#978."""

import torch

DECLARE = {"LAYOUTS": "last_contiguous"}


def reference(q, k):
    s = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    seen = torch.ones(s.shape[-2:], dtype=torch.bool).tril(k.shape[1] - q.shape[1])
    return s.masked_fill(~seen, -torch.inf).logsumexp(-1)


def _lse(q, k, positive):
    top, total = torch.full(q.shape[:2], torch.finfo().min), torch.zeros(q.shape[:2])
    last = torch.arange(q.shape[1])[:, None] + k.shape[1] - q.shape[1]
    for at in range(0, k.shape[1], 64):
        s = q.float() @ k[:, at : at + 64].float().mT * q.shape[-1] ** -0.5
        s = s.masked_fill(at + torch.arange(s.shape[-1]) > last, -torch.inf)
        new = torch.maximum(top, s.amax(-1))
        top, total = new, total * (top - new).exp() + (s - new[..., None]).exp().sum(-1)
    return torch.where(total == 0, torch.inf if positive else -torch.inf, top + total.log())


def right(q, k):
    return _lse(q, k, False)


def wrong(q, k):
    return _lse(q, k, True)


def example():
    torch.manual_seed(0)
    return (torch.randn(4, 113, 64).half(), torch.randn(4, 203, 64).half()), {}


def witness():
    return (torch.ones(1, 2, 64).half(), torch.ones(1, 1, 64).half()), {}
