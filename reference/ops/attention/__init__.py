"""Attention, and the step that its forms share."""

import math

from ... import Tensor, cite, constant, contract, exp, where
from ..forms import anywhere
from ..softmax import total


def attended(
    q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None, scale: Tensor | None
) -> Tensor:
    """softmax(q·k) · v over the visible keys, for tensors whose last two axes are position and D.

    The steps are flash attention's, which lose the most: it may round the scaled queries and the
    exponentials, divides last, and starts its backward pass from the rounded result.
    """
    scores = contract(
        "...ld,...sd->...ls", q * (q.shape[-1] ** -0.5 if scale is None else scale), k
    )
    if visible is not None:
        scores = where(visible, scores, -math.inf)
    top = constant(scores).max(-1, keepdim=True)
    if visible is None:
        powers = exp(scores - top)
        return (powers @ v) / total(powers, -1)
    has_key = anywhere(visible, -1)
    powers = exp(scores - where(has_key, top, 0))
    return (powers @ v) / cite("no_key", where(has_key, total(powers, -1), 1), ~has_key)
