"""A p-norm and its slope, for each kind of order: 0, 1, 2, ±inf and any other."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .backends import device, exp, log, log1p
from .kernel import Function, Value
from .precision import INFINITY, NOTHING, ONE, ZERO, Precision
from .steps import Fold


@dataclass(frozen=True)
class Order:
    """The fold takes pairs (x, y), and `norm(args, state)` is the norm of x - y.

    `slope(args, summarise(args, state, g), z)` is g times its derivative at an element z. `args`
    has the order `p`, and the `rate` and `direction` that `describe` gives.
    """

    fold: Fold
    norm: Function
    summarise: Function
    slope: Function
    batch: int | None = None


def describe(p: float) -> tuple[str, float, float]:
    """The kind of an order, its magnitude within float32's range, and its sign."""
    kind = {0: "count", 1: "sum", 2: "squares", math.inf: "extreme", -math.inf: "extreme"}
    # Beyond these limits every weight is 1, or else 0 but for ties, in float64 too.
    return kind.get(p, "power"), min(max(abs(p), 1e-30), 1e30), math.copysign(1.0, p)


@device
def signed(magnitude: Value, z: Value, zero: Value) -> Value:
    """The magnitude times the sign of z, which is 0 at 0."""
    return magnitude if z > 0 else -magnitude if z < 0 else zero


@device
def _add_first(args: Value, a: Value, b: Value) -> Value:
    return a[0] + b[0], ZERO


@device
def _first(args: Value, state: Value) -> Value:
    return state[0]


def _count(precision: Precision) -> Order:
    real = precision.real
    term = device(lambda args, row, pair: (ZERO if pair[0] - pair[1] == real(0) else ONE, ZERO))
    summarise = device(lambda args, state, g: real(0))
    slope = device(lambda args, zero, z: zero)
    return Order(Fold(NOTHING, term, _add_first), _first, summarise, slope)


def _sum(precision: Precision) -> Order:
    """No partial sum of magnitudes exceeds the total, so float64 alone has the range."""
    real = precision.real
    term = device(lambda args, row, pair: (np.float64(abs(pair[0] - pair[1])), ZERO))
    summarise = device(lambda args, state, g: g)
    slope = device(lambda args, g, z: signed(g, z, real(0)))
    return Order(Fold(NOTHING, term, _add_first), _first, summarise, slope)


def _squares(precision: Precision) -> Order:
    widen, narrow, add = precision.widen, precision.narrow, precision.add
    multiply, divide, root = precision.multiply, precision.divide, precision.root

    @device
    def term(args: Value, row: Value, pair: Value) -> Value:
        z = widen(pair[0] - pair[1])
        return multiply(z, z)

    @device
    def summarise(args: Value, state: Value, g: Value) -> Value:
        return NOTHING if state[0] == 0 else divide(widen(g), root(state))

    return Order(
        Fold(NOTHING, term, device(lambda args, a, b: add(a, b))),
        device(lambda args, state: narrow(root(state))),
        summarise,
        device(lambda args, factor, z: narrow(multiply(widen(z), factor))),
    )


# The other orders keep (key, weight). The key is the extreme magnitude, negated for a negative
# order so that the larger key always wins. The weight is Σ (|z| / extreme)^p, between 1 and n.
_NO_EXTREME = (-INFINITY, ZERO)


def _keyed(real: Any) -> Function:
    @device
    def term(args: Value, row: Value, pair: Value) -> Value:
        return np.float64(real(args.direction) * abs(pair[0] - pair[1])), ONE

    return term


def _extreme(precision: Precision) -> Order:
    real = precision.real

    @device
    def merge(args: Value, a: Value, b: Value) -> Value:
        ties = (a[1] if a[0] >= b[0] else ZERO) + (b[1] if b[0] >= a[0] else ZERO)
        return a[0] if a[0] > b[0] or a[0] != a[0] else b[0], ties

    @device
    def norm(args: Value, state: Value) -> Value:
        return ZERO if state[0] == -INFINITY and state[1] == 0 else abs(state[0])

    @device
    def slope(args: Value, summary: Value, z: Value) -> Value:
        return signed(summary[1], z, ZERO) if abs(z) == summary[0] else ZERO

    summarise = device(lambda args, state, g: (real(abs(state[0])), g / state[1]))
    return Order(Fold(_NO_EXTREME, _keyed(real), merge), norm, summarise, slope)


def _scaler(real: Any) -> Function:
    limit = 80.0 if real is np.float32 else 700.0  # exp is a normal number up to here.

    @device
    def scaled(value: Value, t: Value) -> Value:
        """value·e^t in float64, even where e^t alone is out of range."""
        direct = abs(t) < limit
        quarter = limit if t > 4 * limit else -limit if t < -4 * limit else t / 4
        factor = np.float64(exp(real(t if direct else quarter)))
        return value * factor if direct else value * factor * factor * factor * factor

    return scaled


def _power(precision: Precision) -> Order:
    """Each term is taken relative to the extreme, through a logarithm that is accurate near 1.

    So a lone element is its own norm, and the error of a weight does not grow with p.
    """
    real, scaled, scaled_precisely = precision.real, _scaler(precision.real), _scaler(np.float64)

    @device
    def gap(a: Value, b: Value) -> Value:
        """|ln(a / b)|, for magnitudes."""
        small, large = (a, b) if a < b else (b, a)
        excess = real(0) if a == b else (large - small) / small
        if excess < real(INFINITY):
            return log1p(excess)
        return log(large) - log(small)

    @device
    def merge(args: Value, a: Value, b: Value) -> Value:
        top, rest = (a, b) if a[0] > b[0] else (b, a)
        share = exp(-real(args.rate) * gap(abs(real(a[0])), abs(real(b[0]))))
        return top[0], top[1] + rest[1] * np.float64(share)

    @device
    def norm(args: Value, state: Value) -> Value:
        extreme, weight = abs(state[0]), state[1]
        if not weight > 0:
            return weight  # 0 for no elements, and NaN after a NaN.
        if extreme == 0 or extreme == INFINITY:
            return extreme
        return scaled_precisely(extreme, log(weight) / args.p)

    @device
    def summarise(args: Value, state: Value, g: Value) -> Value:
        extreme = real(abs(state[0]))
        return extreme, ZERO if extreme == 0 else np.float64(g), log(state[1]) / args.p

    @device
    def slope(args: Value, summary: Value, z: Value) -> Value:
        extreme, g, growth = summary
        distance = args.direction * np.float64(gap(abs(z), extreme)) + growth  # ln(norm / |z|)
        return signed(scaled(g, (1 - args.p) * distance), z, ZERO)

    return Order(
        Fold(_NO_EXTREME, _keyed(real), merge), norm, summarise, slope, precision.batch // 2
    )


ORDERS: dict[str, Callable[[Precision], Order]] = {
    "count": cache(_count),
    "sum": cache(_sum),
    "squares": cache(_squares),
    "extreme": cache(_extreme),
    "power": cache(_power),
}
