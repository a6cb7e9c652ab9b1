"""What the quick formulas of rms_norm, layer_norm and norm share: a row's moments.

In all of them d is x, less the row's mean if that is subtracted, and r is 1 / sqrt(mean(d²) + eps).

A product such as d·r or out_grad·weight could underflow, and a later factor bring the loss into
view. So one of its factors is *lifted* by 2^64, and the last step drops that again. With r between
2^-40 and 2^24, what a lifted product can lose is then less than the least float32 of the result. A
lifted product that overflows gives a result that is not finite, so the row is done again.
"""

import numpy as np

from ..backends import device, reciprocal, rsqrt
from ..kernel import Value
from ..precision import all_to_double, all_to_single
from .quick import NOTHING, Conversions, Pivot, plus, provided, scaled

LIFT, DROP = np.float32(2.0**64), np.float32(2.0**-64)
_LEAST_VARIANCE, _MOST_VARIANCE = np.float32(2.0**-48), np.float32(2.0**80)  # With eps added.
# The mean is within 2^-22 of itself. Above this share of its square, the variance does not show it.
_LEAST_SPREAD = np.float32(2.0**-20)

MEAN = Pivot(
    NOTHING,
    key=device(lambda args, values: values[0]),
    join=plus,
    finish=device(lambda total, count: scaled(total, reciprocal(count))),
)


@device
def trusted(squares: Value, count: Value, eps: float) -> Value:
    """The sum of `count` squares, provided that it and eps keep r below its limit."""
    return provided(squares >= count * (_LEAST_VARIANCE - np.float32(eps)), squares)


@device
def centred(squares: Value, mean: Value, count: Value, eps: float) -> Value:
    """The mean and Σd². A constant row is done again, and so gives exactly the bias."""
    is_spread = squares >= count * _LEAST_SPREAD * mean * mean
    return mean, provided(is_spread, trusted(squares, count, eps))


@device
def inverse_deviation(squares: Value, share: Value, eps: float) -> Value:
    """r, where each square has this `share` of the mean."""
    variance = squares * share + np.float32(eps)
    return provided((variance >= _LEAST_VARIANCE) & (variance <= _MOST_VARIANCE), rsqrt(variance))


@device
def _rescale(factor: Value, sums: Value) -> Value:
    return sums[0] * factor, sums[1] * factor


def conversions(is_centred: bool) -> Conversions:
    """Those for the state of a gradient, whose last member is lifted."""
    if is_centred:
        rescale = device(lambda state, factor: (state[0], state[1], _rescale(factor, state[2])))
    else:
        rescale = device(lambda state, factor: (state[0], state[1] * factor))
    return Conversions(
        widen=device(lambda state: rescale(all_to_double(0, state), np.float64(DROP))),
        narrow=device(lambda state: all_to_single(0, rescale(state, np.float64(LIFT)))),
    )
