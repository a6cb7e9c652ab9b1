"""layer_norm: each row brought to mean 0 and variance 1."""

from ... import Input, Operator
from ..rulings import CANCELLATION, OWN_OR_FLOAT32
from . import epsilon

LAYER_NORM = Operator(
    "layer_norm",
    summary="Each row shifted to mean 0 and scaled to variance 1, then by weight and bias.",
    formula="out = (x - mean x) / sqrt(mean (x - mean x)² + eps) · weight + bias",
    inputs=[
        Input("x", "... D"),
        Input("weight", "D", dtype=OWN_OR_FLOAT32),
        Input("bias", "D", dtype=OWN_OR_FLOAT32, optional=True),
    ],
    attributes=[epsilon(1e-5)],
    clauses=[CANCELLATION],
    without=["infinity"],
    library=True,
    legacy_names={"input": "x"},
)
