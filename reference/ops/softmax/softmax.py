from ....spec.ops.softmax.softmax import SOFTMAX
from ... import Tensor, exp, formula, normalised
from . import shifted, total


@formula(SOFTMAX)
def softmax(x: Tensor, axis: int) -> Tensor:
    powers = exp(shifted(x, axis)[1])
    return normalised(powers, total(powers, axis))
