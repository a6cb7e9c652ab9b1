"""Matrix products, and the operators that slide a window over an image."""

from ....spec.ops.linear import Pair
from ... import Tensor, pad


def padded(x: Tensor, padding: Pair, value: float = 0.0) -> Tensor:
    return pad(x, [(margin, margin) for margin in padding], value)
