from ....spec.ops.normalisation.group_norm import GROUP_NORM
from ... import Tensor, formula, rsqrt
from ..forms import deviations
from . import affine


@formula(GROUP_NORM)
def group_norm(
    x: Tensor, weight: Tensor, bias: Tensor | None, num_groups: int, eps: Tensor
) -> Tensor:
    samples, channels, *rest = x.shape
    groups = x.reshape(samples, num_groups, channels // num_groups, *rest)
    mean, variance = deviations(groups, tuple(range(2, groups.ndim)))
    return affine(((groups - mean) * rsqrt(variance + eps)).reshape(x.shape), weight, bias)
