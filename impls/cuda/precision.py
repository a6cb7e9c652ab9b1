"""The arithmetic for each dtype.

A kernel is written once, on *wide* numbers, which neither overflow nor underflow. For float64 data
a wide number is a pair of float64, (m, e), for m·2^e. For narrower data one float64 has the range.

Narrower data is first tried in float32 alone. There an overflow gives infinity, and an underflow
that could matter is made to give NaN. A thread that ends with either does its share again on wide
numbers, so data of ordinary range meets no float64 in an inner loop.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .backends import device, exp, frexp, ldexp, leafwise, sqrt
from .kernel import Function, Value
from .tensor import FLOAT64, DType

ZERO, ONE, INFINITY = np.float64(0), np.float64(1), np.float64(np.inf)

# Mantissas in this range keep e = 0, and no formula here multiplies enough of them to overflow.
_LOW, _HIGH = 2.0**-100, 2.0**100
_TINY, _NAN = np.finfo(np.float32).tiny, np.float32(np.nan)

# exp(t) is a normal number while |t| is below these, and within _LOW and _HIGH below the third.
_SINGLE_EXPONENT, _DOUBLE_EXPONENT, _MANTISSA_EXPONENT = np.float32(87), 700.0, 69.0
# Below this, exp(t) times any two float32 numbers is still 0 in float32, as for a masked logit.
_VANISHING_EXPONENT = np.float32(-300)


@dataclass(frozen=True)
class Precision:
    """`widen` and `narrow` convert between floats and wide numbers. The rest act on wide ones.

    Elements are loaded as `real`, `batch` of each tensor at a time. A float in a state or a summary
    is a `scalar`. `scale` is a cheaper `multiply`, for where no later step could magnify an
    underflow. `product` scales and narrows, and `exp` takes a float.
    """

    real: Any
    scalar: Any
    batch: int
    zero: Value
    widen: Function
    narrow: Function
    add: Function
    subtract: Function
    multiply: Function
    scale: Function
    product: Function
    divide: Function
    root: Function
    exp: Function


@device
def _widen(value: Value) -> Value:
    value = np.float64(value)
    if abs(value) <= _HIGH and (abs(value) >= _LOW or value == 0):
        return value, ZERO
    mantissa, exponent = frexp(value)
    return mantissa, np.float64(exponent)


@device
def _narrow(a: Value) -> Value:
    return a[0] if a[1] == 0 else ldexp(a[0], np.int32(a[1]))


@device
def _add(a: Value, b: Value) -> Value:
    if a[1] == b[1] or b[0] == 0:
        return a[0] + b[0], a[1]
    if a[0] == 0:
        return b
    (left, up), (right, down) = frexp(a[0]), frexp(b[0])
    left_exponent, right_exponent = a[1] + up, b[1] + down
    exponent = max(left_exponent, right_exponent)
    left = ldexp(left, np.int32(left_exponent - exponent))
    return left + ldexp(right, np.int32(right_exponent - exponent)), exponent


@device
def _multiply(a: Value, b: Value) -> Value:
    return a[0] * b[0], a[1] + b[1]


@device
def _root(a: Value) -> Value:
    half = np.float64(np.int32(a[1]) >> 1)
    return sqrt(a[0] if 2 * half == a[1] else 2 * a[0]), half


@device
def _exp(t: Value) -> Value:
    if abs(t) < _MANTISSA_EXPONENT:
        return exp(t), ZERO
    # The fourth power of exp(t / 4). The limit keeps it finite, so that 0 times it is 0.
    mantissa, exponent = frexp(exp(_DOUBLE_EXPONENT if t > 4 * _DOUBLE_EXPONENT else t / 4))
    return (mantissa * mantissa) * (mantissa * mantissa), 4 * np.float64(exponent)


EXTENDED = Precision(
    np.float64,
    np.float64,
    batch=4,
    zero=(ZERO, ZERO),
    widen=_widen,
    narrow=_narrow,
    add=_add,
    subtract=device(lambda a, b: _add(a, (-b[0], b[1]))),
    multiply=_multiply,
    scale=_multiply,
    product=device(lambda a, b: _narrow(_multiply(a, b))),
    divide=device(lambda a, b: (a[0] / b[0], a[1] - b[1])),
    root=_root,
    exp=_exp,
)


_times = device(lambda a, b: a * b)


def _floats(scalar: Any, multiply: Function, exponential: Function) -> Precision:
    return Precision(
        np.float32,
        scalar,
        batch=8,
        zero=scalar(0),
        widen=device(lambda value: scalar(value)),
        narrow=device(lambda a: a),
        add=device(lambda a, b: a + b),
        subtract=device(lambda a, b: a - b),
        multiply=multiply,
        scale=_times,
        product=_times,
        divide=device(lambda a, b: a / b),
        root=device(lambda a: sqrt(a)),
        exp=exponential,
    )


@device
def _double_exp(t: Value) -> Value:
    if abs(t) < _SINGLE_EXPONENT:
        return np.float64(exp(np.float32(t)))
    return exp(np.float64(_DOUBLE_EXPONENT if t > _DOUBLE_EXPONENT else t))


@device
def _single_multiply(a: Value, b: Value) -> Value:
    result, zero = a * b, np.float32(0)
    return _NAN if (abs(result) < _TINY) & (a != zero) & (b != zero) else result


@device
def _single_exp(t: Value) -> Value:
    result = exp(t)
    return _NAN if (t < -_SINGLE_EXPONENT) & (t > _VANISHING_EXPONENT) else result


DOUBLE = _floats(np.float64, _times, _double_exp)
SINGLE = _floats(np.float32, _single_multiply, _single_exp)


def wide(dtype: DType) -> Precision:
    return EXTENDED if dtype == FLOAT64 else DOUBLE


@device
def to_single(value: Value) -> Value:
    """A float64 as float32, or NaN if it would underflow."""
    result = np.float32(value)
    return _NAN if (abs(result) < _TINY) & (value != 0) else result


# Each takes an unused context, and nested tuples.
all_to_single = leafwise(device(lambda context, i, x: to_single(x)))
all_to_double = leafwise(device(lambda context, i, x: np.float64(x)))
# This is 0 if every float32 is finite, and NaN otherwise.
nan_unless_finite = leafwise(device(lambda context, i, x: x * np.float32(0)), total=True)


@lru_cache(maxsize=256)
def rounded_down(value: float, dtype: DType) -> float:
    """The greatest number of the dtype that is at most `value`. A zero may have either sign."""
    with np.errstate(all="ignore"):
        near = dtype.type(value)
        return float(near if float(near) <= value else np.nextafter(near, dtype.type(-np.inf)))


def nearest(value: float, dtype: DType) -> float:
    with np.errstate(all="ignore"):
        return float(dtype.type(value))
