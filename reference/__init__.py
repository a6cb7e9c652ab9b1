"""The formulas, as graphs from which rounding-error bounds and gradients are derived."""

from . import primitives  # noqa: F401  Fills the table that everything else looks steps up in.
from .arranging import (
    arange,
    argmax,
    argsort,
    broadcast_to,
    concatenate,
    contract,
    cumsum,
    full,
    gather,
    pad,
    per_row,
    scatter_add,
    take,
    tied,
    windows,
)
from .definition import formula
from .derivatives import pull_back
from .functions import (
    cast,
    cite,
    clip,
    constant,
    cos,
    difference,
    erf,
    exp,
    expm1,
    floor,
    log,
    log1p,
    maximum,
    minimum,
    normalised,
    promote,
    quotient,
    rint,
    round_to,
    rsqrt,
    sigmoid,
    sign,
    sin,
    softplus,
    sqrt,
    tanh,
    tolerating,
    unjudged,
    unspecified,
)
from .tensor import Tensor, dot, where

__all__ = [
    "Tensor", "arange", "argmax", "argsort", "broadcast_to", "cast", "cite", "clip", "concatenate",
    "constant", "contract", "cos", "cumsum", "difference", "dot", "erf", "exp", "expm1", "floor",
    "formula", "full", "gather", "log", "log1p", "maximum", "minimum", "normalised", "pad",
    "per_row", "promote", "pull_back", "quotient", "rint", "round_to", "rsqrt", "scatter_add",
    "sigmoid", "sign", "sin", "softplus", "sqrt", "take", "tanh", "tied", "tolerating", "unjudged",
    "unspecified", "where", "windows",
]  # fmt: skip
