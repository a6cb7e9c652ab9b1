"""Packed linear attention with a decay for each head, in chunks; also gives the final states."""

import itertools

import torch


def reference(q, k, v, g, cu_seqlens):
    out, edges = torch.zeros_like(v), cu_seqlens.tolist()
    states = torch.zeros(len(edges) - 1, *k.shape[1:], v.shape[2])
    for i, (a, b) in enumerate(itertools.pairwise(edges)):
        h = states[i]
        for t in range(a, b):
            h = (
                h * g[t].float().exp()[:, None, None]
                + k[t, ..., None].float() * v[t, :, None].float()
            )
            out[t] = (q[t, ..., None].float() * h).sum(1)
        states[i] = h
    return out, states


def right(q, k, v, g, cu_seqlens):
    out, edges = torch.zeros_like(v), cu_seqlens.tolist()
    states = torch.zeros(len(edges) - 1, *k.shape[1:], v.shape[2])
    for i, (a, b) in enumerate(itertools.pairwise(edges)):
        h = states[i]
        for lo in range(a, b, 16):
            hi = min(lo + 16, b)
            qc, kc, vc, gc = (x[lo:hi].float().transpose(0, 1) for x in (q, k, v, g))
            decay = gc[..., None].expand(-1, -1, hi - lo).tril(-1).cumsum(1).exp().tril()
            since = gc.cumsum(1).exp()[..., None]
            s = (qc @ kc.mT * decay).tril().to(v.dtype).float()
            out[lo:hi] = (s @ vc + qc @ h.to(v.dtype).float() * since).transpose(0, 1)
            h = h * since[:, -1:] + (kc * decay[:, -1, :, None]).mT @ vc
        states[i] = h
    return out, states


def example():
    torch.manual_seed(0)
    q, k, v = (torch.randn(80, 2, 32).bfloat16() for _ in range(3))
    g = torch.nn.functional.logsigmoid(torch.randn(80, 2) + 2)
    return (q, k, v, g, torch.tensor([0, 15, 52, 80]).int()), {}
