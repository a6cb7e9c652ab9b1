from ....spec.ops.normalisation.layer_norm import LAYER_NORM
from ... import Tensor, formula, rsqrt
from ..forms import deviations


@formula(LAYER_NORM)
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor | None, eps: Tensor) -> Tensor:
    mean, variance = deviations(x, -1)
    out = (x - mean) * rsqrt(variance + eps) * weight
    return out if bias is None else out + bias
