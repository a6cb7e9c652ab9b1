"""amax: the largest element."""

from ... import Input, Operator
from ..rulings import NAN_IS_LARGEST, at_kink
from . import EMPTY_AXIS, ONE_AXIS_OR_ALL, REDUCED, refuse_empty_axis

AMAX = Operator(
    "amax",
    summary="The largest element along one axis, or of all.",
    formula="out = max x",
    inputs=[Input("x", "... N", maskable=True)],
    attributes=ONE_AXIS_OR_ALL,
    outputs=[REDUCED],
    validate=refuse_empty_axis,
    clauses=[at_kink("Elements that tie share the gradient evenly."), NAN_IS_LARGEST, EMPTY_AXIS],
    without=["long_sum"],
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
