from ....spec.ops.reduction.cumsum import CUMSUM
from ... import Tensor, cumsum, formula


@formula(CUMSUM)
def running_sums(x: Tensor, axis: int) -> Tensor:
    return cumsum(x, axis)
