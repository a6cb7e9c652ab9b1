from ....spec.ops.activation.hardswish import HARDSWISH
from ... import Tensor, clip, formula, tolerating


@formula(HARDSWISH)
def hardswish(x: Tensor) -> Tensor:
    inside = clip(x, -3, 3)
    return x * tolerating("cancellation", (inside + 3) / 6, inside / 6 + 0.5)
