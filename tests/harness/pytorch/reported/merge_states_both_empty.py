"""Merging two partial attention results subtracts the larger log-sum-exp from both, which gives
NaN when both parts are empty and both are -inf. After vllm-project/vllm#39148."""

import torch


def reference(a, a_lse, b, b_lse):
    lse = torch.stack([a_lse, b_lse]).float()
    lse = lse.masked_fill(lse == torch.inf, -torch.inf)  # FA2 marks an empty part with +inf
    w = lse.softmax(0).masked_fill((lse == -torch.inf).all(0), 0).transpose(1, 2)[..., None]
    return (a.float() * w[0] + b.float() * w[1]).to(a.dtype)


def _merge(a, a_lse, b, b_lse, unguarded):
    p, s = (torch.where(x == torch.inf, -torch.inf, x.float()).T[..., None] for x in (a_lse, b_lse))
    top = torch.maximum(p, s)
    empty = (top == -torch.inf) & (not unguarded)
    p, s = ((x - top.masked_fill(empty, 0)).exp() for x in (p, s))
    total = (p + s).masked_fill(empty, 1)
    return (a.float() * (p / total) + b.float() * (s / total)).to(a.dtype)


def right(a, a_lse, b, b_lse):
    return _merge(a, a_lse, b, b_lse, False)


def wrong(a, a_lse, b, b_lse):
    return _merge(a, a_lse, b, b_lse, True)


def example():
    torch.manual_seed(0)
    a, b = torch.randn(2, 64, 8, 32).half()
    (a_lse, b_lse), draw = torch.randn(2, 8, 64), torch.rand(8, 64)
    a_lse[draw < 0.1], b_lse[draw > 0.9] = torch.inf, torch.inf  # never both
    return (a.clone(), a_lse.clone(), b.clone(), b_lse.clone()), {}


def witness():
    out, lse = torch.zeros(1, 1, 32).half(), torch.full((1, 1), -torch.inf)
    return (out, lse, out.clone(), lse.clone()), {}
