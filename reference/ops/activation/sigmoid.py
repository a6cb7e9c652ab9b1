from ....spec.ops.activation.sigmoid import SIGMOID
from ... import Tensor, formula
from . import logistic


@formula(SIGMOID)
def sigmoid(x: Tensor) -> Tensor:
    return logistic(x)


@sigmoid.gradient
def sigmoid_grad(out: Tensor, out_grad: Tensor) -> Tensor:
    """Written out, since kernels start from the rounded result."""
    return out_grad * out * (1 - out)
