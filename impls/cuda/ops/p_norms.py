"""l1_norm, p_norm and dist: each is the norm of x - y, with y absent from the first two."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ....spec.ops.dist import DIST
from ....spec.ops.l1_norm import L1_NORM
from ....spec.ops.p_norm import P_NORM
from ....spec.shapes import broadcast
from ..backends import device, read, write
from ..call import Array, Call, Wanted
from ..kernel import Data, Scratch, Value
from ..launching import along, run
from ..orders import ORDERS, describe
from ..plans import FirstElement, planned
from ..precision import Precision
from ..skeletons import load_state, over_rows
from ..steps import Steps, summing
from ..tensor import Ints, Tensor

# The slopes of these orders do not depend on the norm.
_LOCAL = ("count", "sum")
_OPERANDS = ("x", "y?")


class NormArgs(NamedTuple):
    x: Data
    y: Data
    out: Data
    p: float
    rate: float
    direction: float


class GradArgs(NamedTuple):
    grad: Data  # Of x if sign is 1, and of y if it is -1.
    opposite: Data
    x: Data
    y: Data
    out_grad: Data
    sign: float
    p: float
    rate: float
    direction: float


class SummedArgs(NamedTuple):
    x: Data
    y: Data
    out_grad: Data
    grad: Data
    state: Scratch
    sign: float
    p: float
    rate: float
    direction: float


def _forward(kind: str, precision: Precision) -> Steps:
    order = ORDERS[kind](precision)
    norm = order.norm

    @device
    def conclude(args: NormArgs, row: Value, at: Value, state: Value) -> None:
        write(args.out, at, norm(args, state))

    return Steps(_OPERANDS, fold=order.fold, conclude=conclude, batch=order.batch)


def _gradient(kind: str, precision: Precision) -> Steps:
    order, real = ORDERS[kind](precision), precision.real
    summarise_order, slope = order.summarise, order.slope

    @device
    def summarise(args: GradArgs, at: Value, state: Value) -> Value:
        return summarise_order(args, state, real(args.sign) * read(args.out_grad, at))

    @device
    def emit(args: GradArgs, summary: Value, pair: Value) -> Value:
        value = slope(args, summary, pair[0] - pair[1])
        return value, -value

    return Steps(
        _OPERANDS,
        ("grad", "opposite?"),
        fold=None if kind in _LOCAL else order.fold,
        summarise=summarise,
        emit=emit,
        batch=order.batch,
        in_range=kind in _LOCAL,
    )


def _summed(kind: str, precision: Precision) -> Steps:
    """The gradient of an operand that was broadcast: a row is all the uses of one element."""
    order, real, local = ORDERS[kind](precision), precision.real, kind in _LOCAL
    summarise, slope = order.summarise, order.slope
    widen, narrow, identity = precision.widen, precision.narrow, order.fold.identity

    @device
    def start(args: SummedArgs, at: Value, length: int) -> Value:
        state = identity if local else load_state((args.state, 0), identity)
        return summarise(args, state, real(args.sign) * read(args.out_grad, at)), length

    @device
    def term(args: SummedArgs, summary: Value, pair: Value) -> Value:
        return widen(slope(args, summary, pair[0] - pair[1]))

    @device
    def conclude(args: SummedArgs, summary: Value, at: Value, state: Value) -> None:
        write(args.grad, at, narrow(state))

    fold = summing(precision, term)
    return Steps(("x", "y"), start=start, fold=fold, conclude=conclude, batch=order.batch)


FORWARD = {kind: over_rows(f"p_norm_{kind}", NormArgs, partial(_forward, kind)) for kind in ORDERS}
GRADIENT = {
    kind: over_rows(f"p_norm_grad_{kind}", GradArgs, partial(_gradient, kind)) for kind in ORDERS
}
SUMMED = {
    kind: over_rows(f"dist_grad_{kind}", SummedArgs, partial(_summed, kind))
    for kind in ORDERS
    if kind != "count"
}


def _norm(
    call: Call, shape: Ints, axes: Ints | None, p: float, out: Tensor | None
) -> Tensor | None:
    """Write the norm to `out`. With no `out`, return the fold's state."""
    kind, rate, direction = describe(p)
    y = call.tensor("y") if call.has("y") else None
    args = NormArgs(call.tensor("x"), y, out, p, rate, direction)
    return run(call.queue, FORWARD[kind], shape, axes, args, keep=out is None)


def _slopes(
    call: Call,
    axes: Ints | None,
    p: float,
    out_grad: Tensor,
    x_grad: Tensor | None,
    y_grad: Tensor | None = None,
    state: Tensor | None = None,
) -> None:
    """Write the gradients of operands that were not broadcast."""
    kind, rate, direction = describe(p)
    x, y = call.tensor("x"), call.tensor("y") if call.has("y") else None
    grad, opposite, sign = (y_grad, None, -1.0) if x_grad is None else (x_grad, y_grad, 1.0)
    if grad is not None and grad.size:
        args = GradArgs(grad, opposite, x, y, out_grad, sign, p, rate, direction)
        run(call.queue, GRADIENT[kind], grad.shape, axes, args, state=state)


@planned
def l1_norm(x: Array) -> Array:
    """The sum of the magnitudes of all elements, as a 0-d array."""
    return _l1_norm(Call(L1_NORM, {"x": x}))


def _l1_norm(call: Call) -> Array:
    out = call.empty(())
    _norm(call, call.tensor("x").shape, None, 1.0, out)
    return call.result(out)


