"""softmax: one kernel folds a row and then scales it, while the row is still in cache."""

from typing import NamedTuple

from ....spec.ops import OPERATORS
from ..backends import device, exp
from ..call import Array, Call
from ..exponentials import Extra, exponential_sum, first_value, only_value
from ..kernel import Data, Value
from ..launching import along, run
from ..plans import planned
from ..precision import ONE, Precision
from ..skeletons import over_rows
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


FORWARD = over_rows("softmax", SoftmaxArgs, _forward)
GRADIENT = over_rows("softmax_grad", GradArgs, _gradient)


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
