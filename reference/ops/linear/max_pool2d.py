import math

from ....spec.ops.linear import Pair, positions
from ....spec.ops.linear.max_pool2d import MAX_POOL2D
from ... import Tensor, formula
from . import covering, padded


@formula(MAX_POOL2D)
def max_pool2d(
    x: Tensor,
    kernel_size: Pair,
    stride: Pair | None,
    padding: Pair,
    dilation: Pair,
    ceil_mode: bool,
) -> Tensor:
    stride = stride or kernel_size
    places = positions(x.shape, kernel_size, stride, padding, dilation, ceil_mode)
    image = padded(x, padding, -math.inf)
    return covering(image, places, kernel_size, stride, dilation, -math.inf).max((-2, -1))
