"""A causal convolution's backward clamps at 0 the first token of the final state, so the state's
gradient reaches the wrong tokens when T < W - 1. After fla-org/flash-linear-attention#1140."""

import torch
import torch.nn.functional as F


def reference(x, weight):
    (d, w), rows = weight.shape, x.transpose(1, 2)
    y = F.conv1d(F.pad(rows.float(), (w - 1, 0)), weight.float()[:, None], groups=d)
    return y.transpose(1, 2).to(x.dtype), F.pad(rows, (w, 0))[..., -w:]


def _conv(x, weight, clamped):
    t, w = x.shape[1], weight.shape[1]
    held = F.pad(x.float().transpose(1, 2), (w, 0))
    y = sum(held[..., i + 1 : i + 1 + t] * weight[:, i, None].float() for i in range(w))
    state = held[..., -w:]
    if clamped and t < w - 1:  # the same values, with token i's gradient taken from slot i + 1
        routed = F.pad(held[..., w:], (1, w - 1 - t))
        state = state.detach() + (routed - routed.detach())
    return y.transpose(1, 2).to(x.dtype), state.to(x.dtype)


def right(x, weight):
    return _conv(x, weight, False)


def wrong(x, weight):
    return _conv(x, weight, True)


def example():
    torch.manual_seed(0)
    return (torch.randn(2, 64, 128).requires_grad_(), torch.randn(128, 4).requires_grad_()), {}


def witness():  # shows in the gradient that the final state sends to x
    return (torch.ones(1, 1, 1).requires_grad_(), torch.ones(1, 4).requires_grad_()), {}
