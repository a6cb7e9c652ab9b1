from ....spec.ops.reduction.amax import AMAX
from ... import Tensor, formula


@formula(AMAX)
def amax(x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    return x.max(axis, keepdim)
