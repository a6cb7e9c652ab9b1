from ....spec.ops.optimiser.adamw import ADAMW
from ... import Tensor, formula, sqrt
from ..forms import single


@formula(ADAMW)
def adamw(
    param: Tensor,
    grad: Tensor,
    exp_avg: Tensor,
    exp_avg_sq: Tensor,
    lr: Tensor,
    step: int,
    beta1: Tensor,
    beta2: Tensor,
    eps: Tensor,
    weight_decay: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    beta1, beta2 = single(beta1), single(beta2)  # In bfloat16, 0.999 would be 1.
    exp_avg = beta1 * exp_avg + (1 - beta1) * grad
    exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * grad * grad
    spread = sqrt(exp_avg_sq) / sqrt(1 - beta2**step) + eps
    change = single(lr) / (1 - beta1**step) * (exp_avg / spread)
    return param - lr * weight_decay * param - change, exp_avg, exp_avg_sq
