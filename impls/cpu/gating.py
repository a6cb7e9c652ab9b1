"""swiglu."""

from collections.abc import Callable, Iterable

from numpy.typing import ArrayLike

from ...spec.ops import OPERATORS
from ...spec.validation import check_out_grad
from .buffers import Array, allocator
from .calls import Layout, check, memoised, tensor, wanted
from .native import gates, sweeps
from .native.compiling import address
from .native.flags import flag_fields
from .native.formats import CODES
from .native.records import OPPOSITE, OTHER, RESULT, X, Y
from .tiling import dense, memory_order, planned


def swiglu(gate: ArrayLike, up: ArrayLike) -> Array:
    """silu(gate) · up."""
    gate, gate_layout = tensor(gate)
    up, up_layout = tensor(up)
    run, new = _plan(gate_layout, up_layout, None, False)
    run(gate, up, None, out := new())
    return out


def swiglu_grad(
    gate: ArrayLike, up: ArrayLike, out_grad: ArrayLike, *, wrt: Iterable[str] | None = None
) -> tuple[Array | None, Array | None]:
    """The gradients of gate and up."""
    gate, gate_layout = tensor(gate)
    up, up_layout = tensor(up)
    out_grad, grad_layout = tensor(out_grad, gate)
    run, new = _plan(gate_layout, up_layout, grad_layout, True)
    for_gate, for_up = (True, True) if wrt is None else wanted(OPERATORS["swiglu"], wrt)
    gate_grad, up_grad = new() if for_gate else None, new() if for_up else None
    run(gate, up, out_grad, gate_grad, up_grad)
    return gate_grad, up_grad


@memoised
def _plan(
    gate: Layout, up: Layout, out_grad: Layout, backward: bool
) -> tuple[Callable[..., object], Callable[[], Array]]:
    op = OPERATORS["swiglu"]
    check(op, {"gate": gate, "up": up} | ({"out_grad": out_grad} if backward else {}), {})
    shape, _, dtype = gate
    order, format = memory_order(gate), CODES[dtype.char]
    fresh = dense(shape, order, dtype.itemsize)
    strides = {X: gate.strides, Y: up.strides, RESULT: fresh}
    if backward:
        check_out_grad(op, out_grad.shape, shape)
        strides |= {OTHER: out_grad.strides, OPPOSITE: fresh}
    fields = flag_fields(format) | {
        "map_kind": gates.KIND,
        "map_loop": address(gates.specialised(format, backward)),
        "any_loop": address(gates.careful),
    }
    run = planned(sweeps.map_panel, dtype, shape, order, order, strides, len(strides), **fields)
    return run, allocator(shape, dtype, fresh)
