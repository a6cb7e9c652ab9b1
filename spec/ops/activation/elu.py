"""elu: the exponential linear unit."""

from ... import Input, Operator, Real
from ..rulings import CANCELLATION, at_kink

ELU = Operator(
    "elu",
    summary="Linear above 0, and levelling off to -alpha below it.",
    formula="out = x if x > 0, else alpha · (exp x - 1)",
    inputs=[Input("x", "... N")],
    attributes=[Real("alpha", 1.0, low=0.0, notable=(0.5, 2.0), span=(0.125, 4.0))],
    in_place=True,
    clauses=[at_kink("The gradient at 0 is alpha."), CANCELLATION],
    without=["long_sum"],
    library=True,
    legacy_names={"input": "x"},
)
