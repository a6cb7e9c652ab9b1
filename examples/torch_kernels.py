"""PyTorch's kernels for the example operators. Gradients come from autograd."""

import torch

ARRAYS = "torch"


def softmax(x: torch.Tensor, axis: int) -> torch.Tensor:
    return torch.softmax(x, axis)


def layer_norm(
    x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, eps: float
) -> torch.Tensor:
    return torch.nn.functional.layer_norm(x, x.shape[-1:], weight, bias, eps)


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a @ b
