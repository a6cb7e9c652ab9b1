"""Plain, fully right kernels, cut into steps that a fault or a variant can swap."""

from .base import Arguments, Array, Function, Kernel, Shapes
from .elementwise import Hardtanh, HuberLoss
from .hsigmoid_loss import HsigmoidLoss
from .norms import L1Norm, Norm
from .orders import Dist, Orders, PNorm

KERNELS: dict[str, type[Kernel]] = {
    kernel.op.name: kernel
    for kernel in (L1Norm, PNorm, Norm, Dist, HuberLoss, Hardtanh, HsigmoidLoss)
}

__all__ = [
    "KERNELS",
    "Arguments",
    "Array",
    "Dist",
    "Function",
    "Hardtanh",
    "HsigmoidLoss",
    "HuberLoss",
    "Kernel",
    "L1Norm",
    "Norm",
    "Orders",
    "PNorm",
    "Shapes",
]
