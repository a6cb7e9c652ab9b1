"""Liger's Triton kernels for the model operators, as a peer for the benchmark on a GPU."""

from importlib import metadata
from typing import Any

from liger_kernel import ops  # type: ignore[import-not-found, import-untyped, unused-ignore]

from .calls import calls_in

Tensor = Any

ARRAYS = "torch"
DEVICE = "cuda"
DTYPES = ("float32", "float16", "bfloat16")
VERSIONS = {"liger-kernel": metadata.version("liger-kernel")}
CALLS = calls_in(__file__)
VALIDATES = False
OVERWRITES = {"rms_norm": "out_grad", "swiglu": ("gate", "up"), "cross_entropy": "logits"}


def softmax(x: Tensor) -> Tensor:
    return ops.LigerSoftmaxFunction.apply(x)


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return ops.LigerRMSNormFunction.apply(x, weight, eps)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """ops.LigerLayerNormFunction.apply(x, weight, bias, eps), with zeros for an absent bias"""
    shift = weight.new_zeros(weight.shape) if bias is None else bias
    return ops.LigerLayerNormFunction.apply(x, weight, shift, eps)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return ops.LigerSiLUMulFunction.apply(gate, up)


def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: float, reduction: str
) -> Tensor:
    return ops.LigerCrossEntropyFunction.apply(
        logits, target, None, ignore_index, 0.0, label_smoothing, reduction
    )[0]
