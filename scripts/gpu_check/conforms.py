"""assert_conforms on real kernels at a model's size, one for each run of this module.

Without a GPU the sizes are a sixty-fourth, which tries only this file.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from opconform.harness import assert_conforms

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TOKENS = WIDTH = 4096 if DEVICE == "cuda" else 64
HEADS, HEAD_WIDTH = 8, 128
EPS = 1e-6

Tensor = Any


def _normal(*shape: int, requires_grad: bool = False) -> Tensor:
    return torch.randn(shape, dtype=torch.bfloat16, device=DEVICE, requires_grad=requires_grad)


def product(a: Tensor, b: Tensor) -> Tensor:
    return (a.float() @ b.float()).to(a.dtype)


def cublas(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def short_sum(a: Tensor, b: Tensor) -> Tensor:
    """It drops the last terms, but only once every size is half the example's."""
    kept = a.shape[-1] - (WIDTH // 64 if min(*a.shape, *b.shape) >= WIDTH // 2 else 0)
    return a[..., :kept] @ b[:kept]


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPS) * weight).to(x.dtype)


def own_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    from opconform.impls import cuda

    return cuda.rms_norm(x, weight, EPS)


def liger_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    from liger_kernel.ops import LigerRMSNormFunction

    return LigerRMSNormFunction.apply(x, weight, EPS, 0.0, "gemma", False)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    return (scores.softmax(-1) @ v.float()).to(q.dtype)


def fused_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v)


def _matrices() -> list[Tensor]:
    return [_normal(TOKENS, WIDTH), _normal(WIDTH, WIDTH)]


def _rows(trained: bool) -> Callable[[], list[Tensor]]:
    shapes = (TOKENS, WIDTH), (WIDTH,)
    return lambda: [_normal(*shape, requires_grad=trained) for shape in shapes]


def _heads() -> list[Tensor]:
    return [_normal(1, HEADS, TOKENS // 2, HEAD_WIDTH) for _ in "qkv"]


# A kernel, its reference, and a function that makes the example.
KERNELS = {
    "cublas": (cublas, product, _matrices),
    "attention": (fused_attention, attention, _heads),
    "own": (own_rms_norm, rms_norm, _rows(trained=False)),
    "liger": (liger_rms_norm, rms_norm, _rows(trained=True)),
    "short-sum": (short_sum, product, _matrices),
}


def main(name: str) -> None:
    """Exit 0 if the verdict is the right one: a failure for `short-sum`, and otherwise a pass."""
    kernel, reference, example = KERNELS[name]
    torch.manual_seed(0)
    try:
        assert_conforms(kernel, reference, *example())
    except AssertionError as failure:
        print(failure)
        sys.exit(kernel is not short_sum)
    sys.exit(kernel is short_sum)


if __name__ == "__main__":
    main(sys.argv[1])
