"""Conversions to and from 8 bits. NumPy knows the fp8 types once ml_dtypes has been imported."""

import numpy as np

from .common import Array


def _for_each_element(scale: Array, columns: int, block_size: int) -> Array:
    """The scales of a tensor, of its rows or of its blocks, made to broadcast against it."""
    return scale[..., None] if scale.ndim < 2 else scale[:, np.arange(columns) // block_size]


def quantize(x: Array, scale: Array, dtype: str, block_size: int) -> Array:
    scaled = x / _for_each_element(scale, x.shape[1], block_size)
    if dtype == "int8":
        return np.clip(np.rint(scaled), -128, 127).astype(np.int8)
    largest = {"float8_e4m3fn": 448, "float8_e5m2": 57344}[dtype]
    return np.clip(scaled, -largest, largest).astype(dtype)


def dequantize(x: Array, scale: Array, block_size: int) -> Array:
    return x.astype(scale.dtype) * _for_each_element(scale, x.shape[1], block_size)
