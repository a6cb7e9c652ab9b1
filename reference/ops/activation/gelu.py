import math

from ....spec.ops.activation.gelu import GELU
from ... import Tensor, erf, formula, tanh
from . import logistic

CUBIC = 0.044715


def normal_distribution(x: Tensor, approximate: str) -> Tensor:
    if approximate == "none":
        return 0.5 * (1 + erf(x * math.sqrt(0.5)))
    z = math.sqrt(2 / math.pi) * (x + CUBIC * x * x * x)
    return logistic(2 * z, 0.5 * (1 + tanh(z)))


@formula(GELU)
def gelu(x: Tensor, approximate: str) -> Tensor:
    return x * normal_distribution(x, approximate)
