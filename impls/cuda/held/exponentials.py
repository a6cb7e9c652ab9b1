"""What the quick formulas of softmax and cross-entropy share: exp(logit - top)."""

import math

import numpy as np

from ..backends import device, exp2, maximum
from .quick import HALF, Pivot

_LOG2_E = np.float32(math.log2(math.e))

# With a finite top, a masked logit adds exp(-inf) = 0.
TOP = Pivot(
    np.finfo(np.float32).min,
    key=device(lambda args, values: values[0]),
    join=device(lambda args, a, b: maximum(a, b)),
)

# It is 0 where it would be subnormal, and so is the probability.
exponential = device(lambda logit, top: exp2((logit - top) * _LOG2_E))

# A gradient multiplies by this twice, since out_grad may bring a vanished probability into range.
root_of_exponential = device(lambda logit, top: exp2((logit - top) * (_LOG2_E * HALF)))

add_exponential = device(lambda args, top, sums, values: (sums[0] + exponential(values[0], top),))
plain_state = device(lambda args, top, sums, count: (top, sums[0], ()))
