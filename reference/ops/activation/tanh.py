from ....spec.ops.activation.tanh import TANH
from ... import Tensor, formula, tanh, tolerating
from ..forms import single
from . import logistic


@formula(TANH)
def hyperbolic_tangent(x: Tensor) -> Tensor:
    return tolerating("cancellation", tanh(x), 2 * logistic(2 * single(x)) - 1)