@planned
def l1_norm_(x: Array) -> Array:
    """Store l1_norm(x) in x's first element, and return a 0-d view of that element."""
    call = Call(L1_NORM, {"x": x})
    on_device, tensor = call.check_writable("x", x), call.tensor("x")
    if not tensor.size:
        return _l1_norm(call)
    # The one thread that writes does so after the last barrier or launch, so every read is done.
    _norm(call, tensor.shape, None, 1.0, tensor.view(()))
    if on_device:
        return FirstElement(tensor)
    first = x[(0,) * x.ndim + (...,)]
    np.copyto(first, call.queue.download(tensor.view(())))
    return first


@planned
def l1_norm_grad(x: Array, out_grad: Array) -> Array:
    """out_grad · sign(x)."""
    call = Call(L1_NORM, {"x": x, "out_grad": out_grad})
    g = call.out_grad()
    grad = call.empty_like("x")
    _slopes(call, None, 1.0, g, grad)
    return call.result(grad)


def _axes(shape: Ints, axis: int, asvector: bool) -> Ints | None:
    return None if asvector else along(shape, axis)


def _by_row(tensor: Tensor, axes: Ints | None, keepdim: bool) -> Tensor:
    """A tensor shaped like the result, made to broadcast along the reduced axis."""
    if axes is None:
        return tensor.view(())
    return tensor if keepdim else tensor.insert_axis(axes[0])


@planned
def p_norm(
    x: Array,
    porder: float = 2.0,
    axis: int = -1,
    epsilon: float = 1e-12,
    keepdim: bool = False,
    asvector: bool = False,
) -> Array:
    """The norm of order `porder` along `axis`, or of all elements with `asvector`."""
    call = Call(
        P_NORM, {"x": x},
        porder=porder, axis=axis, epsilon=epsilon, keepdim=keepdim, asvector=asvector,
    )  # fmt: skip
    shape, out = call.tensor("x").shape, call.empty(call.outputs[0])
    axes = _axes(shape, axis, asvector)
    if out.size:
        _norm(call, shape, axes, float(porder), _by_row(out, axes, keepdim))
    return call.result(out)


@planned
def p_norm_grad(
    x: Array,
    out_grad: Array,
    porder: float = 2.0,
    axis: int = -1,
    epsilon: float = 1e-12,
    keepdim: bool = False,
    asvector: bool = False,
) -> Array:
    """The gradient of p_norm with respect to x."""
    call = Call(
        P_NORM, {"x": x, "out_grad": out_grad},
        porder=porder, axis=axis, epsilon=epsilon, keepdim=keepdim, asvector=asvector,
    )  # fmt: skip
    g = call.out_grad()
    grad = call.empty_like("x")
    axes = _axes(grad.shape, axis, asvector)
    _slopes(call, axes, float(porder), _by_row(g, axes, keepdim), grad)
    return call.result(grad)


def _common_shape(call: Call) -> Ints:
    x, y = call.tensor("x").shape, call.tensor("y").shape
    return x if x == y else tuple(map(int, broadcast(x, y)))


@planned
def dist(x: Array, y: Array, p: float = 2.0) -> Array:
    """The p-norm of x - y over all elements, with broadcasting, as a 0-d array."""
    call = Call(DIST, {"x": x, "y": y}, p=p)
    out = call.empty(())
    _norm(call, _common_shape(call), None, float(p), out)
    return call.result(out)


@planned
def dist_grad(
    x: Array, y: Array, out_grad: Array, p: float = 2.0, *, wrt: Wanted = None
) -> tuple[Array, Array]:
    """The gradients of dist with respect to x and y, with None for one that `wrt` leaves out."""
    call = Call(DIST, {"x": x, "y": y, "out_grad": out_grad}, p=p)
    wanted, g, p = call.wanted(wrt), call.out_grad(), float(p)
    shape, operands = _common_shape(call), (call.tensor("x"), call.tensor("y"))
    grads = [
        None if not want else call.empty_like(name) if t.shape == shape else call.empty(t.shape)
        for name, t, want in zip(("x", "y"), operands, wanted, strict=True)
    ]
    spread = [t.size != t.broadcast(shape).size for t in operands]
    state = None
    if any(spread) and describe(p)[0] not in _LOCAL:
        state = _norm(call, shape, None, p, None)
    direct = [
        None if s or t is None else t.broadcast(shape) for t, s in zip(grads, spread, strict=True)
    ]
    _slopes(call, None, p, g, direct[0], direct[1], state)
    for grad, was_spread, sign in zip(grads, spread, (1.0, -1.0), strict=True):
        if was_spread and grad is not None and grad.size:
            _sum_slopes(call, shape, p, g, grad, sign, state)
    return call.result(grads[0]), call.result(grads[1])


def _sum_slopes(
    call: Call,
    shape: Ints,
    p: float,
    out_grad: Tensor,
    grad: Tensor,
    sign: float,
    state: Tensor | None,
) -> None:
    kind, rate, direction = describe(p)
    if kind == "count":  # Zeros, whatever the kernel reads.
        args = GradArgs(grad, None, out_grad, None, out_grad, sign, p, rate, direction)
        run(call.queue, GRADIENT[kind], grad.shape, None, args)
        return
    grad = grad.view((1,) * (len(shape) - len(grad.shape)) + grad.shape)
    kept = [axis for axis, size in enumerate(shape) if grad.shape[axis] == size]
    order = kept + [axis for axis in range(len(shape)) if axis not in kept]
    x, y = (call.tensor(name).broadcast(shape).permute(order) for name in ("x", "y"))
    summed = SummedArgs(x, y, out_grad, grad.permute(order), state, sign, p, rate, direction)
    run(call.queue, SUMMED[kind], x.shape, tuple(range(len(kept), len(shape))), summed)
