from ...spec.ops.dist import DIST
from .. import Tensor, difference, formula
from .p_norm import vector_norm, vector_norm_grad


@formula(DIST)
def dist(x: Tensor, y: Tensor, p: Tensor) -> Tensor:
    return vector_norm(difference(x, y), p, None, False)


@dist.gradient
def dist_grad(x: Tensor, y: Tensor, p: Tensor, out_grad: Tensor) -> tuple[Tensor, Tensor]:
    z = difference(x, y)
    gradient = vector_norm_grad(z, p, None, vector_norm(z, p, None, False), out_grad)
    return gradient, -gradient
