"""A causal convolution's backward reads the upstream gradient with the strides of a contiguous
tensor, whatever its own are. After fla-org/flash-linear-attention#871."""

import torch
import torch.nn.functional as F


def reference(x, weight):
    rows = F.pad(x.float().transpose(1, 2), (weight.shape[1] - 1, 0))
    return F.conv1d(rows, weight.float()[:, None], groups=len(weight)).transpose(1, 2).to(x.dtype)


def _as_contiguous(dy):
    held = min(dy.numel(), dy.untyped_storage().nbytes() // dy.element_size() - dy.storage_offset())
    return F.pad(dy.as_strided((held,), (1,)), (0, dy.numel() - held), value=7.0).view(dy.shape)


def _conv(x, weight, fixed_strides):
    t, w = x.shape[1], weight.shape[1]
    held = F.pad(x.float(), (0, 0, w - 1, 0))
    y = sum(held[:, i : i + t] * weight[:, i].float() for i in range(w)).to(x.dtype)
    if fixed_strides and y.requires_grad:
        y.register_hook(_as_contiguous)  # its 7 stands for foreign memory
    return y


def right(x, weight):
    return _conv(x, weight, False)


def wrong(x, weight):
    return _conv(x, weight, True)


def example():
    torch.manual_seed(0)
    return (torch.randn(2, 64, 128).requires_grad_(), torch.randn(128, 4).requires_grad_()), {}


def witness():  # shows when the result goes into torch.cat, whose backward sends a slice
    return (torch.ones(1, 3, 2).requires_grad_(), torch.ones(2, 4).requires_grad_()), {}
