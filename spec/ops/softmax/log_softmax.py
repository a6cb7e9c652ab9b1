"""log_softmax: the logarithm of softmax."""

from ... import Axis, Input, Operator
from . import MASKING

LOG_SOFTMAX = Operator(
    "log_softmax",
    summary="The logarithm of softmax along one axis.",
    formula="out = x - max x - log Σ exp(x - max x)",
    inputs=[Input("x", "... N", maskable=True)],
    attributes=[Axis("axis", -1)],
    clauses=MASKING,
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
