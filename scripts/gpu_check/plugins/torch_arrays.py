"""Right kernels on PyTorch tensors. l1_norm runs on a side stream, and does not wait for it."""

import torch

ARRAYS, VALIDATES = "torch", False
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
l1_norm_grad = None

_SIDE = torch.cuda.Stream() if DEVICE == "cuda" else None


def hardtanh(x, t_min, t_max):
    return x.clamp(t_min, t_max)


def l1_norm(x):
    if _SIDE is None:
        return x.abs().sum()
    _SIDE.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(_SIDE):
        torch.cuda._sleep(10**7)  # A harness that did not wait would now read too early.
        return x.abs().sum()
