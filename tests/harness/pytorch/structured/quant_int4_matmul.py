"""A matmul by int4 weights, eight to an int32, dequantised to bfloat16 a tile at a time."""

import torch


def reference(x, qweight, scales, zeros):
    codes = torch.stack([(qweight >> 4 * i) & 15 for i in range(8)], 1).flatten(0, 1)
    group = len(codes) // len(scales)
    w = codes.float() - zeros.float().repeat_interleave(group, 0)
    return (x.float() @ (w * scales.float().repeat_interleave(group, 0))).to(x.dtype)


def right(x, qweight, scales, zeros):
    acc, depth = torch.zeros(len(x), qweight.shape[1]), x.shape[1]
    for at in range(0, depth, 64):
        k = torch.arange(at, min(at + 64, depth))
        codes, g = (qweight[k // 8] >> (k % 8 * 4)[:, None]) & 15, k // (depth // len(scales))
        w = ((codes - zeros[g].long()).float() * scales[g].float()).to(x.dtype)
        acc += x[:, k].float() @ w.float()
    return acc.to(x.dtype)


def example():
    torch.manual_seed(0)
    qweight = torch.randint(-(2**31), 2**31, (32, 48)).int()
    scales, zeros = (torch.rand(4, 48) * 0.02 + 0.001).bfloat16(), torch.randint(0, 16, (4, 48))
    return (torch.randn(17, 256).bfloat16(), qweight, scales, zeros.to(torch.uint8)), {}
