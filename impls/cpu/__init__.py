"""The seven operators for NumPy arrays, as Numba kernels: a library, and a plug-in."""

from ..shapes import (
    dist_shape,
    hardtanh_shape,
    hsigmoid_loss_shape,
    huber_loss_shape,
    l1_norm_shape,
    norm_shape,
    p_norm_shape,
)
from .distance import dist, dist_grad
from .elementwise import hardtanh, hardtanh_, hardtanh_grad, huber_loss, huber_loss_grad
from .hsigmoid import hsigmoid_loss, hsigmoid_loss_grad
from .norms import l1_norm, l1_norm_, l1_norm_grad, norm, norm_grad, p_norm, p_norm_grad

DTYPES = ("float32", "float64", "float16", "bfloat16")

__all__ = [
    "DTYPES",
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
