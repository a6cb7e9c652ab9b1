from ....spec.ops.activation.silu import SILU
from ... import Tensor, formula
from . import logistic


@formula(SILU)
def silu(x: Tensor) -> Tensor:
    return x * logistic(x)


@silu.gradient
def silu_grad(x: Tensor, out_grad: Tensor) -> Tensor:
    """Written out, since kernels subtract the rounded sigmoid from 1."""
    s = logistic(x)
    return out_grad * (s + x * s * (1 - s))
