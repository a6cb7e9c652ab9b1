"""var: the variance along one axis, or of everything."""

from ... import Input, Integer, Operator
from ..rulings import CANCELLATION
from . import ONE_AXIS_OR_ALL, REDUCED

VAR = Operator(
    "var",
    summary="The variance along one axis, or of all elements. It is unspecified for n <= "
    "correction.",
    formula="out = Σ (x - mean x)² / (n - correction)",
    inputs=[Input("x", "... N")],
    attributes=[*ONE_AXIS_OR_ALL, Integer("correction", 1, low=0, high=1 << 16, span=(0, 2))],
    outputs=[REDUCED],
    clauses=[CANCELLATION],
    without=["infinity"],
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
