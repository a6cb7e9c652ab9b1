from ....spec.ops.indexing.gather import GATHER
from ... import Tensor, formula, gather


@formula(GATHER)
def gathered(x: Tensor, index: Tensor, axis: int) -> Tensor:
    return gather(x, axis, index)
