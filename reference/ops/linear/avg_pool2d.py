import math

from ....spec.ops.linear import Pair
from ....spec.ops.linear.avg_pool2d import AVG_POOL2D
from ... import Tensor, formula, full, windows
from . import padded


@formula(AVG_POOL2D)
def avg_pool2d(
    x: Tensor, kernel_size: Pair, stride: Pair | None, padding: Pair, count_include_pad: bool
) -> Tensor:
    def sums(image: Tensor) -> Tensor:
        return windows(padded(image, padding), kernel_size, stride or kernel_size).sum((-2, -1))

    return sums(x) / (math.prod(kernel_size) if count_include_pad else sums(full(x.shape[2:], 1.0)))
