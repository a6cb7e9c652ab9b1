from ....spec.ops.reduction.mean import MEAN
from ... import Tensor, formula


@formula(MEAN)
def mean(x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    return x.mean(axis, keepdim)
