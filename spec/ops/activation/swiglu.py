"""swiglu: the gated activation of Llama's feed-forward layers."""

from ... import Input, Operator
from ..rulings import CANCELLATION

SWIGLU = Operator(
    "swiglu",
    summary="The silu of one tensor, times another of the same shape.",
    formula="out = gate / (1 + exp(-gate)) · up",
    inputs=[Input("gate", "... N"), Input("up", "... N")],
    clauses=[CANCELLATION],
    without=["long_sum", "infinity"],
    library=True,
)
