"""softmax: one kernel folds a row and then scales it."""

from typing import NamedTuple

import numpy as np

from ....spec.ops import OPERATORS
from ..backends import device, exp, reciprocal
from ..call import Array, Call
from ..exponentials import Extra, exponential_sum, first_value, only_value
from ..held.exponentials import TOP, add_exponential, exponential, plain_state, root_of_exponential
from ..held.quick import MOST_FACTOR, Quick
from ..held.skeleton import over_held_rows
from ..kernel import Data, Value
from ..launching import along, run
from ..plans import planned
from ..precision import ONE, Precision
from ..steps import Steps


class SoftmaxArgs(NamedTuple):
    out: Data
    x: Data


class GradArgs(NamedTuple):
    grad: Data
    x: Data
    out_grad: Data


def _forward(precision: Precision) -> Steps:
    real = precision.real
    return Steps(
        ("x",),
        ("out",),
        fold=exponential_sum(precision, only_value),
        summarise=device(lambda args, at, state: (real(state[0]), real(1) / real(state[1]))),
        emit=device(lambda args, summary, x: exp(x - summary[0]) * summary[1]),
        in_range=True,
    )


def _gradient(precision: Precision) -> Steps:
    """y·(g - Σyg), where y is the softmax. The fold's extra is Σ exp(x - top)·g."""
    widen, subtract, wide_exp = precision.widen, precision.subtract, precision.exp
    multiply, product, divide = precision.multiply, precision.product, precision.divide

    @device
    def summarise(args: GradArgs, at: Value, state: Value) -> Value:
        top, total, weighted = state
        return top, widen(ONE / total), divide(weighted, widen(total))

    @device
    def emit(args: GradArgs, summary: Value, pair: Value) -> Value:
        top, inverse, mean = summary
        return product(multiply(wide_exp(pair[0] - top), inverse), subtract(widen(pair[1]), mean))

    weighted = Extra(
        precision.zero,
        term=device(lambda top, pair: multiply(wide_exp(pair[0] - top), widen(pair[1]))),
        add=precision.add,
        rebase=device(lambda total, old, new: multiply(total, wide_exp(old - new))),
    )
    fold = exponential_sum(precision, first_value, weighted)
    return Steps(("x", "out_grad"), ("grad",), fold=fold, summarise=summarise, emit=emit)


_QUICK_FORWARD = Quick(
    ("x",),
    writes=("out",),
    pivot=TOP,
    add=add_exponential,
    state=plain_state,
    summarise=device(lambda args, row, state: (state[0], reciprocal(state[1]))),
    emit=device(lambda args, summary, values: (exponential(values[0], summary[0]) * summary[1],)),
)

# Times this, an out_grad of MOST_FACTOR or more overflows, and its row is done again.
_STRETCH = np.float32(2.0**128 / float(MOST_FACTOR))


@device
def _add_weighted(args: GradArgs, top: Value, sums: Value, pair: Value) -> Value:
    root = root_of_exponential(pair[0], top)
    return sums[0] + root * root, sums[1] + pair[1] * root * root


@device
def _summarise_gradient(args: GradArgs, row: Value, state: Value) -> Value:
    top, total, weighted = state
    inverse = reciprocal(total)
    return top, inverse / _STRETCH, weighted * inverse * _STRETCH


@device
def _slope(args: GradArgs, summary: Value, pair: Value) -> Value:
    top, inverse, mean = summary
    root = root_of_exponential(pair[0], top)
    return ((pair[1] * _STRETCH - mean) * inverse * root * root,)


_QUICK_GRADIENT = Quick(
    ("x", "out_grad"),
    pivot=TOP,
    sums=2,
    add=_add_weighted,
    state=device(lambda args, top, sums, count: (top, sums[0], sums[1])),
    summarise=_summarise_gradient,
    emit=_slope,
    checked=True,
    writes=("grad",),
    floats=2,
)

FORWARD = over_held_rows("softmax", SoftmaxArgs, _forward, _QUICK_FORWARD)
GRADIENT = over_held_rows("softmax_grad", GradArgs, _gradient, _QUICK_GRADIENT)


@planned
def softmax(x: Array, axis: int = -1) -> Array:
    """exp(x) divided by its sum along `axis`."""
    call = Call(OPERATORS["softmax"], {"x": x}, axis=axis)
    out = call.empty_like("x")
    if out.size:
        args = SoftmaxArgs(out, call.tensor("x"))
        run(call.queue, FORWARD, out.shape, along(out.shape, axis), args)
    return call.result(out)


@planned
def softmax_grad(x: Array, out_grad: Array, axis: int = -1) -> Array:
    """The gradient of softmax with respect to x."""
    call = Call(OPERATORS["softmax"], {"x": x, "out_grad": out_grad}, axis=axis)
    g = call.out_grad()
    grad = call.empty_like("x")
    if grad.size:
        args = GradArgs(grad, call.tensor("x"), g)
        run(call.queue, GRADIENT, grad.shape, along(grad.shape, axis), args)
    return call.result(grad)
