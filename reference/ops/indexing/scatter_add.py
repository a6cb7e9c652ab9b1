from ....spec.ops.indexing.scatter_add import SCATTER_ADD
from ... import Tensor, formula, scatter_add


@formula(SCATTER_ADD)
def scattered(x: Tensor, index: Tensor, source: Tensor, axis: int) -> Tensor:
    return scatter_add(x, axis, index, source)
