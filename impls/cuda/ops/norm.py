"""norm: one kernel folds a row and then scales it, while the row is still in cache."""

from typing import NamedTuple

from ....spec.ops.norm import NORM
from ..backends import device, read, write
from ..call import Array, Call
from ..kernel import Data, Value
from ..launching import run
from ..precision import NOTHING, ONE, ZERO, Precision
from ..skeletons import over_rows
from ..steps import Fold, Steps
from ..tensor import Ints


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
    widen, narrow, add = precision.widen, precision.narrow, precision.add
    multiply, divide, root = precision.multiply, precision.divide, precision.root

    @device
    def term(args: NormArgs, row: Value, x: Value) -> Value:
        return multiply(widen(x), widen(x))

    @device
    def conclude(args: NormArgs, row: Value, at: Value, squares: Value) -> None:
        if args.has_norm:
            write(args.norm, at, narrow(root(add(squares, widen(args.epsilon)))))

    @device
    def summarise(args: NormArgs, at: Value, squares: Value) -> Value:
        return divide((ONE, ZERO), root(add(squares, widen(args.epsilon))))

    @device
    def emit(args: NormArgs, inverse: Value, at: Value, x: Value) -> None:
        write(args.out, at, narrow(multiply(widen(x), inverse)))

    fetch = device(lambda args, row, at: read(args.x, at))
    fold = Fold(NOTHING, term, device(lambda args, a, b: add(a, b)))
    return Steps(fetch, fold=fold, conclude=conclude, summarise=summarise, emit=emit)


def _gradient(precision: Precision) -> Steps:
    """(g - x·Σxg / norm²) / norm. The state is Σx² and then Σxg."""
    widen, narrow, add = precision.widen, precision.narrow, precision.add
    multiply, divide, root = precision.multiply, precision.divide, precision.root

    @device
    def term(args: GradArgs, row: Value, pair: Value) -> Value:
        x = widen(pair[0])
        return multiply(x, x) + multiply(x, widen(pair[1]))

    @device
    def merge(args: GradArgs, a: Value, b: Value) -> Value:
        return add(a[:2], b[:2]) + add(a[2:], b[2:])

    @device
    def summarise(args: GradArgs, at: Value, state: Value) -> Value:
        squares = add(state[:2], widen(args.epsilon))
        return divide((-state[2], state[3]), squares), divide((ONE, ZERO), root(squares))

    @device
    def emit(args: GradArgs, summary: Value, at: Value, pair: Value) -> None:
        projection, inverse = summary
        rest = add(widen(pair[1]), multiply(widen(pair[0]), projection))
        write(args.grad, at, narrow(multiply(rest, inverse)))

    fetch = device(lambda args, row, at: (read(args.x, at), read(args.out_grad, at)))
    return Steps(fetch, fold=Fold(NOTHING + NOTHING, term, merge), summarise=summarise, emit=emit)


FORWARD = over_rows("norm", NormArgs, _forward)
GRADIENT = over_rows("norm_grad", GradArgs, _gradient)


def _axes(shape: Ints, axis: int) -> Ints | None:
    return (int(axis) % len(shape),) if shape else None


def norm(
    x: Array, axis: int = -1, epsilon: float = 1e-10, is_test: bool = False
) -> tuple[Array, Array]:
    """x divided by sqrt(Σx² + epsilon) along `axis`, and that divisor, or None with `is_test`."""
    call = Call(NORM, {"x": x}, axis=axis, epsilon=epsilon, is_test=is_test)
    out, lengths = call.empty_like("x"), None if is_test else call.empty(call.outputs[1])
    if out.size or (lengths is not None and lengths.size):
        args = NormArgs(out, call.tensor("x"), lengths, int(not is_test), float(epsilon))
        run(call.queue, FORWARD, out.shape, _axes(out.shape, axis), args)
    return call.result(out), call.result(lengths)


def norm_grad(
    x: Array, out_grad: Array, axis: int = -1, epsilon: float = 1e-10, is_test: bool = False
) -> Array:
    """The gradient of norm's first output with respect to x."""
    call = Call(NORM, {"x": x, "out_grad": out_grad}, axis=axis, epsilon=epsilon, is_test=is_test)
    g = call.out_grad()
    grad = call.empty_like("x")
    if grad.size:
        args = GradArgs(grad, call.tensor("x"), g, float(epsilon))
        run(call.queue, GRADIENT, grad.shape, _axes(grad.shape, axis), args)
    return call.result(grad)
