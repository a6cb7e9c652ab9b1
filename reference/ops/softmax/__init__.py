"""The softmax family, and the shifted exponentials that its members share."""

import math

from ... import Tensor, cite, constant, exp, log, tolerating, unjudged, where
from ..forms import single

LOG2_E = math.log2(math.e)


def shifted(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Each row's maximum, and the row less that.

    The shift changes no result. Writing it says that large inputs are ordinary, so that a kernel
    which overflows on them fails core. A kernel may scale both sides for exp2 before it subtracts.
    """
    top = constant(x).max(axis, keepdim=True)
    is_masked = top == -math.inf
    top = unjudged(cite("masked_row", where(is_masked, 0, top), is_masked), top == math.inf)
    scaled_first = (single(x) * LOG2_E - single(top) * LOG2_E) / LOG2_E
    return top, tolerating("cancellation", x - top, scaled_first)


def total(powers: Tensor, axis: int) -> Tensor:
    """An online softmax rescales its running sum as well as adding to it."""
    return powers.sum(axis, keepdim=True, roundings=2)


def log_probabilities(x: Tensor, axis: int) -> Tensor:
    """A kernel may round the logsumexp before it subtracts that from x."""
    top, rest = shifted(x, axis)
    log_total = log(total(exp(rest), axis))
    return tolerating("cancellation", rest - log_total, x - (top + log_total))
