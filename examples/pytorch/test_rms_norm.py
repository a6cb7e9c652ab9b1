"""A kernel with a fault that assert_close passes. The second test fails, and shows the fault."""

import torch

from opconform.harness import assert_conforms


def rms_norm(x, weight):
    return weight * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)


def tiled(x, weight):
    means = [tile.pow(2).mean(-1, keepdim=True) for tile in x.split(128, -1)]
    return weight * x * torch.rsqrt(sum(means) / len(means) + 1e-6)


def test_before():
    x, weight = torch.randn(64, 1024), torch.randn(1024)
    torch.testing.assert_close(tiled(x, weight), rms_norm(x, weight))


def test_after():
    x, weight = torch.randn(64, 1024), torch.randn(1024)
    assert_conforms(tiled, rms_norm, x, weight)
