"""softplus: a smooth relu."""

from ... import Clause, Input, Operator, Real
from ..rulings import CANCELLATION

SOFTPLUS = Operator(
    "softplus",
    summary="A smooth positive part, which must not overflow for large x.",
    formula="out = log(1 + exp(beta · x)) / beta, or x where beta · x > threshold",
    inputs=[Input("x", "... N")],
    attributes=[
        Real("beta", 1.0, positive=True, notable=(2.0, 0.5), span=(0.125, 8.0)),
        Real("threshold", 20.0, positive=True, notable=(10.0,), span=()),
    ],
    clauses=[
        Clause(
            "threshold",
            "convention",
            "Past the threshold the result is x itself, even where the dtype could tell the two "
            "apart.",
        ),
        CANCELLATION,
    ],
    without=["long_sum"],
    library=True,
    legacy_names={"input": "x"},
)
