"""hardtanh: clipping to an interval."""

import math

from .. import Clause, Input, Operator, Real, amend

HARDTANH = Operator(
    "hardtanh",
    summary="Each element clipped to [t_min, t_max]. The defaults are those of Paddle's public "
    "function, not the raw op's 0 and 24.",
    formula="out = min(max(x, t_min), t_max)",
    inputs=[Input("x")],
    attributes=[
        Real("t_min", -1.0, notable=(0.0, -2.5, 0.5, -math.inf), doc="the lower bound"),
        Real("t_max", 1.0, notable=(0.0, 24.0, -0.5, math.inf), doc="the upper bound"),
    ],
    in_place=True,
    clauses=[
        Clause(
            "inverted_bounds",
            "convention",
            "With t_min > t_max, every result is t_max and the gradient is 0.",
            when=lambda t_min, t_max: t_min > t_max,
        ),
        Clause(
            "grad_at_bounds",
            "convention",
            "The gradient is 0 at both bounds.",
            checks=("gradients",),
            kinks=True,
        ),
        # In float16, whatever the dtype holds is of ordinary range here.
        amend("range", dtypes=("float32", "float64", "bfloat16")),
        amend("nan", sentence="NaN stays NaN."),
    ],
    without=["long_sum"],
    errata={"attribute_precision": "Paddle rounds both bounds to float32."},
    legacy_names={"brelu": "hardtanh", "X": "x", "Out": "out"},
)
