"""silu: the sigmoid linear unit, or swish."""

from ... import Input, Operator
from ..rulings import CANCELLATION

SILU = Operator(
    "silu",
    summary="Each element times its sigmoid.",
    formula="out = x / (1 + exp(-x))",
    inputs=[Input("x", "... N")],
    in_place=True,
    clauses=[CANCELLATION],
    without=["long_sum", "infinity"],
    library=True,
    legacy_names={"input": "x"},
)
