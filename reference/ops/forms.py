"""Small functions that several formulas share."""

import math

from .. import Tensor, constant, promote, tolerating, where


def is_finite(x: Tensor) -> Tensor:
    return abs(constant(x)) < math.inf


def anywhere(condition: Tensor, axis: int | None = None) -> Tensor:
    """Whether a condition holds at any position along an axis, which is kept with size 1."""
    return where(condition, 1, 0).max(axis, keepdim=True) > 0


def single(x: Tensor) -> Tensor:
    """x, with the steps that follow held to float32 in a 16-bit call."""
    return promote(x, "float32")


def deviations(x: Tensor, axes: int | tuple[int, ...] | None) -> tuple[Tensor, Tensor]:
    """The mean along some axes, and the variance about it. Both keep those axes, with size 1."""
    mean = x.mean(axes, keepdim=True)
    centred, wide = x - mean, single(x)
    wide_mean = wide.mean(axes, keepdim=True)
    one_pass = (wide * wide).mean(axes, keepdim=True) - wide_mean * wide_mean
    return mean, tolerating("cancellation", (centred * centred).mean(axes, keepdim=True), one_pass)
