"""What hardware does to numbers and addresses, for right kernels and wrong ones alike."""

from typing import Any

import numpy as np

from ..base import Array


def cut(values: Array, bits: int) -> Array:
    """Float32 values, truncated to this many bits of fraction."""
    kept = np.uint32(0xFFFFFFFF << (23 - bits) & 0xFFFFFFFF)
    return (np.ascontiguousarray(values).view(np.uint32) & kept).view(np.float32)


def truncated(values: Array) -> Array:
    """Float64 values, rounded toward 0 to float32's 23 bits of fraction."""
    return (values.view(np.uint64) & ~np.uint64((1 << 29) - 1)).view(np.float64).astype(np.float32)


def running_sum(terms: Array, axis: int, dtype: Any) -> Array:
    """A sum from first to last, in an accumulator of this dtype. The axis stays."""
    if not terms.shape[axis]:
        return terms.sum(axis, keepdims=True)
    sums = np.add.accumulate(terms.astype(dtype), axis, dtype=dtype)
    return sums.take([-1], axis).astype(terms.dtype)


def with_pitch(x: Array, pitch: int) -> Array:
    """A tensor as read by a kernel that takes its rows to be `pitch` elements apart."""
    if not x.size:
        return x
    row, column = np.ogrid[: x.size // x.shape[-1], : x.shape[-1]]
    return x.ravel().take(row * pitch + column, mode="wrap").reshape(x.shape)


def in_memory_order(x: Array) -> Array:
    """A tensor as read by a kernel that takes its axes to be stored in order."""
    return x.ravel("K").reshape(x.shape)
