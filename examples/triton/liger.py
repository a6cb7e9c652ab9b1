"""Five of Liger's Triton kernels, with gradients from their own backward functions."""

from interpreter import DEVICE, MAX_ELEMENTS  # noqa: F401
from liger_kernel import ops

ARRAYS = "torch"
VALIDATES = False
OVERWRITES = {"rms_norm": "out_grad", "swiglu": ("gate", "up"), "cross_entropy": "logits"}


def rms_norm(x, weight, eps):
    return ops.LigerRMSNormFunction.apply(x, weight, eps)


def layer_norm(x, weight, bias, eps):
    if bias is None:  # As Liger's own module does.
        bias = weight.new_zeros(weight.shape)
    return ops.LigerLayerNormFunction.apply(x, weight, bias, eps)


def softmax(x):
    return ops.LigerSoftmaxFunction.apply(x)


def swiglu(gate, up):
    return ops.LigerSiLUMulFunction.apply(gate, up)


def cross_entropy(logits, target, ignore_index, label_smoothing, reduction):
    options = ignore_index, 0.0, label_smoothing, reduction
    return ops.LigerCrossEntropyFunction.apply(logits, target, None, *options)[0]
