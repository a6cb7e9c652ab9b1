"""sigmoid: the logistic function."""

from ... import Input, Operator
from ..rulings import CANCELLATION

SIGMOID = Operator(
    "sigmoid",
    summary="The logistic function of each element.",
    formula="out = 1 / (1 + exp(-x))",
    inputs=[Input("x", "... N")],
    in_place=True,
    clauses=[CANCELLATION],
    without=["long_sum"],
    library=True,
    legacy_names={"input": "x"},
)
