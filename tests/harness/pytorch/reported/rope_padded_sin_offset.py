"""Rotary embedding looks for the sines at half the rotary size rounded up to a power of two, which
is the wrong place for any other size. After vllm-project/vllm-ascend#12723."""

import torch
import torch.nn.functional as F


def reference(x, cache, positions):
    cos, sin = cache[positions].float()[:, None].chunk(2, -1)
    a, b = x.float().chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


def _rotate(x, cache, positions, padded):
    d, half = x.shape[-1], x.shape[-1] // 2
    start = (1 << (d - 1).bit_length()) // 2 if padded else half
    flat = F.pad(cache.float().flatten(), (0, d))
    at = positions.long()[:, None, None] * cache.shape[1] + torch.arange(half)
    cos, sin, a, b = flat[at], flat[at + start], x[..., :half].float(), x[..., half:].float()
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


def right(x, cache, positions):
    return _rotate(x, cache, positions, False)


def wrong(x, cache, positions):
    return _rotate(x, cache, positions, True)


def example(d=128):
    torch.manual_seed(0)
    angle = torch.arange(256.0)[:, None] * 1e4 ** (-torch.arange(0, d, 2) / d)
    cache = torch.cat([angle.cos(), angle.sin()], -1).bfloat16()
    return (torch.randn(16, 8, d).bfloat16(), cache, torch.randint(0, 256, (16,))), {}


def witness():
    return example(192)
