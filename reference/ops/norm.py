import math

from ...spec.ops.norm import NORM
from .. import Tensor, formula, sqrt, unspecified


@formula(NORM)
def norm(x: Tensor, axis: int, epsilon: Tensor, is_test: bool) -> tuple[Tensor, Tensor | None]:
    unspecified(abs(x) == math.inf)
    # A running hypot rounds the root at each term, which is two roundings of the sum.
    length = sqrt((x * x).sum(axis, keepdim=True, roundings=2) + epsilon)
    return x / length, None if is_test else length
