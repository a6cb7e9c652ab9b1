from ....spec import reduced
from ....spec.ops.softmax.logsumexp import LOGSUMEXP
from ... import Tensor, exp, formula, log
from . import shifted, total


@formula(LOGSUMEXP)
def logsumexp(x: Tensor, axis: int, keepdim: bool) -> Tensor:
    top, rest = shifted(x, axis)
    return (top + log(total(exp(rest), axis))).reshape(reduced(x.shape, axis, keepdim))


@logsumexp.gradient
def logsumexp_grad(x: Tensor, axis: int, out: Tensor, out_grad: Tensor) -> Tensor:
    """Written out, since kernels subtract the rounded result from x."""
    kept = reduced(x.shape, axis, keepdim=True)
    return out_grad.reshape(kept) * exp(x - out.reshape(kept))
