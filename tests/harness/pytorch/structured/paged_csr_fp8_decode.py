"""Decode attention over an fp8 cache whose pages are listed in CSR form, as in FlashInfer."""

import torch


def reference(q, cache, indptr, indices, last_len, k_scale, v_scale):
    out = torch.zeros_like(q)
    for b in range(len(q)):
        pages = indices[indptr[b] : indptr[b + 1]].long()
        n = max(0, (len(pages) - 1) * cache.shape[2] + int(last_len[b]))
        k, v = cache.float()[pages].transpose(0, 1).flatten(1, 2)[:, :n]
        s = torch.einsum("hd,nhd->hn", q[b].float(), k * k_scale) * q.shape[-1] ** -0.5
        out[b] = torch.einsum("hn,nhd->hd", s.softmax(-1), v * v_scale)
    return out


def right(q, cache, indptr, indices, last_len, k_scale, v_scale):
    out, edges = torch.zeros_like(q), indptr.tolist()
    for b in range(len(q)):
        top, total, acc = torch.full((q.shape[1],), -torch.inf), torch.zeros(q.shape[1]), 0
        for i in reversed(range(edges[b], edges[b + 1])):
            n = int(last_len[b]) if i == edges[b + 1] - 1 else cache.shape[2]
            if n:
                k, v = cache[int(indices[i]), :, :n].float()
                s = (k * q[b].float()).sum(-1) * (k_scale * q.shape[-1] ** -0.5)
                new = torch.maximum(top, s.amax(0))
                p, keep, top = (s - new).exp(), (top - new).exp(), new
                total, acc = (
                    total * keep + p.sum(0),
                    acc * keep[:, None] + (p[..., None] * v).sum(0),
                )
        out[b] = acc * torch.where(total == 0, 0, v_scale / total)[:, None]
    return out


def example():
    torch.manual_seed(0)
    cache = (torch.randn(16, 2, 16, 4, 64) * 20).to(torch.float8_e4m3fn)
    indptr, last = torch.tensor([0, 4, 5, 12]).int(), torch.tensor([7, 16, 1]).int()
    q, indices = torch.randn(3, 4, 64).bfloat16(), torch.randperm(16)[:12].int()
    return (q, cache, indptr, indices, last), {"k_scale": 0.05, "v_scale": 0.04}
