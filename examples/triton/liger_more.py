"""Two more of Liger's Triton kernels, with gradients from their own backward functions."""

from interpreter import DEVICE, MAX_ELEMENTS  # noqa: F401
from liger_kernel import ops

ARRAYS = "torch"
DTYPES = ("float32",)
VALIDATES = False


def add_rms_norm(x, residual, weight, eps):
    return ops.LigerFusedAddRMSNormFunction.apply(x, residual, weight, eps)


def group_norm(x, weight, bias, num_groups, eps):
    if bias is None:
        raise NotImplementedError("Liger's group norm needs a bias")
    return ops.LigerGroupNormFunction.apply(x, weight, bias, x.shape[1], num_groups, eps)
