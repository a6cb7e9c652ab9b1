"""The dense rules for arithmetic and functions. Each is its namesake in scalar/bounded.py.

A rule for an error takes the result, each operand as a pair (values, errors), and the step's rates.
It need only be right for finite numbers: `elementwise.settled` sees to the rest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..precision import TOTAL_UNCERTAINTY
from .arrays import Array

Pair = tuple[Array, Any]

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_BELOW_ONE = 1 - 2.0**-53

# What stands for a positive number that float64 cannot hold.
_UNDERFLOW = 1e-300


@dataclass(frozen=True)
class ElementwiseRule:
    """`scale` is what a step's typical relative error multiplies, if not the result itself."""

    value: Callable[..., Array]
    error: Callable[..., Array]
    scale: Callable[..., Array] | None = None


def _times(factor: Callable[[], Array], error: Any) -> Any:
    return 0.0 if isinstance(error, float) and not error else factor() * error


def _rounded(value: Array, carried: Any, rate: float) -> Array:
    error: Array = np.abs(value)
    error *= rate
    if not isinstance(carried, float) or carried:
        error += carried * (1 + rate)
    return error


def _unless(known: Any, error: Array) -> Array:
    return error if np.all(known) else np.where(known, error, math.inf)


def _add(value: Array, a: Pair, b: Pair, rate: float) -> Array:
    carried = a[1] + b[1]
    error = _rounded(value, carried, rate)
    for x, ex in (a, b):
        if (zero := x == 0).any():  # Adding an exact zero rounds nothing.
            error = np.where(zero & (ex == 0), carried, error)
    return error


def _multiply(value: Array, a: Pair, b: Pair, rate: float) -> Array:
    (x, ex), (y, ey) = a, b
    return _rounded(value, _times(lambda: np.abs(x), ey) + _times(lambda: np.abs(y) + ey, ex), rate)


def _divide(value: Array, a: Pair, b: Pair, rate: Any, least: Any = None) -> Array:
    (_, ex), (y, ey) = a, b
    room, size = np.abs(y) - ey, np.abs(value)
    room = room if least is None else np.maximum(room, least)
    return _unless(room > 0, size * (rate + ey / room * (1 + rate)) + ex * ((1 + rate) / room))


def _quotient(value: Array, a: Pair, b: Pair, rate: float) -> Array:
    exact = (np.abs(np.frexp(b[0])[0]) == 0.5) & (b[1] == 0)
    return _divide(value, a, b, np.where(exact, 0.0, rate))


def _normalised(value: Array, a: Pair, b: Pair, rate: float) -> Array:
    known = (b[0] >= 1) & (b[1] < TOTAL_UNCERTAINTY * b[0])
    return _divide(value, a, b, rate, np.where(known, 1.0, -math.inf))


def _grown(size: Array, logarithm: Any, growth: Array) -> Array:
    error = size * np.expm1(growth)
    if not np.all(growth < 1):
        error = np.where(growth < 1, error, np.exp(logarithm + growth))
    return np.asarray(np.maximum(error, _UNDERFLOW))


def _power(value: Array, a: Pair, b: Pair, rate: float, amplified: float, floor: float) -> Array:
    (x, ex), (y, ey) = a, b

    def of_positive(base: Array, spread: Any, result: Array) -> Array:
        logarithm, drift = np.log(base), -np.log1p(-np.minimum(spread / base, _BELOW_ONE))
        growth = np.abs(y) * (drift + floor) + ey * (np.abs(logarithm) + drift) + rate
        return _grown(result, y * logarithm, growth + amplified * np.abs(y * logarithm))

    size, whole = np.abs(x), (y == np.rint(y)) & (ey == 0)
    error = _unless((x > ex) | (whole & (size > ex)), of_positive(size, ex, np.abs(value)))
    if np.any(vanishes := whole & (y > 0) & (size <= ex) & (ex > 0)):
        top = (size + ex) ** y
        error = np.where(vanishes, top + of_positive(size + ex, 0.0, top), error)
    return np.where((y == 0) & (ey == 0) & ~((x > ex) & (x < math.inf)), 0.0, error)


def _sqrt(value: Array, a: Pair, rate: float) -> Array:
    x, ex = a
    return _unless(x > ex, _rounded(value, _times(lambda: 1 / (value + np.sqrt(x - ex)), ex), rate))


def _rsqrt(value: Array, a: Pair, rate: float) -> Array:
    root = np.sqrt(a[0])
    return _divide(value, (np.ones(()), 0.0), (root, _sqrt(root, a, 0.0)), rate)


def _exp(value: Array, a: Pair, rate: float, amplified: float) -> Array:
    return _grown(value, a[0], np.abs(a[0]) * amplified + (a[1] + rate))


def _expm1(value: Array, a: Pair, rate: float, amplified: float) -> Array:
    carried = np.where(np.isneginf(a[0]), 0.0, _exp(np.exp(a[0]), a, 0.0, amplified))
    return _rounded(value, carried, rate)


def _log(value: Array, a: Pair, rate: float, floor: float, shift: float = 0.0) -> Array:
    argument, ex = a[0] + shift, a[1]
    carried = -np.log1p(-np.minimum(ex / argument, _BELOW_ONE))
    return _unless(argument > ex, _rounded(value, carried, rate) + floor)


