import math

from ....spec.ops.normalisation.batch_norm import BATCH_NORM
from ... import Tensor, formula, rsqrt, tolerating
from ..forms import deviations, single
from . import affine


@formula(BATCH_NORM)
def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: Tensor,
    eps: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    channels = (x.shape[1], *[1] * (x.ndim - 2))
    mean, variance = running_mean.reshape(channels), running_var.reshape(channels)
    if training:
        mean, variance = deviations(x, (0, *range(2, x.ndim)))
        count, keep = x.shape[0] * math.prod(x.shape[2:]), 1 - single(momentum)
        unbiased = variance.reshape(running_var.shape) * (count / (count - 1))
        running_mean = keep * running_mean + momentum * mean.reshape(running_mean.shape)
        running_var = keep * running_var + momentum * unbiased
    scale = rsqrt(variance + eps)
    # A kernel may fold the statistics into one factor and one offset for each channel.
    normalised = tolerating("cancellation", (x - mean) * scale, x * scale - mean * scale)
    return affine(normalised, weight, bias), running_mean, running_var
