from ....spec.ops.linear.matmul import MATMUL
from ... import Tensor, formula


@formula(MATMUL)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b
