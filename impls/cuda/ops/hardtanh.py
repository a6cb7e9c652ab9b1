"""hardtanh."""

from typing import NamedTuple

import numpy as np

from ....spec.ops.hardtanh import HARDTANH
from ..backends import device
from ..call import Array, Call
from ..kernel import Data, Value
from ..launching import copy, fits, run
from ..plans import planned
from ..precision import Precision, nearest, rounded_down
from ..skeletons import over_rows
from ..steps import Steps
from ..tensor import Tensor


class ClipArgs(NamedTuple):
    out: Data
    x: Data
    low: float
    high: float


class GradArgs(NamedTuple):
    grad: Data
    x: Data
    out_grad: Data
    low: float
    high: float


def _forward(precision: Precision) -> Steps:
    real = precision.real

    @device
    def emit(args: ClipArgs, summary: Value, x: Value) -> Value:
        low, high = real(args.low), real(args.high)
        raised = low if x < low else x  # NaN fails both comparisons, and so stays.
        return high if raised > high else raised

    return Steps(("x",), ("out",), emit=emit, in_range=True)


def _gradient(precision: Precision) -> Steps:
    real = precision.real

    @device
    def emit(args: GradArgs, summary: Value, pair: Value) -> Value:
        x, g = pair
        return g if real(args.low) < x < real(args.high) else real(0)

    return Steps(("x", "out_grad"), ("grad",), emit=emit, in_range=True)


FORWARD = over_rows("hardtanh", ClipArgs, _forward)
GRADIENT = over_rows("hardtanh_grad", GradArgs, _gradient)


def _clip(call: Call, out: Tensor, t_min: float, t_max: float) -> Tensor:
    if out.size:
        low, high = (nearest(float(bound), call.dtype) for bound in (t_min, t_max))
        run(call.queue, FORWARD, out.shape, None, ClipArgs(out, call.tensor("x"), low, high))
    return out


@planned
def hardtanh(x: Array, t_min: float = -1.0, t_max: float = 1.0) -> Array:
    """Each element clipped to [t_min, t_max]."""
    call = Call(HARDTANH, {"x": x}, t_min=t_min, t_max=t_max)
    return call.result(_clip(call, call.empty_like("x"), t_min, t_max))


@planned
def hardtanh_(x: Array, t_min: float = -1.0, t_max: float = 1.0) -> Array:
    """Clip x in place, and return it."""
    call = Call(HARDTANH, {"x": x}, t_min=t_min, t_max=t_max)
    on_device, tensor = call.check_writable("x", x), call.tensor("x")
    if fits(tensor):
        _clip(call, tensor, t_min, t_max)
    else:
        copy(call.queue, _clip(call, call.empty(tensor.shape), t_min, t_max), tensor)
    if not on_device:
        np.copyto(x, call.queue.download(tensor))
    return x


@planned
def hardtanh_grad(x: Array, out_grad: Array, t_min: float = -1.0, t_max: float = 1.0) -> Array:
    """out_grad where x is strictly between the bounds, and 0 elsewhere."""
    call = Call(HARDTANH, {"x": x, "out_grad": out_grad}, t_min=t_min, t_max=t_max)
    g = call.out_grad()
    grad = call.empty_like("x")
    if grad.size:
        # Rounded outwards, the bounds compare with every x just as the exact ones do.
        low, high = rounded_down(float(t_min), call.dtype), -rounded_down(-float(t_max), call.dtype)
        run(call.queue, GRADIENT, g.shape, None, GradArgs(grad, call.tensor("x"), g, low, high))
    return call.result(grad)
