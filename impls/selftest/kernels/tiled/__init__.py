"""Right kernels that work as GPU kernels do: tile by tile, with float32 accumulators."""

from .attention import Attention, Operands
from .base import Tiled
from .matmul import Matmul
from .norms import LayerNorm, Normalisation, RmsNorm
from .softmax import CrossEntropy, Exponentials, Softmax

TILED = (Matmul, Attention, RmsNorm, LayerNorm, Softmax, CrossEntropy)

__all__ = [
    "TILED",
    "Attention",
    "CrossEntropy",
    "Exponentials",
    "LayerNorm",
    "Matmul",
    "Normalisation",
    "Operands",
    "RmsNorm",
    "Softmax",
    "Tiled",
]
