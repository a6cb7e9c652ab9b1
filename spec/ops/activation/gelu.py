"""gelu: the Gaussian error linear unit, exact or by tanh."""

from ... import Choice, Input, Operator
from ..rulings import CANCELLATION

FORMS = ("none", "tanh")

GELU = Operator(
    "gelu",
    summary="Each element times the normal distribution function of it.",
    formula="none:  out = x · (1 + erf(x / √2)) / 2\n"
    "tanh:  out = x · (1 + tanh(√(2/π) · (x + 0.044715 x³))) / 2",
    inputs=[Input("x", "... N")],
    attributes=[Choice("approximate", "none", FORMS)],
    clauses=[CANCELLATION],
    without=["long_sum", "infinity"],
    library=True,
    legacy_names={"input": "x"},
)
