"""The quick formulas of a p-norm and its gradient, with the states of `cuda/orders.py`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..backends import (
    copysign,
    device,
    exp2,
    log2,
    maximum,
    read,
    reciprocal,
    rsqrt,
    select,
    sqrt,
    write,
)
from ..kernel import Function, Value
from .quick import (
    HALF,
    LEAST_SQUARES,
    MOST_FACTOR,
    NAN,
    ONE,
    TINY,
    ZERO,
    Pivot,
    Quick,
    provided,
    scaled,
)

# The magnitudes of a general order that its formula serves. Below them a term could count although
# its ratio to the extreme underflows. Above them the order magnifies the error of log2 too much.
LEAST_ORDER, MOST_ORDER = 0.5, 8.0


@dataclass(frozen=True)
class _Order:
    """`term(args, pivot, z)` is summed, and `norm(args, state)` is the result.

    `slope(args, summarise(args, state, g), z)` is g times its derivative at an element z.
    `known(args, out)` is a state that has the norm `out`.
    """

    term: Function
    state: Function
    norm: Function
    pivot: Callable[[Function], Pivot] | None = None
    summarise: Function | None = None
    slope: Function | None = None
    known: Function | None = None
    checked: bool = False


_total = device(lambda args, pivot, sums, count: sums[0])
_itself = device(lambda args, state: state)
_key = device(lambda args, z: np.float32(args.direction) * abs(z))
_larger = device(lambda args, a, b: maximum(a, b))


def _extreme(difference: Function) -> Pivot:
    key = device(lambda args, values: _key(args, difference(values)))
    return Pivot(np.float32(-np.inf), key, _larger)


@device
def _logarithms(key: Value, count: Value) -> Value:
    """The key, a unit that brings the extreme near 1, and the logarithm of their product.

    Subtracting that makes the extreme's own term exactly 1, so a lone element is its own norm. An
    extreme of 0, or at either end of float32's range, makes that term NaN.
    """
    unit = reciprocal(abs(key))
    return key, unit, log2(abs(key) * unit)


@device
def _power(args: Value, pivot: Value, z: Value) -> Value:
    return exp2(np.float32(args.p) * (log2(abs(z) * pivot[1]) - pivot[2]))


_growth = device(lambda args, state: log2(state[1]) / np.float32(args.p))  # log2(norm / extreme)


@device
def _power_summary(args: Value, state: Value, g: Value) -> Value:
    _, unit, base = _logarithms(state[0], ONE)
    exponent = (np.float32(args.p) - ONE) * HALF
    return unit, base, exponent, exponent * _growth(args, state), provided(abs(g) < MOST_FACTOR, g)


@device
def _power_slope(args: Value, summary: Value, z: Value) -> Value:
    """g·sign(z)·(|z| / norm)^(p - 1). The power is taken in two halves, which g can then lift."""
    unit, base, exponent, shift, g = summary
    logarithm = log2(abs(z) * unit) - base
    half = exp2(exponent * logarithm - shift)
    # A ratio that left float32's range has an infinite logarithm, which makes this NaN.
    return select(z == ZERO, ZERO, g * half * copysign(half, z) + logarithm * ZERO)


_trusted = device(lambda squares: provided(squares >= LEAST_SQUARES, squares))

_ORDERS = {
    "count": _Order(device(lambda args, _, z: ZERO if z == ZERO else ONE), _total, _itself),
    "sum": _Order(device(lambda args, _, z: abs(z)), _total, _itself),
    "squares": _Order(
        device(lambda args, _, z: z * z),
        device(lambda args, _, sums, count: _trusted(sums[0])),
        device(lambda args, squares: sqrt(squares)),
        summarise=device(lambda args, squares, g: scaled(g, rsqrt(squares))),
        slope=device(lambda args, factor, z: z * factor),
        known=device(lambda args, out: _trusted(out * out)),
    ),
    "extreme": _Order(
        device(lambda args, key, z: select(abs(z) == abs(key), ONE, ZERO)),
        device(lambda args, key, sums, count: (key, sums[0])),
        device(lambda args, state: abs(state[0])),
        pivot=_extreme,
        summarise=device(
            lambda args, state, g: (abs(state[0]), g / state[1] if state[0] else ZERO)
        ),
        slope=device(lambda args, s, z: select(abs(z) == s[0], s[1] * copysign(ONE, z), ZERO)),
    ),
    "power": _Order(
        _power,
        device(lambda args, pivot, sums, count: (pivot[0], sums[0])),
        device(lambda args, state: abs(state[0]) * exp2(_growth(args, state))),
        pivot=lambda difference: _extreme(difference)._replace(finish=_logarithms),
        summarise=_power_summary,
        slope=_power_slope,
        known=device(lambda args, out: (provided(out >= TINY, _key(args, out)), ONE)),
        checked=True,
    ),
}

_DIFFERENCES = {False: device(lambda v: v[0]), True: device(lambda v: v[0] - v[1])}


def _folding(order: _Order, paired: bool, summarise: Function, **rest: Value) -> Quick:
    """The norm is of x - y if `paired`, and otherwise of x."""
    difference, term = _DIFFERENCES[paired], order.term
    return Quick(
        ("x", "y") if paired else ("x",),
        pivot=order.pivot(difference) if order.pivot else None,
        add=device(lambda args, pivot, sums, v: (sums[0] + term(args, pivot, difference(v)),)),
        state=order.state,
        summarise=summarise,
        **rest,
    )


def forward(kind: str, paired: bool) -> Quick:
    norm = _ORDERS[kind].norm
    conclude = device(lambda args, at, result: write(args.out, at, result))
    summarise = device(lambda args, row, state: norm(args, state))
    return _folding(_ORDERS[kind], paired, summarise, conclude=conclude)


def gradient(kind: str, paired: bool) -> Quick:
    order, difference = _ORDERS[kind], _DIFFERENCES[paired]
    summarise, slope, known = order.summarise, order.slope, order.known
    assert summarise is not None and slope is not None

    results = device(lambda value: (value, -value)) if paired else device(lambda value: (value,))

    @device
    def emit(args: Value, summary: Value, values: Value) -> Value:
        return results(slope(args, summary, difference(values)))

    return _folding(
        order,
        paired,
        device(lambda args, g, state: summarise(args, state, g)),
        start=device(lambda args, at: np.float32(args.sign) * read(args.out_grad, at)),
        known=known
        and device(lambda args, at: known(args, read(args.out, at) if args.has_out else NAN)),
        emit=emit,
        writes=("grad", "opposite?") if paired else ("grad",),
        floats=2 if paired or order.pivot else 1,
        checked=order.checked,
    )
