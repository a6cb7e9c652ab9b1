"""mean: along one axis, or of everything."""

from ... import Input, Operator, amend
from . import ONE_AXIS_OR_ALL, REDUCED

MEAN = Operator(
    "mean",
    summary="The mean along one axis, or of all elements.",
    formula="out = Σ x / n",
    inputs=[Input("x", "... N")],
    attributes=ONE_AXIS_OR_ALL,
    outputs=[REDUCED],
    # A running mean subtracts infinity from itself.
    clauses=[amend("infinity", level="convention")],
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
