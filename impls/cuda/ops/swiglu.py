"""swiglu: silu(gate)·up, and both of its gradients in one pass."""

from typing import NamedTuple

from ....spec.ops import OPERATORS
from ..backends import device
from ..call import Array, Call, Wanted
from ..kernel import Data, Function, Value
from ..launching import run
from ..plans import planned
from ..precision import Precision
from ..skeletons import over_rows
from ..steps import Steps


class SwigluArgs(NamedTuple):
    out: Data
    gate: Data
    up: Data


class GradArgs(NamedTuple):
    gate_grad: Data
    up_grad: Data
    gate: Data
    up: Data
    out_grad: Data


def _sigmoids(precision: Precision) -> Function:
    """sigmoid(z) and sigmoid(-z) as wide numbers, with no cancellation in either tail."""
    widen, narrow, wide_exp = precision.widen, precision.narrow, precision.exp
    scale, real, scalar = precision.scale, precision.real, precision.scalar

    @device
    def sigmoids(z: Value) -> Value:
        tail = wide_exp(-abs(z))
        larger = widen(scalar(1) / (scalar(1) + narrow(tail)))
        smaller = scale(tail, larger)
        return (smaller, larger) if z < real(0) else (larger, smaller)

    return sigmoids


def _forward(precision: Precision) -> Steps:
    widen, multiply, product = precision.widen, precision.multiply, precision.product
    sigmoids = _sigmoids(precision)

    @device
    def emit(args: SwigluArgs, summary: Value, pair: Value) -> Value:
        gate, up = pair
        return product(multiply(widen(gate), sigmoids(gate)[0]), widen(up))

    return Steps(("gate", "up"), ("out",), emit=emit)


def _gradient(precision: Precision) -> Steps:
    widen, multiply, product = precision.widen, precision.multiply, precision.product
    narrow, scalar, sigmoids = precision.narrow, precision.scalar, _sigmoids(precision)

    @device
    def emit(args: GradArgs, summary: Value, values: Value) -> Value:
        gate, up, g = values
        sigmoid, complement = sigmoids(gate)
        scaled = multiply(widen(g), sigmoid)
        factor = widen(scalar(1) + gate * narrow(complement))  # silu's slope is sigmoid times this.
        return product(multiply(scaled, widen(up)), factor), product(scaled, widen(gate))

    return Steps(("gate", "up", "out_grad"), ("gate_grad?", "up_grad?"), emit=emit, batch=4)


FORWARD = over_rows("swiglu", SwigluArgs, _forward)
GRADIENT = over_rows("swiglu_grad", GradArgs, _gradient)


@planned
def swiglu(gate: Array, up: Array) -> Array:
    """gate·sigmoid(gate)·up."""
    call = Call(OPERATORS["swiglu"], {"gate": gate, "up": up})
    out = call.empty_like("gate")
    if out.size:
        args = SwigluArgs(out, call.tensor("gate"), call.tensor("up"))
        run(call.queue, FORWARD, out.shape, None, args)
    return call.result(out)


@planned
def swiglu_grad(
    gate: Array, up: Array, out_grad: Array, *, wrt: Wanted = None
) -> tuple[Array, Array]:
    """The gradients of gate and up, with None for one that `wrt` leaves out."""
    call = Call(OPERATORS["swiglu"], {"gate": gate, "up": up, "out_grad": out_grad})
    wanted, g = call.wanted(wrt), call.out_grad()
    gate_grad, up_grad = (call.empty_like("gate") if want else None for want in wanted)
    if g.size and any(wanted):
        args = GradArgs(gate_grad, up_grad, call.tensor("gate"), call.tensor("up"), g)
        run(call.queue, GRADIENT, g.shape, None, args)
    return call.result(gate_grad), call.result(up_grad)
