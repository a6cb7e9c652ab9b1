"""Paged decode attention with grouped heads: pages are split in two, then the halves are merged."""

import torch


def reference(q, k_cache, v_cache, block_table, seq_lens):
    out, rep = torch.zeros_like(q), q.shape[1] // k_cache.shape[2]
    for b, n in enumerate(seq_lens.tolist()):
        pages = block_table[b, : -(-n // k_cache.shape[1])].long()
        k, v = (c[pages].flatten(0, 1)[:n].repeat_interleave(rep, 1) for c in (k_cache, v_cache))
        s = torch.einsum("hd,nhd->hn", q[b].float(), k.float()) * q.shape[-1] ** -0.5
        out[b] = torch.einsum("hn,nhd->hd", s.softmax(-1), v.float())
    return out


def right(q, k_cache, v_cache, block_table, seq_lens):
    out, (_, size, heads, d) = torch.zeros_like(q), k_cache.shape
    for b, n in enumerate(seq_lens.tolist()):
        rows, parts, pages = q[b].float().unflatten(0, (heads, -1)), [], -(-n // size)
        for span in filter(len, (range(pages // 2), range(pages // 2, pages))):
            top, total, acc = torch.full((*rows.shape[:2], 1), -torch.inf), 0, 0
            for i in span:
                k, v = (c[block_table[b, i], : n - i * size].float() for c in (k_cache, v_cache))
                s = rows @ k.permute(1, 2, 0) * (d**-0.5 * 1.4426950408889634)
                new = torch.maximum(top, s.amax(-1, keepdim=True))
                p, keep, top = (s - new).exp2(), (top - new).exp2(), new
                total = total * keep + p.sum(-1, keepdim=True)
                acc = acc * keep + p.to(q.dtype).float() @ v.transpose(0, 1)
            parts.append((top, total, acc))
        if parts:
            top, total, acc = (torch.stack(x) for x in zip(*parts, strict=False))
            w = (top - top.amax(0)).exp2()
            out[b] = ((acc * w).sum(0) * (total * w).sum(0).reciprocal()).flatten(0, 1)
    return out


def example():
    torch.manual_seed(0)
    k, v = (torch.randn(24, 16, 2, 64).bfloat16() for _ in range(2))
    table, lens = torch.randperm(24)[:20].view(4, 5).int(), torch.tensor([70, 1, 33, 16]).int()
    return (torch.randn(4, 8, 64).bfloat16(), k, v, table, lens), {}
