"""Causal attention skips the mask on tiles wholly before the diagonal, though a sliding window's
start needs masking there too. After ROCm/aiter#5741."""

import torch


def reference(q, k, v, window=0):
    back = torch.arange(q.shape[1])[:, None] - torch.arange(k.shape[1])
    s = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    s = s.masked_fill((back < 0) | ((back >= window) & (window > 0)), -torch.inf)
    return (s.softmax(-1) @ v.float()).to(q.dtype)


def _attend(q, k, v, window, split_loop):
    out, reach = torch.empty_like(q), window if window > 0 else q.shape[1]
    for at in range(0, q.shape[1], 32):
        rows = torch.arange(at, min(at + 32, q.shape[1]))
        cols = torch.arange(max(0, at - reach + 1) // 32 * 32, min(at + 32, k.shape[1]))
        back = rows[:, None] - cols
        seen = ((back >= 0) & (back < reach)) | ((cols < at) & split_loop)
        s = q[:, rows].float() @ k[:, cols].float().mT * q.shape[-1] ** -0.5
        out[:, rows] = (s.where(seen, -torch.inf).softmax(-1) @ v[:, cols].float()).to(q.dtype)
    return out


def right(q, k, v, window=0):
    return _attend(q, k, v, window, False)


def wrong(q, k, v, window=0):
    return _attend(q, k, v, window, True)


def example():  # the split loop was added for plain causal attention
    torch.manual_seed(0)
    return tuple(torch.randn(4, 128, 64).bfloat16() for _ in range(3)), {"window": 0}


def witness():
    return tuple(torch.eye(64)[None].bfloat16() for _ in range(3)), {"window": 8}
