"""relu: the positive part."""

from ... import Input, Operator
from ..rulings import NAN_IS_LARGEST, at_kink

RELU = Operator(
    "relu",
    summary="Each element, or 0 if it is negative.",
    formula="out = max(x, 0)",
    inputs=[Input("x", "... N")],
    in_place=True,
    clauses=[at_kink("The gradient is 0 at 0."), NAN_IS_LARGEST],
    without=["long_sum", "accuracy"],
    library=True,
    legacy_names={"input": "x"},
)
