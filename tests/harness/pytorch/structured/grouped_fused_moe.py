"""A fused SwiGLU mixture of experts: tokens sorted by expert, bfloat16 between the matmuls."""

import torch
import torch.nn.functional as F


def reference(x, w1, w2, topk_weights, topk_ids):
    out = torch.zeros(len(x), w2.shape[1])
    for e in range(len(w1)):
        token, slot = torch.where(topk_ids == e)
        gate, up = (x[token].float() @ w1[e].float().T).chunk(2, -1)
        y = (F.silu(gate) * up) @ w2[e].float().T
        out.index_add_(0, token, y * topk_weights[token, slot, None].float())
    return out.to(x.dtype)


def right(x, w1, w2, topk_weights, topk_ids):
    ids, n = topk_ids.flatten(), w2.shape[2]
    parts = x.new_zeros(len(ids), w2.shape[1])
    for e in range(len(w1)):
        for tile in (ids == e).nonzero()[:, 0].flip(0).split(16):
            h = (x[tile // topk_ids.shape[1]].float() @ w1[e].float().T).to(x.dtype).float()
            h = (h[:, :n] * (1 + (-h[:, :n]).exp()).reciprocal() * h[:, n:]).to(x.dtype)
            y = h.float() @ w2[e].float().T * topk_weights.flatten()[tile, None].float()
            parts[tile] = y.to(x.dtype)
    return parts.view(*topk_ids.shape, w2.shape[1]).float().sum(1).to(x.dtype)


def example():
    torch.manual_seed(0)
    w1, w2 = (torch.randn(6, 96, 64) / 8).bfloat16(), (torch.randn(6, 64, 48) / 8).bfloat16()
    weights, ids = torch.randn(33, 6).softmax(-1).topk(2)
    return (torch.randn(33, 64).bfloat16(), w1, w2, weights, ids.int()), {}
