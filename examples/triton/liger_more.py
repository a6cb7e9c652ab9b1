"""Six more of Liger's Triton kernels, with gradients from their own backward functions."""

from interpreter import DEVICE, MAX_ELEMENTS  # noqa: F401
from liger_kernel import ops
from liger_kernel.ops.experimental.embedding import LigerEmbeddingFunction

ARRAYS = "torch"
DTYPES = ("float32", "float16")
VALIDATES = False
OVERWRITES = {"geglu": ("gate", "up"), "rope": ("x", "out_grad")}


def geglu(gate, up):
    return ops.LigerGELUMulFunction.apply(gate, up)


def add_rms_norm(x, residual, weight, eps):
    return ops.LigerFusedAddRMSNormFunction.apply(x, residual, weight, eps)


def group_norm(x, weight, bias, num_groups, eps):
    if bias is None:
        raise NotImplementedError("Liger's group norm needs a bias")
    return ops.LigerGroupNormFunction.apply(x, weight, bias, x.shape[1], num_groups, eps)


def kl_div(x, target, reduction):
    return ops.LigerKLDivLossFunction.apply(x, target, reduction)


def embedding(weight, indices):
    return LigerEmbeddingFunction.apply(weight, indices)


def rope(x, positions, frequencies):
    angles = (positions[..., None] * frequencies).repeat(1, 1, 2)
    unused_keys = x.new_zeros(x.shape)
    return ops.LigerRopeFunction.apply(x, unused_keys, angles.cos(), angles.sin())[0]
