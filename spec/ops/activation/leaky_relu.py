"""leaky_relu: relu with a slope below zero."""

from ... import Input, Operator, Real
from ..rulings import at_kink

LEAKY_RELU = Operator(
    "leaky_relu",
    summary="Each element, times a slope if it is negative.",
    formula="out = x if x > 0, else negative_slope · x",
    inputs=[Input("x", "... N")],
    attributes=[Real("negative_slope", 0.01, notable=(0.25, 0.0, 2.0, -0.5), span=(-1.0, 2.0))],
    in_place=True,
    clauses=[at_kink("The gradient at 0 is the slope.")],
    without=["long_sum", "infinity"],
    library=True,
    legacy_names={"input": "x"},
)
