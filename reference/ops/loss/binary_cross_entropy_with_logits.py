from ....spec.ops.loss.binary_cross_entropy_with_logits import BINARY_CROSS_ENTROPY_WITH_LOGITS
from ... import Tensor, constant, formula, tolerating, where
from ..activation import log1p_exp, logistic
from . import reduce


@formula(BINARY_CROSS_ENTROPY_WITH_LOGITS)
def binary_cross_entropy_with_logits(x: Tensor, target: Tensor, reduction: str) -> Tensor:
    if_true, if_false = log1p_exp(-x), log1p_exp(x)
    losses = target * if_true + (1 - target) * if_false
    # The usual forms add x to one logarithm or the other, and cancel for a confident, right x.
    usual = where(constant(x) < 0, if_true + (1 - target) * x, if_false - target * x)
    return reduce(tolerating("cancellation", losses, usual), reduction)


@binary_cross_entropy_with_logits.gradient
def logits_grad(x: Tensor, target: Tensor, reduction: str, out_grad: Tensor) -> Tensor:
    return (logistic(x) - target) * (out_grad / x.size if reduction == "mean" else out_grad)
