"""huber_loss."""

import math
from typing import NamedTuple

from ....spec.ops.huber_loss import HUBER_LOSS
from ..backends import device
from ..call import Array, Call, Wanted
from ..kernel import Data, Value
from ..launching import run
from ..plans import planned
from ..precision import Precision, rounded_down
from ..skeletons import over_rows
from ..steps import Steps
from ..tensor import FLOAT32, FLOAT64, DType


class LossArgs(NamedTuple):
    out: Data
    residual: Data
    input: Data
    label: Data
    threshold: float
    head: float
    tail: float
    half: float


class GradArgs(NamedTuple):
    grad: Data  # Of label if sign is 1, and of input if it is -1.
    opposite: Data
    input: Data
    label: Data
    out_grad: Data
    sign: float
    threshold: float
    head: float
    tail: float


def _forward(precision: Precision) -> Steps:
    real = precision.real

    @device
    def emit(args: LossArgs, summary: Value, pair: Value) -> Value:
        r = pair[1] - pair[0]
        linear = (abs(r) - real(args.half)) * real(args.head) * real(args.tail)
        return real(0.5) * r * r if abs(r) <= real(args.threshold) else linear, r

    return Steps(("input", "label"), ("out", "residual"), emit=emit, in_range=True)


def _gradient(precision: Precision) -> Steps:
    real = precision.real

    @device
    def emit(args: GradArgs, summary: Value, values: Value) -> Value:
        r, g = values[1] - values[0], real(args.sign) * values[2]
        linear = (g if r > real(0) else -g) * real(args.head) * real(args.tail)
        value = linear if abs(r) > real(args.threshold) else g * r
        return value, -value

    reads = "input", "label", "out_grad"
    return Steps(reads, ("grad", "opposite?"), emit=emit, batch=4, in_range=True)


FORWARD = over_rows("huber_loss", LossArgs, _forward)
GRADIENT = over_rows("huber_loss_grad", GradArgs, _gradient)

_TINY = 2.0**-126


def _delta(delta: float, dtype: DType) -> tuple[float, float, float]:
    """The last residual that is quadratic, and delta as a product of two normal numbers.

    A delta that float32 cannot hold may still give a float32 result.
    """
    if dtype == FLOAT64:
        return delta, delta, 1.0
    tail = 1.0 if delta >= _TINY else max(2.0 ** (math.frexp(delta)[1] // 2), _TINY)
    return rounded_down(delta, FLOAT32), max(delta / tail, _TINY), tail


@planned
def huber_loss(input: Array, label: Array, delta: float = 1.0) -> tuple[Array, Array]:
    """The Huber loss of each element, and the residual, label - input."""
    call = Call(HUBER_LOSS, {"input": input, "label": label}, delta=delta)
    out, residual = call.empty_like("input"), call.empty_like("input")
    if out.size:
        threshold, head, tail = _delta(float(delta), call.dtype)
        half = min(float(delta) / 2, threshold)  # Finite, so that an infinite residual stays so.
        tensors = out, residual, call.tensor("input"), call.tensor("label")
        run(call.queue, FORWARD, out.shape, None, LossArgs(*tensors, threshold, head, tail, half))
    return call.result(out), call.result(residual)


@planned
def huber_loss_grad(
    input: Array, label: Array, out_grad: Array, delta: float = 1.0, *, wrt: Wanted = None
) -> tuple[Array, Array]:
    """The gradients of input and label, with None for one that `wrt` leaves out."""
    call = Call(HUBER_LOSS, {"input": input, "label": label, "out_grad": out_grad}, delta=delta)
    wanted, g = call.wanted(wrt), call.out_grad()
    input_grad, label_grad = (call.empty_like("input") if want else None for want in wanted)
    if g.size and any(wanted):
        grads = (input_grad, label_grad) if wanted[0] else (label_grad, None)
        tensors = call.tensor("input"), call.tensor("label"), g
        sign = -1.0 if wanted[0] else 1.0
        args = GradArgs(*grads, *tensors, sign, *_delta(float(delta), call.dtype))
        run(call.queue, GRADIENT, g.shape, None, args)
    return call.result(input_grad), call.result(label_grad)
