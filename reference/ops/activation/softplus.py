from ....spec.ops.activation.softplus import SOFTPLUS
from ... import Tensor, cite, constant, formula, where
from . import log1p_exp, logistic

# From here on exp(-z) is below float64's roundoff, so the curve and the line are the same numbers.
MERGED = 37.0


def _past(threshold: Tensor, z: Tensor, line: Tensor, curve: Tensor) -> Tensor:
    z = constant(z)
    return cite("threshold", where(z > threshold, line, curve), (z > threshold) & (z < MERGED))


@formula(SOFTPLUS)
def softplus(x: Tensor, beta: Tensor, threshold: Tensor) -> Tensor:
    return _past(threshold, beta * x, x, log1p_exp(beta * x) / beta)


@softplus.gradient
def softplus_grad(x: Tensor, beta: Tensor, threshold: Tensor, out_grad: Tensor) -> Tensor:
    return _past(threshold, beta * x, out_grad, out_grad * logistic(beta * x))
