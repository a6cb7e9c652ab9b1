"""Attention starts its running maximum, and masks, with -5e4 for minus infinity, so a row whose
raw products are all lower comes out as zeros. After flashinfer-ai/flashinfer#4401."""

import torch

DECLARE = {"LAYOUTS": "last_contiguous"}


def reference(q, k, v):
    s = torch.einsum("qhd,khd->hqk", q.float(), k.float()) * q.shape[-1] ** -0.5
    return torch.einsum("hqk,khd->qhd", s.softmax(-1), v.float()).to(q.dtype)


def _attend(q, k, v, sentinel):
    top = torch.full((q.shape[1], len(q), 1), -5e4 if sentinel else -torch.inf)
    total, acc, scale = 0, 0, q.shape[-1] ** -0.5
    for keys, values in zip(k.float().split(64), v.float().split(64), strict=False):
        s = q.float().transpose(0, 1) @ keys.permute(1, 2, 0)
        new = torch.maximum(top, s.amax(-1, keepdim=True))
        p, keep, top = ((s - new) * scale).exp(), ((top - new) * scale).exp(), new
        total, acc = total * keep + p.sum(-1, keepdim=True), acc * keep + p @ values.transpose(0, 1)
    return torch.where(total == 0, 0, acc / total).transpose(0, 1).to(q.dtype)


def right(q, k, v):
    return _attend(q, k, v, False)


def wrong(q, k, v):
    return _attend(q, k, v, True)


def example():
    torch.manual_seed(0)
    return tuple(torch.randn(n, 4, 128).half() for n in (37, 97, 97)), {}


def witness():
    q = torch.full((1, 1, 128), 32.0).half()
    return (q, -q, torch.ones_like(q)), {}
