"""norm: one kernel folds a row and then scales it, while the row is still in cache."""

from typing import NamedTuple

from ....spec.ops.norm import NORM
from ..backends import device, write
from ..call import Array, Call
from ..kernel import Data, Value
from ..launching import along, run
from ..plans import planned
from ..precision import ONE, Precision
from ..skeletons import over_rows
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


FORWARD = over_rows("norm", NormArgs, _forward)
GRADIENT = over_rows("norm_grad", GradArgs, _gradient)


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
