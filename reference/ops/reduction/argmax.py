from ....spec.ops.reduction.argmax import ARGMAX
from ... import Tensor, argmax, formula


@formula(ARGMAX)
def position_of_largest(x: Tensor, axis: int, keepdim: bool) -> Tensor:
    return argmax(x, axis, keepdim)
