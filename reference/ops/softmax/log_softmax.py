from ....spec.ops.softmax.log_softmax import LOG_SOFTMAX
from ... import Tensor, exp, formula
from . import log_probabilities


@formula(LOG_SOFTMAX)
def log_softmax(x: Tensor, axis: int) -> Tensor:
    return log_probabilities(x, axis)


@log_softmax.gradient
def log_softmax_grad(axis: int, out: Tensor, out_grad: Tensor) -> Tensor:
    """Written out, since kernels exponentiate the rounded result."""
    return out_grad - exp(out) * out_grad.sum(axis, keepdim=True)
