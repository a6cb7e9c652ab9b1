"""Packed causal attention, aligned bottom right; a query with no key gives zeros."""

import torch


def reference(q, k, v, cu_seqlens_q, cu_seqlens_k):
    out, cq, ck = torch.zeros_like(q), cu_seqlens_q.tolist(), cu_seqlens_k.tolist()
    for a, b, c, d in zip(cq, cq[1:], ck, ck[1:], strict=False):
        s = torch.einsum("qhd,khd->hqk", q[a:b].float(), k[c:d].float()) * q.shape[-1] ** -0.5
        seen = torch.ones(b - a, d - c, dtype=torch.bool).tril(d - c - b + a)
        p = s.masked_fill(~seen, -torch.inf).softmax(-1).masked_fill(~seen, 0)
        out[a:b] = torch.einsum("hqk,khd->qhd", p, v[c:d].float())
    return out


def right(q, k, v, cu_seqlens_q, cu_seqlens_k):
    out, cq, ck = torch.zeros_like(q), cu_seqlens_q.tolist(), cu_seqlens_k.tolist()
    for a, b, c, d in zip(cq, cq[1:], ck, ck[1:], strict=False):
        for lo in range(a, b, 64):
            hi = min(lo + 64, b)
            rows, last = q[lo:hi].float().transpose(0, 1), torch.arange(lo, hi)[:, None] + d - b
            top = torch.full((*rows.shape[:2], 1), -torch.inf)
            total, acc = torch.zeros_like(top), 0
            for at in reversed(range(c, hi + d - b, 32)):
                end = min(at + 32, d)
                s = rows @ k[at:end].float().permute(1, 2, 0) * q.shape[-1] ** -0.5
                s = s.masked_fill(torch.arange(at, end) > last, -torch.inf)
                new = torch.maximum(top, s.amax(-1, keepdim=True))
                base = new.masked_fill(new == -torch.inf, 0)
                p, keep, top = (s - base).exp(), (top - base).exp(), new
                total = total * keep + p.sum(-1, keepdim=True)
                acc = acc * keep + p.to(q.dtype).float() @ v[at:end].float().transpose(0, 1)
            out[lo:hi] = (acc * torch.where(total == 0, 0, 1 / total)).transpose(0, 1)
    return out


def example():
    torch.manual_seed(0)
    q, k, v = (torch.randn(n, 2, 64).bfloat16() for n in (100, 160, 160))
    cu_q, cu_k = torch.tensor([0, 70, 71, 100]).int(), torch.tensor([0, 70, 110, 160]).int()
    return (q, k, v, cu_q, cu_k), {}
