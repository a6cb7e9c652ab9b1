"""Grouped matmul by the end offset of each group, with split K and a float32 accumulator."""

import itertools

import torch


def reference(x, w, offs):
    out, edges = x.new_zeros(len(x), w.shape[2]), [0, *offs.tolist()]
    for e, (a, b) in enumerate(itertools.pairwise(edges)):
        out[a:b] = x[a:b].float() @ w[e].float()
    return out


def right(x, w, offs):
    out, edges = x.new_zeros(len(x), w.shape[2]), [0, *offs.tolist()]
    for e, (a, b) in enumerate(itertools.pairwise(edges)):
        for lo in range(a, b, 32):
            hi = min(lo + 32, b)
            acc = torch.zeros(2, hi - lo, w.shape[2])
            for i, at in enumerate(range(0, x.shape[1], 32)):
                acc[i % 2] += x[lo:hi, at : at + 32].float() @ w[e, at : at + 32].float()
            out[lo:hi] = acc.sum(0)
    return out


def example():
    torch.manual_seed(0)
    x, w = torch.randn(96, 128).bfloat16(), torch.randn(4, 128, 48).bfloat16()
    return (x, w, torch.tensor([40, 40, 57, 96]).int()), {}
