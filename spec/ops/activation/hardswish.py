"""hardswish: silu with a piecewise linear sigmoid."""

from ... import Input, Operator
from ..rulings import CANCELLATION, at_kink

HARDSWISH = Operator(
    "hardswish",
    summary="0 below -3, x above 3, and a parabola between.",
    formula="out = x · min(max(x + 3, 0), 6) / 6",
    inputs=[Input("x", "... N")],
    in_place=True,
    clauses=[at_kink("The gradient is 0 at -3, and 1 at 3."), CANCELLATION],
    without=["long_sum", "infinity"],
    library=True,
    legacy_names={"input": "x"},
)
