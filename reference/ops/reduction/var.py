from ....spec import reduced
from ....spec.ops.reduction.var import VAR
from ... import Tensor, formula, unspecified
from ..forms import deviations


@formula(VAR)
def var(x: Tensor, axis: int | None, keepdim: bool, correction: int) -> Tensor:
    count = x.size if axis is None else x.shape[axis]
    unspecified(count <= correction)
    variance = deviations(x, axis)[1] * (count / max(count - correction, 1))
    return variance.reshape(reduced(x.shape, axis, keepdim))
