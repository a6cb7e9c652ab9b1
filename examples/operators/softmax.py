"""Softmax along one axis."""

from opconform.reference import Tensor, constant, exp, formula
from opconform.spec import Axis, Input, Operator

SOFTMAX = Operator(
    "softmax",
    summary="Exponentials along one axis, scaled to sum to 1.",
    formula="out = exp(x - max x) / Σ exp(x - max x)",
    inputs=[Input("x", "...", maskable=True)],
    attributes=[Axis("axis", default=-1)],
)


@formula(SOFTMAX)
def softmax(x: Tensor, axis: int) -> Tensor:
    # The shift changes no value. Writing it says that large inputs are ordinary, so that a kernel
    # which overflows on them fails core and not just robust.
    powers = exp(x - constant(x.max(axis, keepdim=True)))
    return powers / powers.sum(axis, keepdim=True)
