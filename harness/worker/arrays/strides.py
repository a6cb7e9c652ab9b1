"""Stride arithmetic that the frameworks' back ends share."""

from collections.abc import Sequence


def span(
    address: int, shape: Sequence[int], byte_strides: Sequence[int], itemsize: int
) -> tuple[int, int] | None:
    """The addresses [start, stop) of a tensor whose first element is at `address`."""
    if 0 in shape:
        return None
    reaches = [(size - 1) * stride for size, stride in zip(shape, byte_strides, strict=True)]
    start = address + sum(reach for reach in reaches if reach < 0)
    return start, start + sum(map(abs, reaches)) + itemsize
