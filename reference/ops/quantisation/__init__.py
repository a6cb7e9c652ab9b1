"""Conversions to and from 8 bits."""

from ... import Tensor, arange, gather


def for_each_element(scale: Tensor, columns: int, block_size: int) -> Tensor:
    """Scales that broadcast against the matrix."""
    if scale.ndim < 2:
        return scale[..., None]
    return gather(scale, 1, (arange(columns) // block_size)[None])
