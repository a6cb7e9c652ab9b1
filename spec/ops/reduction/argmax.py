"""argmax: where the largest element is."""

from dataclasses import replace

from ... import Axis, Flag, Input, Operator
from ..rulings import NAN_IS_LARGEST
from . import EMPTY_AXIS, REDUCED, refuse_empty_axis

ARGMAX = Operator(
    "argmax",
    summary="The position of the largest element along one axis. Of several that tie, any is "
    "right.",
    formula="x[out] = max x",
    inputs=[Input("x", "... N", maskable=True)],
    attributes=[Axis("axis", -1), Flag("keepdim")],
    outputs=[replace(REDUCED, dtype="int64", differentiable=False)],
    validate=refuse_empty_axis,
    clauses=[NAN_IS_LARGEST, EMPTY_AXIS],
    without=["long_sum", "accuracy"],
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
