"""softmax: exponentials scaled to sum to 1."""

from ... import Axis, Input, Operator
from . import MASKING

SOFTMAX = Operator(
    "softmax",
    summary="Exponentials along one axis, scaled to sum to 1.",
    formula="out = exp(x - max x) / Σ exp(x - max x)",
    inputs=[Input("x", "... N", maskable=True)],
    attributes=[Axis("axis", -1)],
    clauses=MASKING,
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
