from ....spec.ops.activation.leaky_relu import LEAKY_RELU
from ... import Tensor, formula, where


@formula(LEAKY_RELU)
def leaky_relu(x: Tensor, negative_slope: Tensor) -> Tensor:
    return where(x > 0, x, negative_slope * x)
