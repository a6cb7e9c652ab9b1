from ....spec.ops.linear import Pair, positions
from ....spec.ops.linear.avg_pool2d import AVG_POOL2D
from ... import Tensor, formula, full
from . import covering, padded


@formula(AVG_POOL2D)
def avg_pool2d(
    x: Tensor,
    kernel_size: Pair,
    stride: Pair | None,
    padding: Pair,
    ceil_mode: bool,
    count_include_pad: bool,
) -> Tensor:
    step = stride or kernel_size
    places = positions(x.shape, kernel_size, step, padding, (1, 1), ceil_mode)

    def sums(image: Tensor) -> Tensor:
        return covering(image, places, kernel_size, step, (1, 1), 0).sum((-2, -1))

    counted = padded(full(x.shape[2:], 1), padding, int(count_include_pad))
    return sums(padded(x, padding)) / sums(counted)