def _periodic(slope: Callable[[Array], Array]) -> Callable[..., Array]:
    def error(value: Array, a: Pair, rate: float, amplified: float, floor: float) -> Array:
        drift = a[1] + amplified * np.abs(a[0])
        carried = np.minimum(drift * np.minimum(np.abs(slope(a[0])) + drift, 1.0), 2.0)
        return _unless(drift < math.inf, _rounded(value, carried, rate) + floor)

    return error


def _nearest_to_zero(a: Pair) -> Array:
    return np.asarray(np.clip(np.abs(a[0]) - a[1], 0.0, 700.0))


def _tanh(value: Array, a: Pair, rate: float) -> Array:
    carried = _times(lambda: np.minimum(4 * np.exp(-2 * _nearest_to_zero(a)), 1.0), a[1])
    return _rounded(value, carried, rate)


def _erf(value: Array, a: Pair, rate: float) -> Array:
    carried = _times(lambda: _ERF_SLOPE * np.exp(-(_nearest_to_zero(a) ** 2)), a[1])
    return _rounded(value, carried, rate)


def _sigmoid(value: Array, a: Pair, rate: float) -> Array:
    carried = _times(lambda: np.minimum(np.exp(-_nearest_to_zero(a)), 0.25), a[1])
    return np.asarray(carried + rate * (1 + np.minimum(np.abs(a[0]), 40)))


def _softplus(value: Array, a: Pair, rate: float) -> Array:
    z = a[0]
    carried = _times(lambda: np.where(z > 0, 1.0, np.exp(-_nearest_to_zero(a))), a[1])
    return np.asarray(carried * (1 + rate) + rate * (1 + np.where(z > 0, z, np.minimum(-z, 40))))


# NumPy has no erf. Past _ERF_END it is 1 in float64, and below that it is expanded about the
# nearest multiple of 1 / _ERF_STEPS, where _ERF_TERMS terms reach float64's precision.
_ERF_END, _ERF_STEPS, _ERF_TERMS = 6, 512, 6


@cache
def _erf_coefficients() -> list[Array]:
    """The Taylor coefficients at each point, from the recurrence for Hermite polynomials."""
    points = np.arange(_ERF_END * _ERF_STEPS + 1) / _ERF_STEPS
    found = [np.array([math.erf(point) for point in points])]
    before, derivative = np.zeros_like(points), _ERF_SLOPE * np.exp(-points * points)
    for order in range(1, _ERF_TERMS):
        found.append(derivative / math.factorial(order))
        before, derivative = derivative, -2 * (points * derivative + (order - 1) * before)
    return found


def erf(x: Array) -> Array:
    size = np.minimum(np.abs(x), _ERF_END)
    nearest = np.rint(np.nan_to_num(size) * _ERF_STEPS).astype(np.intp)
    offset, total = size - nearest / _ERF_STEPS, 0.0
    for coefficients in reversed(_erf_coefficients()):
        total = total * offset + coefficients[nearest]
    return np.asarray(np.copysign(total, x))


def sigmoid(z: Array) -> Array:
    small = np.exp(-np.abs(z))
    return np.asarray(np.where(z > 0, 1.0, small) / (1 + small))


def softplus(z: Array) -> Array:
    return np.asarray(np.maximum(z, 0.0) + np.log1p(np.exp(-np.abs(z))))


def _amplified(value: Array, logarithm: Array) -> Array:
    """An exponential also takes on the rounding of its scaled argument."""
    factor = np.fmin(np.abs(logarithm), 700.0)
    factor *= 0.5
    factor += 1
    return np.asarray(factor * value)


def _of_angle(value: Array, x: Array) -> Array:
    return np.asarray(np.abs(value) + np.minimum(np.abs(x), 1.0) / 2)


FUNCTIONS = {
    "add": ElementwiseRule(np.add, _add),
    "difference": ElementwiseRule(np.subtract, _add),
    "multiply": ElementwiseRule(np.multiply, _multiply),
    "divide": ElementwiseRule(np.divide, _divide),
    "quotient": ElementwiseRule(np.divide, _quotient),
    "normalised": ElementwiseRule(np.divide, _normalised),
    "power": ElementwiseRule(
        np.power, _power, lambda v, x, y: _amplified(v, y * np.log(np.abs(x)))
    ),
    "sqrt": ElementwiseRule(np.sqrt, _sqrt),
    "rsqrt": ElementwiseRule(lambda x: 1 / np.sqrt(x), _rsqrt),
    "exp": ElementwiseRule(np.exp, _exp, _amplified),
    "expm1": ElementwiseRule(np.expm1, _expm1, lambda v, x: _amplified(v, np.maximum(x, 0.0))),
    "log": ElementwiseRule(np.log, _log),
    "log1p": ElementwiseRule(np.log1p, lambda *arguments: _log(*arguments, 1.0)),  # type: ignore[call-arg]
    "sin": ElementwiseRule(np.sin, _periodic(np.cos), _of_angle),
    "cos": ElementwiseRule(np.cos, _periodic(np.sin), _of_angle),
    "tanh": ElementwiseRule(np.tanh, _tanh),
    "erf": ElementwiseRule(erf, _erf),
    # Both may be taken from log(1 + exp z), so their errors are in units of 1 at the least.
    "sigmoid": ElementwiseRule(sigmoid, _sigmoid, lambda v, z: np.ones_like(v)),
    "softplus": ElementwiseRule(softplus, _softplus, lambda v, z: np.maximum(v, 1.0)),
}
