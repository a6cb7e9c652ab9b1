import math

from ....spec.ops.linear import Pair
from ....spec.ops.linear.max_pool2d import MAX_POOL2D
from ... import Tensor, formula, windows
from . import padded


@formula(MAX_POOL2D)
def max_pool2d(x: Tensor, kernel_size: Pair, stride: Pair | None, padding: Pair) -> Tensor:
    return windows(padded(x, padding, -math.inf), kernel_size, stride or kernel_size).max((-2, -1))
