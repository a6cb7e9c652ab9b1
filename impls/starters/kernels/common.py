"""What several families of starter kernels share."""

from typing import Any

Array = Any


def summed_to(shape: tuple[int, ...], gradient: Array) -> Array:
    """Undo broadcasting: sum over each axis along which `shape` was repeated."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != gradient.shape[axis])
    return (gradient.sum(axes) if axes else gradient).reshape(shape)
