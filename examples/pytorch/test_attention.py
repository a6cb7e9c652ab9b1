"""Causal attention with an online softmax, in bfloat16, against PyTorch's own. It passes."""

import torch
from torch.nn.functional import scaled_dot_product_attention

from opconform.harness import assert_conforms

BLOCK = 64


def attention(q, k, v, is_causal=False):
    rows = torch.arange(q.shape[-2])[:, None]
    top, total, out = torch.tensor(-torch.inf), 0.0, 0.0
    for start in range(0, k.shape[-2], BLOCK):
        keys, values = (each[..., start : start + BLOCK, :].float() for each in (k, v))
        scores = q.float() @ keys.mT * q.shape[-1] ** -0.5
        if is_causal:
            scores = scores.masked_fill(start + torch.arange(keys.shape[-2]) > rows, -torch.inf)
        old, top = top, torch.maximum(top, scores.amax(-1, keepdim=True))
        weights, rescale = (scores - top).exp(), (old - top).exp()
        total = total * rescale + weights.sum(-1, keepdim=True)
        out = out * rescale + weights.to(q.dtype).float() @ values
    return (out / total).to(q.dtype)


def test_attention():
    q, k, v = torch.randn(3, 2, 4, 256, 64, dtype=torch.bfloat16)
    assert_conforms(attention, scaled_dot_product_attention, q, k, v, is_causal=True)
