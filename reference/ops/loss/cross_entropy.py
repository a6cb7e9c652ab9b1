import math

from ....spec.ops.loss.cross_entropy import CROSS_ENTROPY
from ... import Tensor, cite, exp, formula, gather, scatter_add, tolerating, unjudged, where
from ..forms import is_finite, single
from ..softmax import log_probabilities


def _rows(target: Tensor, ignore_index: int) -> tuple[Tensor, Tensor, Tensor]:
    """Which rows count, how many do, and each one's class as a column, with -1 if it is ignored."""
    counts = target != ignore_index
    count = counts.sum()
    return counts, cite("all_ignored", count, count == 0), where(counts, target, -1)[:, None]


@formula(CROSS_ENTROPY)
def cross_entropy(
    logits: Tensor, target: Tensor, ignore_index: int, label_smoothing: Tensor, reduction: str
) -> Tensor:
    counts, count, classes = _rows(target, ignore_index)
    surprise = -log_probabilities(logits, 1)
    losses = gather(surprise, 1, classes)[:, 0]
    if label_smoothing:
        smoothed = (1 - single(label_smoothing)) * losses + label_smoothing * surprise.mean(1)
        # With a masked class the loss is infinite, or NaN if a kernel regroups the sum.
        losses = unjudged(smoothed, logits.min(1) == -math.inf)
    # One kernel skips an ignored row, and another multiplies its loss by 0.
    losses = unjudged(where(counts, losses, 0), ~counts & ~is_finite(logits.max(1)))
    if reduction == "none":
        return losses
    return losses.sum() / count if reduction == "mean" else losses.sum()


@cross_entropy.gradient
def cross_entropy_grad(
    logits: Tensor,
    target: Tensor,
    ignore_index: int,
    label_smoothing: Tensor,
    reduction: str,
    out_grad: Tensor,
) -> Tensor:
    """Written out, since kernels exponentiate rounded log-probabilities."""
    counts, count, classes = _rows(target, ignore_index)
    if reduction == "mean":
        counts, out_grad = cite("all_ignored", counts, count == 0), out_grad / count
    flow = where(counts, out_grad, 0)[:, None]
    excess = exp(log_probabilities(logits, 1))
    if label_smoothing:
        # Autograd weighs each probability by the sum of the smoothed labels, which is 1.
        share = label_smoothing / logits.shape[1]
        labels = (0 * excess + share).sum(1, keepdim=True) + (1 - single(label_smoothing))
        excess = tolerating("long_sum", excess, excess * labels) - share
    return scatter_add(flow * excess, 1, classes, -flow * (1 - single(label_smoothing)))
