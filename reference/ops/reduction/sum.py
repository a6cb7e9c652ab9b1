from ....spec.ops.reduction.sum import SUM
from ... import Tensor, formula


@formula(SUM)
def total(x: Tensor, axis: int | None, keepdim: bool) -> Tensor:
    return x.sum(axis, keepdim)
