from ...spec.ops.l1_norm import L1_NORM
from .. import Tensor, formula


@formula(L1_NORM)
def l1_norm(x: Tensor) -> Tensor:
    return abs(x).sum()
