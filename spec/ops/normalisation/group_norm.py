"""group_norm: layer_norm over each group of channels."""

from ... import Dimension, Input, Integer, Operator, amend
from ..rulings import CANCELLATION, OWN_OR_FLOAT32
from . import epsilon

GROUP_NORM = Operator(
    "group_norm",
    summary="Each sample's channels in equal groups, each group brought to mean 0 and variance 1, "
    "and then each channel scaled and shifted.",
    formula="out = (x - mean) / sqrt(variance + eps) · weight + bias,\n"
    "with the mean and the variance of each group of C / num_groups channels",
    inputs=[
        Input("x", "N C ..."),
        Input("weight", "C", dtype=OWN_OR_FLOAT32),
        Input("bias", "C", dtype=OWN_OR_FLOAT32, optional=True),
    ],
    attributes=[
        Integer("num_groups", 2, low=1, high=1 << 16, notable=(1, 3), span=(1, 8)),
        epsilon(1e-5),
    ],
    sizes=[Dimension("C", multiple_of="num_groups")],
    clauses=[CANCELLATION, amend("dimension_rule", level="core")],
    without=["infinity"],
    library=True,
    legacy_names={"input": "x"},
)
