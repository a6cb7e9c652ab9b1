"""The kernels of l1_norm, p_norm and dist, for each kind of order."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..backends import device, read, write
from ..held import orders as quick
from ..held.quick import Quick
from ..held.skeleton import holding
from ..kernel import Data, Scratch, Value
from ..orders import ORDERS, describe
from ..precision import Precision
from ..skeletons import RowKernel, load_state, over_rows
from ..steps import Steps, summing

# The slopes of these orders do not depend on the norm.
LOCAL = ("count", "sum")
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
    out: Data  # The forward result, if it may stand in for a fold.
    has_out: int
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
        fold=None if kind in LOCAL else order.fold,
        summarise=summarise,
        emit=emit,
        batch=order.batch,
        in_range=kind in LOCAL,
    )


def _summed(kind: str, precision: Precision) -> Steps:
    """The gradient of an operand that was broadcast: a row is all the uses of one element."""
    order, real, local = ORDERS[kind](precision), precision.real, kind in LOCAL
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


class Family:
    """The kernels of one direction. Held ones are compiled apart for x and for x - y.

    The streaming ones keep their packets, for the tensors of any size that a whole norm may get.
    """

    def __init__(
        self,
        suffix: str,
        arguments: type,
        define: Callable[[str, Precision], Steps],
        formula: Callable[[str, bool], Quick],
        elementwise: tuple[str, ...] = (),
    ) -> None:
        self._streaming: dict[str, RowKernel] = {}
        self._held: dict[tuple[str, bool], RowKernel] = {}
        for kind in ORDERS:
            name, steps = f"p_norm{suffix}_{kind}", partial(define, kind)
            streaming = self._streaming[kind] = over_rows(name, arguments, steps)
            if kind not in elementwise:
                for paired, own in ((False, name), (True, f"dist{suffix}_{kind}")):
                    self._held[kind, paired] = holding(
                        streaming, own, formula(kind, paired), whole=paired
                    )

    def choose(self, p: float, paired: bool) -> RowKernel:
        kind = describe(p)[0]
        if kind == "power" and not quick.LEAST_ORDER <= abs(p) <= quick.MOST_ORDER:
            return self._streaming[kind]
        return self._held.get((kind, paired), self._streaming[kind])


FORWARD = Family("", NormArgs, _forward, quick.forward)
GRADIENT = Family("_grad", GradArgs, _gradient, quick.gradient, LOCAL)
SUMMED = {
    kind: over_rows(f"dist_grad_{kind}", SummedArgs, partial(_summed, kind))
    for kind in ORDERS
    if kind != "count"
}
