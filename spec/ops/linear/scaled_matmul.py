"""scaled_matmul: the product of two quantised matrices."""

from ... import Clause, Input, Operator, Output
from ..quantisation import QUANTISED, SCALES

SCALED_MATMUL = Operator(
    "scaled_matmul",
    summary="The product of two 8-bit matrices, accumulated in int32 or float32 and then scaled. "
    "The result has the scales' dtype.",
    formula="out[m, n] = a_scale[m] · b_scale[n] · Σ a[m, k] · b[k, n] + bias[n]",
    inputs=[
        Input("a", "M K", dtype=QUANTISED),
        Input("b", "K N", dtype=QUANTISED),
        Input("a_scale", "M | ", values=SCALES, doc="one for each row of a, or one for all"),
        Input("b_scale", "N | ", values=SCALES, doc="one for each column of b, or one for all"),
        Input("bias", "N", optional=True),
    ],
    outputs=[Output("out", "M N", differentiable=False)],
    clauses=[
        Clause(
            "per_tensor",
            "core",
            "A 0-d scale serves a whole matrix.",
            checks=("shapes",),  # Its values come under the standard clauses.
            when=lambda a_scale, b_scale: not (a_scale and b_scale),
            optional=True,
        ),
        Clause(
            "per_row",
            "core",
            "A vector of scales has one for each row of a, or each column of b.",
            checks=("values",),
            when=lambda a_scale, b_scale: a_scale or b_scale,
            optional=True,
        ),
    ],
    library=True,
    legacy_names={"scale_a": "a_scale", "scale_b": "b_scale"},
)
