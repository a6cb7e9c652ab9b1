"""Attention, and the steps that its forms share."""

from ... import Tensor, constant, contract, exp, normalised, promote
from ..activation.tanh import hyperbolic_tangent
from ..forms import single
from ..softmax import total


def scores(q: Tensor, k: Tensor, scale: Tensor | None, softcap: Tensor) -> Tensor:
    """Each query's product with each key. The last two axes of both are position and D."""
    products = contract("...ld,...sd->...ls", q * (scale or q.shape[-1] ** -0.5), k)
    return softcap * hyperbolic_tangent.forward(products / softcap) if softcap else products


def attended(scores: Tensor, v: Tensor) -> Tensor:
    """softmax(scores) · v, where each query has a score above -inf.

    The steps are flash attention's, which lose the most: it may round the exponentials, divides
    last, and starts its backward pass from the rounded result and a float32 logsumexp.
    """
    top = constant(scores).max(-1, keepdim=True)
    powers = exp(scores - top)
    out = normalised(powers @ v, total(powers, -1))
    # Rounding the logsumexp, which is about `top`, scales all of a row's gradients.
    rounding = promote(3, "float32") / 3 - 1  # Zero, give or take one rounding.
    return constant(out, gradient_to=out + out * (single(top) * rounding))
