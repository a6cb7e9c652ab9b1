"""Plain, fully right kernels, cut into steps that a fault or a variant can swap."""

from .base import Arguments, Array, Function, Kernel, Shapes, Steps
from .elementwise import Hardtanh, HuberLoss
from .hsigmoid_loss import HsigmoidLoss
from .norms import L1Norm, Norm
from .orders import Dist, Orders, PNorm
from .tiled import TILED, Tiled

PLAIN = (L1Norm, PNorm, Norm, Dist, HuberLoss, Hardtanh, HsigmoidLoss)
KERNELS: dict[str, type[Steps]] = {kernel.op.name: kernel for kernel in (*PLAIN, *TILED)}

__all__ = [
    "KERNELS",
    "PLAIN",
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
    "Steps",
    "Tiled",
]
