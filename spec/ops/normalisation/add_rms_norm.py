"""add_rms_norm: a residual connection fused with rms_norm."""

from ... import Input, Operator, Output
from ..rulings import EVERY_OUTPUT, OWN_OR_FLOAT32
from . import epsilon

ADD_RMS_NORM = Operator(
    "add_rms_norm",
    summary="The rms_norm of x + residual, and that sum for the next layer. Gradients flow "
    "back from both.",
    formula="summed = x + residual\nout = summed / sqrt(mean summed² + eps) · weight",
    inputs=[
        Input("x", "... D"),
        Input("residual", "... D"),
        Input("weight", "D", dtype=OWN_OR_FLOAT32),
    ],
    attributes=[epsilon(1e-6)],
    outputs=[Output("out"), Output("summed", differentiable=True)],
    clauses=[EVERY_OUTPUT],
    without=["infinity"],
    library=True,
    legacy_names={"input": "x"},
)
