"""Log-linear attention loads level scales for the dead rows of its last chunk, past the tensor, and
zero times a NaN there spoils dv. After fla-org/flash-linear-attention#1142."""

import torch
import torch.nn.functional as F


def reference(q, k, dy, scales):  # dv within each chunk; a pair's level is the top bit of i ^ j
    i, j = torch.arange(len(q))[:, None], torch.arange(len(q))
    level = ((i ^ j) % 64).float().frexp().exponent.long()
    s = (q.float() @ k.float().T) * scales.float().gather(1, level)
    return s.where((i >= j) & (i // 64 == j // 64), 0).T @ dy.float()


def _dv(q, k, dy, scales, overrun):
    n, pad, i, scales = len(q), -len(q) % 64, torch.arange(64), scales.contiguous()
    room = scales.untyped_storage().nbytes() // scales.element_size() - scales.storage_offset()
    held = min(n + pad, room // scales.shape[1]) if overrun else n
    scales = scales.as_strided((held, scales.shape[1]), (scales.shape[1], 1))
    tiles = (F.pad(x.float(), (0, 0, 0, n + pad - len(x))) for x in (q, k, dy, scales))
    q, k, dy, scales = (x.unflatten(0, (-1, 64)) for x in tiles)
    level = (i[:, None] ^ i).float().frexp().exponent.long().expand(len(q), 64, 64)
    level = level.clamp(max=scales.shape[2] - 1)  # a short sequence has fewer levels
    return ((q @ k.mT * scales.gather(2, level)).tril().mT @ dy).flatten(0, 1)[:n]


def right(q, k, dy, scales):
    return _dv(q, k, dy, scales, False)


def wrong(q, k, dy, scales):
    return _dv(q, k, dy, scales, True)


def example():
    torch.manual_seed(0)
    return (*(torch.randn(256, 64) for _ in range(3)), torch.randn(256, 9)), {}


def witness():
    return (*torch.ones(3, 1, 64), F.pad(torch.ones(1, 9), (0, 0, 0, 63), value=torch.nan)[:1]), {}
