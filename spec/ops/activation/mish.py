"""mish: x times the tanh of its softplus."""

from ... import Input, Operator
from ..rulings import CANCELLATION

MISH = Operator(
    "mish",
    summary="Each element times the tanh of its softplus.",
    formula="out = x · tanh(log(1 + exp x))",
    inputs=[Input("x", "... N")],
    clauses=[CANCELLATION],
    without=["long_sum", "infinity"],
    library=True,
    legacy_names={"input": "x"},
)
