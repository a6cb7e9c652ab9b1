from ....spec.ops.activation.relu import RELU
from ... import Tensor, formula, where


@formula(RELU)
def relu(x: Tensor) -> Tensor:
    return where(x <= 0, 0, x)
