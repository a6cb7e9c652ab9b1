"""Some of FlagGems' Triton kernels, with gradients from their own backward functions."""

import flaggems_cpu  # noqa: F401
from interpreter import DEVICE

# isort: split
import flag_gems as gems

ARRAYS = "torch"
DTYPES = ("float32",)
VERSIONS = {"flag_gems": gems.__version__}
VALIDATES = False
MAX_ELEMENTS = 1100 if DEVICE == "cpu" else None

softplus_grad = sum_grad = amax_grad = cumsum_grad = mse_loss_grad = None


def elu(x, alpha):
    return gems.elu(x, alpha)


def elu_grad(x, out_grad, alpha):
    return gems.elu_backward(out_grad, alpha, 1.0, 1.0, False, x)


def gelu(x, approximate):
    return gems.gelu(x, approximate=approximate)


def gelu_grad(x, out_grad, approximate):
    return gems.gelu_backward(out_grad, x, approximate=approximate)


def silu(x):
    return gems.silu(x)


def silu_grad(x, out_grad):
    return gems.silu_backward(out_grad, x)


def sigmoid(x):
    return gems.sigmoid(x)


def sigmoid_grad(out, out_grad):
    return gems.sigmoid_backward(out_grad, out)


def softplus(x, beta, threshold):
    return gems.softplus(x, beta, threshold)


def swiglu(gate, up):
    return gems.silu_and_mul(gate, up)


def softmax(x, axis):
    return gems.softmax(x, axis)


def softmax_grad(out, out_grad, axis):
    return gems.softmax_backward(out_grad, out, axis, out.dtype)


def log_softmax(x, axis):
    return gems.log_softmax(x, axis)


def log_softmax_grad(out, out_grad, axis):
    return gems.log_softmax_backward(out_grad, out, axis, out.dtype)


def rms_norm(x, weight, eps):
    return gems.rms_norm(x, x.shape[-1:], weight, eps)


def sum(x, axis, keepdim):
    if axis is None and not keepdim:
        return gems.sum(x)
    return gems.sum_dim(x, None if axis is None else [axis], keepdim)


def amax(x, axis, keepdim):
    return gems.amax(x, None if axis is None else [axis], keepdim)


def argmax(x, axis, keepdim):
    return gems.argmax(x, axis, keepdim)


def cumsum(x, axis):
    return gems.cumsum(x, axis)


def mse_loss(x, target, reduction):
    return gems.mse_loss(x, target, ("none", "mean", "sum").index(reduction))
