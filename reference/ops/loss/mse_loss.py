from ....spec.ops.loss.mse_loss import MSE_LOSS
from ... import Tensor, formula
from . import reduce


@formula(MSE_LOSS)
def mse_loss(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    error = x - target
    return reduce(error * error, reduction)
