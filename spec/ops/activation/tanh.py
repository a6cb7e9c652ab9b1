"""tanh: the hyperbolic tangent."""

from ... import Input, Operator
from ..rulings import CANCELLATION

TANH = Operator(
    "tanh",
    summary="The hyperbolic tangent of each element.",
    formula="out = tanh x",
    inputs=[Input("x", "... N")],
    in_place=True,
    clauses=[CANCELLATION],
    without=["long_sum"],
    library=True,
    legacy_names={"input": "x"},
)
