from ....spec.ops.activation.swiglu import SWIGLU
from ... import Tensor, formula
from . import logistic
from .silu import silu_grad


@formula(SWIGLU)
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return gate * logistic(gate) * up


@swiglu.gradient
def swiglu_grad(gate: Tensor, up: Tensor, out_grad: Tensor) -> tuple[Tensor, Tensor]:
    return silu_grad(gate, out_grad * up), out_grad * (gate * logistic(gate))
