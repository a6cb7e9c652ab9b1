from ....spec.ops.activation.mish import MISH
from ... import Tensor, exp, formula, tanh
from ..forms import single
from . import log1p_exp, logistic


@formula(MISH)
def mish(x: Tensor) -> Tensor:
    return x * tanh(log1p_exp(x))


@mish.gradient
def mish_grad(x: Tensor, out_grad: Tensor) -> Tensor:
    """Written out, since kernels take the sigmoid from the softplus that they already have."""
    soft = log1p_exp(x)
    gate = tanh(soft)
    return out_grad * (gate + x * (1 - gate * gate) * logistic(x, 1 - exp(-single(soft))))
