"""Dynamic int8 quantisation of each row, multiplying by the reciprocal of the scale."""

import torch


def reference(x):
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-10) / 127
    return (x.float() / scale).round().clamp(-128, 127).to(torch.int8), scale


def right(x):
    top = torch.full((*x.shape[:-1], 1), 1e-10)
    for tile in x.split(128, -1):
        top = torch.maximum(top, tile.float().abs().amax(-1, keepdim=True))
    codes = [(tile.float() * (127 / top)).round().clamp(-128, 127) for tile in x.split(128, -1)]
    return torch.cat(codes, -1).to(torch.int8), top * (1 / 127)


def example():
    torch.manual_seed(0)
    return (torch.randn(33, 512).bfloat16(),), {}
