"""l1_norm, p_norm and dist: each is the norm of x - y, with y absent from the first two."""

import numpy as np

from ....spec.ops.dist import DIST
from ....spec.ops.l1_norm import L1_NORM
from ....spec.ops.p_norm import P_NORM
from ....spec.shapes import broadcast
from ..call import Array, Call, Wanted
from ..launching import along, run
from ..orders import describe
from ..plans import FirstElement, planned
from ..tensor import FLOAT32, Ints, Tensor
from .p_norm_kernels import FORWARD, GRADIENT, LOCAL, SUMMED, GradArgs, NormArgs, SummedArgs

_MOST_GAIN = 4  # A gradient multiplies the error of a given `out` by p - 1.


def _norm(call: Call, shape: Ints, axes: Ints | None, p: float, out: Tensor) -> None:
    y = call.tensor("y") if call.has("y") else None
    args = NormArgs(call.tensor("x"), y, out, p, *describe(p)[1:])
    run(call.queue, FORWARD.choose(p, y is not None), shape, axes, args)


def _given_out(call: Call, p: float) -> Tensor | None:
    """The forward result, if it was given and its rounding would not matter."""
    if not call.has("out"):
        return None
    out = call.tensor("out")
    return out if out.dtype == FLOAT32 and abs(p - 1) <= _MOST_GAIN else None


def _slope_arguments(call: Call, p: float, out_grad: Tensor, out: Tensor | None) -> GradArgs:
    """With no gradient to write, as yet."""
    x, y = call.tensor("x"), call.tensor("y") if call.has("y") else None
    return GradArgs(None, None, x, y, out_grad, out, int(out is not None), 1.0, p, *describe(p)[1:])


def _slopes(
    call: Call,
    axes: Ints | None,
    args: GradArgs,
    x_grad: Tensor | None,
    y_grad: Tensor | None = None,
    state: Tensor | None = None,
) -> None:
    """Write the gradients of operands that were not broadcast."""
    grad, opposite, sign = (y_grad, None, -1.0) if x_grad is None else (x_grad, y_grad, 1.0)
    if grad is not None and grad.size:
        args = args._replace(grad=grad, opposite=opposite, sign=sign)
        run(call.queue, GRADIENT.choose(args.p, call.has("y")), grad.shape, axes, args, state=state)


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
    _slopes(call, None, _slope_arguments(call, 1.0, g, None), grad)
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
    *,
    out: Array = None,
) -> Array:
    """The gradient of x. The forward pass's `out` saves reading a long float32 row twice."""
    call = Call(
        P_NORM, {"x": x, "out_grad": out_grad, "out": out},
        porder=porder, axis=axis, epsilon=epsilon, keepdim=keepdim, asvector=asvector,
    )  # fmt: skip
    g = call.out_grad()
    grad = call.empty_like("x")
    axes = _axes(grad.shape, axis, asvector)
    known = _given_out(call, p := float(porder))
    args = _slope_arguments(
        call, p, _by_row(g, axes, keepdim), known and _by_row(known, axes, keepdim)
    )
    _slopes(call, axes, args, grad)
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
    x: Array, y: Array, out_grad: Array, p: float = 2.0, *, wrt: Wanted = None, out: Array = None
) -> tuple[Array, Array]:
    """The gradients of dist with respect to x and y, with None for one that `wrt` leaves out.

    The forward pass's `out` saves reading large float32 operands twice.
    """
    call = Call(DIST, {"x": x, "y": y, "out_grad": out_grad, "out": out}, p=p)
    wanted, g, p = call.wanted(wrt), call.out_grad(), float(p)
    shape, operands = _common_shape(call), (call.tensor("x"), call.tensor("y"))
    grads = [
        None if not want else call.empty_like(name) if t.shape == shape else call.empty(t.shape)
        for name, t, want in zip(("x", "y"), operands, wanted, strict=True)
    ]
    spread = [t.size != t.broadcast(shape).size for t in operands]
    known = _given_out(call, p)
    args, state = _slope_arguments(call, p, g, known and known.view(())), None
    if any(spread) and describe(p)[0] not in LOCAL:
        state = run(call.queue, GRADIENT.choose(p, True), shape, None, args, keep=True)
    direct = [
        None if s or t is None else t.broadcast(shape) for t, s in zip(grads, spread, strict=True)
    ]
    _slopes(call, None, args, direct[0], direct[1], state)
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
        args = GradArgs(grad, None, out_grad, None, out_grad, None, 0, sign, p, rate, direction)
        run(call.queue, GRADIENT.choose(p, False), grad.shape, None, args)
        return
    grad = grad.view((1,) * (len(shape) - len(grad.shape)) + grad.shape)
    kept = [axis for axis, size in enumerate(shape) if grad.shape[axis] == size]
    order = kept + [axis for axis in range(len(shape)) if axis not in kept]
    x, y = (call.tensor(name).broadcast(shape).permute(order) for name in ("x", "y"))
    summed = SummedArgs(x, y, out_grad, grad.permute(order), state, sign, p, rate, direction)
    run(call.queue, SUMMED[kind], x.shape, tuple(range(len(kept), len(shape))), summed)
