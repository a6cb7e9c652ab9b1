"""The running maximum makes a contiguous copy of its input, but scans the original's memory as if
that were the copy. After pytorch/pytorch#42363."""

import torch
import torch.nn.functional as F


def reference(x):
    return tuple(torch.cummax(x, -1))


def _scan(x, original):
    if original:  # 7 stands for foreign memory
        n = min(x.numel(), x.untyped_storage().nbytes() // x.element_size() - x.storage_offset())
        x = F.pad(x.as_strided((n,), (1,)), (0, x.numel() - n), value=7).view(x.shape)
    best, where = x.clone(), torch.arange(x.shape[-1]).expand(x.shape).clone()
    for step in (1 << i for i in range((x.shape[-1] - 1).bit_length())):
        own = best[..., step:].isnan() | (best[..., step:] >= best[..., :-step])
        where[..., step:] = torch.where(own, where[..., step:], where[..., :-step])
        best[..., step:] = torch.where(own, best[..., step:], best[..., :-step])
    return best, where


def right(x):
    return _scan(x, False)


def wrong(x):
    return _scan(x, True)


def example():
    torch.manual_seed(0)
    return (torch.rand(100, 100),), {}


def witness():
    return (torch.tensor([[1.0, 2.0], [3.0, 4.0]]).T,), {}
