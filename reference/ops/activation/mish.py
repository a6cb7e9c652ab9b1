from ....spec.ops.activation.mish import MISH
from ... import Tensor, formula, tanh
from . import log1p_exp


@formula(MISH)
def mish(x: Tensor) -> Tensor:
    return x * tanh(log1p_exp(x))
