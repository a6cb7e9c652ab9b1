"""The CUDA kernels in Numba's simulator, as a plug-in. It needs NUMBA_ENABLE_CUDASIM=1."""

from numba import config

if not config.ENABLE_CUDASIM:
    raise ImportError(
        "opconform.impls.cuda_sim needs NUMBA_ENABLE_CUDASIM=1 to be set before Numba is imported. "
        "`opconform run cuda-sim` does that."
    )

from . import cuda
from .cuda import (
    dist,
    dist_grad,
    dist_shape,
    hardtanh,
    hardtanh_,
    hardtanh_grad,
    hardtanh_shape,
    hsigmoid_loss,
    hsigmoid_loss_grad,
    hsigmoid_loss_shape,
    huber_loss,
    huber_loss_grad,
    huber_loss_shape,
    l1_norm,
    l1_norm_,
    l1_norm_grad,
    l1_norm_shape,
    norm,
    norm_grad,
    norm_shape,
    p_norm,
    p_norm_grad,
    p_norm_shape,
)

__all__ = [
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
    "norm",
    "norm_grad",
    "norm_shape",
    "p_norm",
    "p_norm_grad",
    "p_norm_shape",
]

DTYPES = cuda.DTYPES
ARRAYS = cuda.ARRAYS
DEVICE = cuda.DEVICE
VERSIONS = cuda.VERSIONS
SIMULATED = True
MAX_ELEMENTS = 300
