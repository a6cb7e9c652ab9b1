"""logsumexp: the logarithm of a sum of exponentials."""

from ... import Axis, Flag, Input, Operator, Output, reduced
from . import MASKING

LOGSUMEXP = Operator(
    "logsumexp",
    summary="The logarithm of the sum of exponentials along one axis.",
    formula="out = max x + log Σ exp(x - max x)",
    inputs=[Input("x", "... N", maskable=True)],
    attributes=[Axis("axis", -1), Flag("keepdim")],
    outputs=[
        Output(
            "out",
            lambda x, axis, keepdim: reduced(x, axis, keepdim),
            doc="x's shape without the axis",
        )
    ],
    clauses=MASKING,
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
