from ...spec.ops.huber_loss import HUBER_LOSS
from .. import Tensor, clip, difference, formula, where


@formula(HUBER_LOSS)
def huber_loss(input: Tensor, label: Tensor, delta: Tensor) -> tuple[Tensor, Tensor]:
    residual = difference(label, input)
    size = abs(residual)
    return where(size <= delta, 0.5 * (size * size), delta * (size - 0.5 * delta)), residual


@huber_loss.gradient
def huber_loss_grad(residual: Tensor, delta: Tensor, out_grad: Tensor) -> tuple[Tensor, Tensor]:
    """Written out, since reverse mode would take the smooth joins at 0 and ±delta for kinks."""
    slope = out_grad * clip(residual, -delta, delta)
    return -slope, slope
