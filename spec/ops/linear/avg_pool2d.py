"""avg_pool2d: the mean of each window."""

from ... import Flag, Input, Operator
from .pooling import POOLED, SIZES, WIDE_PADDING, WINDOW, validate

AVG_POOL2D = Operator(
    "avg_pool2d",
    summary="The mean of each window, with zero padding.",
    formula="out[n, c, h, w] = Σ padded[n, c, h·stride[0] + r, w·stride[1] + s] / count",
    inputs=[Input("x", "N C H W")],
    attributes=[*WINDOW, Flag("count_include_pad", True, doc="whether padding adds to the count")],
    outputs=[POOLED],
    sizes=SIZES,
    validate=validate,
    clauses=[WIDE_PADDING],
    without=["long_sum"],
    library=True,
    legacy_names={"input": "x"},
)
