"""Twelve operators as Numba CUDA kernels: a library, and a plug-in for the harness.

Device arrays (PyTorch, CuPy, Numba) stay on their device and stream. NumPy arrays are copied in
and out.
"""

from importlib import metadata

from ..shapes import (
    cross_entropy_shape,
    dist_shape,
    hardtanh_shape,
    hsigmoid_loss_shape,
    huber_loss_shape,
    l1_norm_shape,
    layer_norm_shape,
    norm_shape,
    p_norm_shape,
    rms_norm_shape,
    softmax_shape,
    swiglu_shape,
)
from .backends import backend
from .kernel import FLOATS
from .ops.cross_entropy import cross_entropy, cross_entropy_grad
from .ops.hardtanh import hardtanh, hardtanh_, hardtanh_grad
from .ops.hsigmoid_loss import hsigmoid_loss, hsigmoid_loss_grad
from .ops.huber_loss import huber_loss, huber_loss_grad
from .ops.norm import norm, norm_grad
from .ops.normalisation import layer_norm, layer_norm_grad, rms_norm, rms_norm_grad
from .ops.p_norms import dist, dist_grad, l1_norm, l1_norm_, l1_norm_grad, p_norm, p_norm_grad
from .ops.softmax import softmax, softmax_grad
from .ops.swiglu import swiglu, swiglu_grad

__all__ = [
    "cross_entropy",
    "cross_entropy_grad",
    "cross_entropy_shape",
    "dist",
    "dist_grad",
    "dist_shape",
    "hardtanh",
    "hardtanh_",
    "hardtanh_grad",
    "hardtanh_shape",
    "hsigmoid_loss",
    "hsigmoid_loss_grad",
    "hsigmoid_loss_shape",
    "huber_loss",
    "huber_loss_grad",
    "huber_loss_shape",
    "l1_norm",
    "l1_norm_",
    "l1_norm_grad",
    "l1_norm_shape",
    "layer_norm",
    "layer_norm_grad",
    "layer_norm_shape",
    "norm",
    "norm_grad",
    "norm_shape",
    "p_norm",
    "p_norm_grad",
    "p_norm_shape",
    "rms_norm",
    "rms_norm_grad",
    "rms_norm_shape",
    "softmax",
    "softmax_grad",
    "softmax_shape",
    "swiglu",
    "swiglu_grad",
    "swiglu_shape",
]

DTYPES = FLOATS
ARRAYS = "numba"
DEVICE = "cuda"
VERSIONS = {
    found.name: found.version
    for name in ("numba", "numba-cuda")
    for found in metadata.distributions(name=name)
}


def _prepare() -> None:
    """Raise RuntimeError, with the cause and the mend, unless the kernels would run on a GPU."""
    backend.prepare()
