"""A p-norm and its slope, for each kind of order: 0, 1, 2, ±inf and any other."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from .backends import device, exp, log, log1p
from .kernel import Function, Value
from .precision import EXTENDED, INFINITY, ZERO, Precision
from .steps import Fold, summing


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


_add = device(lambda args, a, b: a + b)
_itself = device(lambda args, state: state)


def _count(precision: Precision) -> Order:
    real, scalar = precision.real, precision.scalar
    term = device(lambda args, row, pair: scalar(0) if pair[0] - pair[1] == real(0) else scalar(1))
    summarise = device(lambda args, state, g: real(0))
    slope = device(lambda args, zero, z: zero)
    return Order(Fold(scalar(0), term, _add), _itself, summarise, slope)


def _sum(precision: Precision) -> Order:
    """No partial sum of magnitudes exceeds the total, so a plain float has the range."""
    real, scalar = precision.real, precision.scalar
    term = device(lambda args, row, pair: scalar(abs(pair[0] - pair[1])))
    summarise = device(lambda args, state, g: g)
    slope = device(lambda args, g, z: signed(g, z, real(0)))
    return Order(Fold(scalar(0), term, _add), _itself, summarise, slope)


def _squares(precision: Precision) -> Order:
    widen, narrow, product, zero = (
        precision.widen,
        precision.narrow,
        precision.product,
        precision.zero,
    )
    multiply, divide, root = precision.multiply, precision.divide, precision.root

    @device
    def term(args: Value, row: Value, pair: Value) -> Value:
        z = widen(pair[0] - pair[1])
        return multiply(z, z)

    @device
    def summarise(args: Value, state: Value, g: Value) -> Value:
        length = root(state)
        return zero if narrow(length) == 0 else divide(widen(g), length)

    return Order(
        summing(precision, term),
        device(lambda args, state: narrow(root(state))),
        summarise,
        device(lambda args, factor, z: product(widen(z), factor)),
    )


def _keyed(precision: Precision, merge: Function) -> Fold:
    """A fold of (key, weight), for the orders that follow.

    The key is the extreme magnitude, negated for a negative order so that the larger key always
    wins. The weight is Σ (|z| / extreme)^p, which is between 1 and n.
    """
    real, scalar = precision.real, precision.scalar

    @device
    def term(args: Value, row: Value, pair: Value) -> Value:
        return scalar(real(args.direction) * abs(pair[0] - pair[1])), scalar(1)

    return Fold((scalar(-INFINITY), scalar(0)), term, merge)


def _extreme(precision: Precision) -> Order:
    real, zero = precision.real, precision.scalar(0)

    @device
    def merge(args: Value, a: Value, b: Value) -> Value:
        ties = (a[1] if a[0] >= b[0] else zero) + (b[1] if b[0] >= a[0] else zero)
        return a[0] if a[0] > b[0] or a[0] != a[0] else b[0], ties

    @device
    def norm(args: Value, state: Value) -> Value:
        return ZERO if state[0] == -INFINITY and state[1] == 0 else abs(state[0])

    @device
    def slope(args: Value, summary: Value, z: Value) -> Value:
        return signed(summary[1], z, zero) if abs(z) == summary[0] else zero

    summarise = device(lambda args, state, g: (real(abs(state[0])), g / state[1]))
    return Order(_keyed(precision, merge), norm, summarise, slope)


def _scaler(precision: Precision) -> Function:
    """`scaled(value, t)` is value·e^t, even where e^t alone is out of range."""
    widen, product, wide_exp = precision.widen, precision.product, precision.exp
    return device(lambda value, t: product(widen(value), wide_exp(t)))


def _power(precision: Precision) -> Order:
    """Each term is taken relative to the extreme, through a logarithm that is accurate near 1.

    So a lone element is its own norm, and the error of a weight does not grow with p.
    """
    real, scalar = precision.real, precision.scalar
    scaled, scaled_precisely = _scaler(precision), _scaler(EXTENDED)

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
        return top[0], top[1] + rest[1] * scalar(share)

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
        return extreme, ZERO if extreme == 0 else np.float64(g), log(state[1]) / args.p, 1 - args.p

    @device
    def slope(args: Value, summary: Value, z: Value) -> Value:
        extreme, g, growth, exponent = summary
        distance = scalar(args.direction) * gap(abs(z), extreme) + growth  # ln(norm / |z|)
        return signed(scaled(g, exponent * distance), z, scalar(0))

    return Order(_keyed(precision, merge), norm, summarise, slope, precision.batch // 2)


ORDERS: dict[str, Callable[[Precision], Order]] = {
    "count": cache(_count),
    "sum": cache(_sum),
    "squares": cache(_squares),
    "extreme": cache(_extreme),
    "power": cache(_power),
}
