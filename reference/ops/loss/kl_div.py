from ....spec.ops.loss.kl_div import KL_DIV
from ... import Tensor, formula, log, where
from . import reduce


@formula(KL_DIV)
def kl_div(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    losses = target * log(where(target > 0, target, 1)) - target * x
    return losses.sum() / x.shape[0] if reduction == "batchmean" else reduce(losses, reduction)
