"""The arithmetic for each dtype.

Elementwise steps use `real`: float32 for float16 and float32 data. Sums and their products use
*wide* numbers, which neither overflow nor underflow. A wide number is a pair of float64, (m, e),
for m·2^e. float64 alone has the range for narrower data, so there e is a constant 0 that the
compiler removes.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .backends import device, frexp, ldexp, sqrt
from .kernel import Function, Value
from .tensor import FLOAT64, DType

ZERO, ONE, INFINITY = np.float64(0), np.float64(1), np.float64(np.inf)
NOTHING = (ZERO, ZERO)

# Mantissas in this range keep e = 0, and no formula here multiplies enough of them to overflow.
_LOW, _HIGH = 2.0**-100, 2.0**100


@dataclass(frozen=True)
class Precision:
    """`widen` and `narrow` convert between wide numbers and floats. The rest act on wide ones.

    A thread loads `batch` elements of each tensor at a time.
    """

    real: Any
    batch: int
    widen: Function
    narrow: Function
    add: Function
    multiply: Function
    divide: Function
    root: Function


def precision(dtype: DType) -> Precision:
    return _EXTENDED if dtype == FLOAT64 else _PLAIN


@device
def _widen(value: Value) -> Value:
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
def _root(a: Value) -> Value:
    half = np.float64(np.int32(a[1]) >> 1)
    return sqrt(a[0] if 2 * half == a[1] else 2 * a[0]), half


_EXTENDED = Precision(
    np.float64,
    4,
    _widen,
    _narrow,
    _add,
    multiply=device(lambda a, b: (a[0] * b[0], a[1] + b[1])),
    divide=device(lambda a, b: (a[0] / b[0], a[1] - b[1])),
    root=_root,
)

_PLAIN = Precision(
    np.float32,
    8,
    widen=device(lambda value: (np.float64(value), ZERO)),
    narrow=device(lambda a: a[0]),
    add=device(lambda a, b: (a[0] + b[0], ZERO)),
    multiply=device(lambda a, b: (a[0] * b[0], ZERO)),
    divide=device(lambda a, b: (a[0] / b[0], ZERO)),
    root=device(lambda a: (sqrt(a[0]), ZERO)),
)


@lru_cache(maxsize=256)
def rounded_down(value: float, dtype: DType) -> float:
    """The greatest number of the dtype that is at most `value`. A zero may have either sign."""
    with np.errstate(all="ignore"):
        near = dtype.type(value)
        return float(near if float(near) <= value else np.nextafter(near, dtype.type(-np.inf)))


def nearest(value: float, dtype: DType) -> float:
    with np.errstate(all="ignore"):
        return float(dtype.type(value))
