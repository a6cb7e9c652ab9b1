from ....spec.ops.activation.elu import ELU
from ... import Tensor, exp, expm1, formula, tolerating, where


@formula(ELU)
def elu(x: Tensor, alpha: Tensor) -> Tensor:
    below = where(x > 0, 0, x)
    return where(x > 0, x, alpha * tolerating("cancellation", expm1(below), exp(below) - 1))
