from ...spec.ops.hardtanh import HARDTANH
from .. import Tensor, clip, formula


@formula(HARDTANH)
def hardtanh(x: Tensor, t_min: Tensor, t_max: Tensor) -> Tensor:
    return clip(x, t_min, t_max)
