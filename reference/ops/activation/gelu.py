import math

from ....spec.ops.activation.gelu import GELU
from ... import Tensor, erf, formula, tanh, tolerating
from ..forms import single
from . import logistic

CUBIC = 0.044715

# A vectorised erf is often 1 - polynomial · exp(-z²) (Abramowitz and Stegun, 7.1.26). Near 0
# its terms cancel, which loses about as much as adding and subtracting a number of this size.
OFFSET = 8.0


def normal_distribution(x: Tensor, approximate: str) -> Tensor:
    if approximate == "none":
        exact = erf(x * math.sqrt(0.5))
        return 0.5 * (1 + tolerating("cancellation", exact, single(exact) + OFFSET - OFFSET))
    z = math.sqrt(2 / math.pi) * (x + CUBIC * x * x * x)
    return logistic(2 * z, 0.5 * (1 + tanh(z)))


@formula(GELU)
def gelu(x: Tensor, approximate: str) -> Tensor:
    return x * normal_distribution(x, approximate)
