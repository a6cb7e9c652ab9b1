"""max_pool2d: the largest element of each window."""

from ... import Input, Operator
from ..rulings import NAN_IS_LARGEST
from .pooling import POOLED, SIZES, WIDE_PADDING, WINDOW, validate

MAX_POOL2D = Operator(
    "max_pool2d",
    summary="The largest element of each window. Padding is never chosen. The gradient of elements "
    "that tie is unspecified.",
    formula="out[n, c, h, w] = max padded[n, c, h·stride[0] + r, w·stride[1] + s]",
    inputs=[Input("x", "N C H W")],
    attributes=WINDOW,
    outputs=[POOLED],
    sizes=SIZES,
    validate=validate,
    clauses=[NAN_IS_LARGEST, WIDE_PADDING],
    without=["long_sum", "position"],
    library=True,
    legacy_names={"input": "x"},
)
