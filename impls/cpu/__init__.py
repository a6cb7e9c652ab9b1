"""Twelve operators for NumPy arrays, as Numba kernels: a library, and a plug-in."""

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
from .distance import dist, dist_grad
from .elementwise import hardtanh, hardtanh_, hardtanh_grad, huber_loss, huber_loss_grad
from .gating import swiglu, swiglu_grad
from .hsigmoid import hsigmoid_loss, hsigmoid_loss_grad
from .normalisation import layer_norm, layer_norm_grad, rms_norm, rms_norm_grad
from .norms import l1_norm, l1_norm_, l1_norm_grad, norm, norm_grad, p_norm, p_norm_grad
from .probabilities import cross_entropy, cross_entropy_grad, softmax, softmax_grad

DTYPES = ("float32", "float64", "float16", "bfloat16")

__all__ = [
    "DTYPES",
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
