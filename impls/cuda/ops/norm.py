"""norm: one kernel folds a row and then scales it."""

from typing import NamedTuple

import numpy as np

from ....spec.ops.norm import NORM
from ..backends import device, sqrt, write
from ..call import Array, Call
from ..held import moments, quick
from ..held.moments import DROP, LIFT, inverse_deviation, trusted
from ..held.quick import Quick
from ..held.skeleton import over_held_rows
from ..kernel import Data, Value
from ..launching import along, run
from ..plans import planned
from ..precision import ONE, Precision
from ..steps import Steps, summing, summing_pairs


class NormArgs(NamedTuple):
    out: Data
    x: Data
    norm: Data
    has_norm: int
    epsilon: float


class GradArgs(NamedTuple):
    grad: Data
    x: Data
    out_grad: Data
    epsilon: float


def _forward(precision: Precision) -> Steps:
    widen, narrow, add, product = (
        precision.widen,
        precision.narrow,
        precision.add,
        precision.product,
    )
    multiply, divide, root = precision.multiply, precision.divide, precision.root

    @device
    def conclude(args: NormArgs, row: Value, at: Value, squares: Value) -> None:
        if args.has_norm:
            write(args.norm, at, narrow(root(add(squares, widen(args.epsilon)))))

    @device
    def summarise(args: NormArgs, at: Value, squares: Value) -> Value:
        return divide(widen(ONE), root(add(squares, widen(args.epsilon))))

    fold = summing(precision, device(lambda args, row, x: multiply(widen(x), widen(x))))
    emit = device(lambda args, inverse, x: product(widen(x), inverse))
    return Steps(("x",), ("out",), fold=fold, conclude=conclude, summarise=summarise, emit=emit)


def _gradient(precision: Precision) -> Steps:
    """(g - x·Σxg / norm²) / norm. The state is Σx² and Σxg."""
    widen, add, subtract = precision.widen, precision.add, precision.subtract
    multiply, divide, root = precision.multiply, precision.divide, precision.root
    product = precision.product

    @device
    def term(args: GradArgs, row: Value, pair: Value) -> Value:
        x = widen(pair[0])
        return multiply(x, x), multiply(x, widen(pair[1]))

    @device
    def summarise(args: GradArgs, at: Value, state: Value) -> Value:
        squares = add(state[0], widen(args.epsilon))
        return divide(state[1], squares), divide(widen(ONE), root(squares))

    @device
    def emit(args: GradArgs, summary: Value, pair: Value) -> Value:
        projection, inverse = summary
        return product(subtract(widen(pair[1]), multiply(widen(pair[0]), projection)), inverse)

    fold = summing_pairs(precision, term)
    return Steps(("x", "out_grad"), ("grad",), fold=fold, summarise=summarise, emit=emit)


@device
def _summarise(args: NormArgs, row: Value, squares: Value) -> Value:
    return inverse_deviation(squares, quick.ONE, args.epsilon), squares


@device
def _keep_norm(args: NormArgs, at: Value, summary: Value) -> None:
    if args.has_norm:
        write(args.norm, at, sqrt(summary[1] + np.float32(args.epsilon)))


_QUICK_FORWARD = Quick(
    ("x",),
    writes=("out",),
    add=device(lambda args, _, sums, values: (sums[0] + values[0] * values[0],)),
    state=device(lambda args, _, sums, count: trusted(sums[0], quick.ONE, args.epsilon)),
    summarise=_summarise,
    conclude=_keep_norm,
    emit=device(lambda args, summary, values: (values[0] * summary[0],)),
)


@device
def _summarise_gradient(args: GradArgs, row: Value, state: Value) -> Value:
    inverse = inverse_deviation(state[0], quick.ONE, args.epsilon)
    return state[1] * inverse * inverse, inverse * DROP


_QUICK_GRADIENT = Quick(
    ("x", "out_grad"),
    sums=2,
    add=device(lambda args, _, sums, v: (sums[0] + v[0] * v[0], sums[1] + v[1] * LIFT * v[0])),
    state=device(lambda args, _, sums, n: (trusted(sums[0], quick.ONE, args.epsilon), sums[1])),
    summarise=_summarise_gradient,
    emit=device(lambda args, summary, v: ((v[1] * LIFT - v[0] * summary[0]) * summary[1],)),
    conversions=moments.conversions(is_centred=False),
    checked=True,
    writes=("grad",),
    floats=2,
)

FORWARD = over_held_rows("norm", NormArgs, _forward, _QUICK_FORWARD)
GRADIENT = over_held_rows("norm_grad", GradArgs, _gradient, _QUICK_GRADIENT)


@planned
def norm(
    x: Array, axis: int = -1, epsilon: float = 1e-10, is_test: bool = False
) -> tuple[Array, Array]:
    """x divided by sqrt(Σx² + epsilon) along `axis`, and that divisor, or None with `is_test`."""
    call = Call(NORM, {"x": x}, axis=axis, epsilon=epsilon, is_test=is_test)
    out, lengths = call.empty_like("x"), None if is_test else call.empty(call.outputs[1])
    if out.size or (lengths is not None and lengths.size):
        args = NormArgs(out, call.tensor("x"), lengths, int(not is_test), float(epsilon))
        run(call.queue, FORWARD, out.shape, along(out.shape, axis), args)
    return call.result(out), call.result(lengths)


@planned
def norm_grad(
    x: Array, out_grad: Array, axis: int = -1, epsilon: float = 1e-10, is_test: bool = False
) -> Array:
    """The gradient of norm's first output with respect to x."""
    call = Call(NORM, {"x": x, "out_grad": out_grad}, axis=axis, epsilon=epsilon, is_test=is_test)
    g = call.out_grad()
    grad = call.empty_like("x")
    if grad.size:
        args = GradArgs(grad, call.tensor("x"), g, float(epsilon))
        run(call.queue, GRADIENT, grad.shape, along(grad.shape, axis), args)
    return call.result(grad)
