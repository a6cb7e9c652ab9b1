"""sum: along one axis, or of everything."""

from ... import Input, Operator
from . import ONE_AXIS_OR_ALL, REDUCED

SUM = Operator(
    "sum",
    summary="The sum along one axis, or of all elements.",
    formula="out = Σ x",
    inputs=[Input("x", "... N")],
    attributes=ONE_AXIS_OR_ALL,
    outputs=[REDUCED],
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
