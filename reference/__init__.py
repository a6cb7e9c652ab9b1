"""The formulas, over tensors that derive their own rounding-error bounds and gradients."""

from .definition import formula
from .functions import (
    cite,
    clip,
    constant,
    difference,
    erf,
    exp,
    log,
    log1p,
    maximum,
    minimum,
    per_row,
    sigmoid,
    sign,
    softplus,
    sqrt,
    take,
    tanh,
    unspecified,
)
from .reverse import pull_back
from .tensor import Tensor, dot, where

__all__ = [
    "Tensor", "cite", "clip", "constant", "difference", "dot", "erf", "exp", "formula", "log",
    "log1p", "maximum", "minimum", "per_row", "pull_back", "sigmoid", "sign", "softplus", "sqrt",
    "take", "tanh", "unspecified", "where",
]  # fmt: skip
