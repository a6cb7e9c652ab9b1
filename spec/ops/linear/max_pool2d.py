"""max_pool2d: the largest element of each window."""

from ... import Input, Operator, Output
from ..rulings import NAN_IS_LARGEST
from . import DILATION
from .pooling import CEIL_MODE, POOLED, WIDE_PADDING, WINDOW, image_sizes, shape, validate

MAX_POOL2D = Operator(
    "max_pool2d",
    summary="The largest element of each window. Padding is never chosen. The gradient of elements "
    "that tie is unspecified.",
    formula="out[n, c, h, w] = max padded[n, c, h·stride[0] + r·dilation[0], and so for w]",
    inputs=[Input("x", "N C H W")],
    attributes=[*WINDOW, DILATION, CEIL_MODE],
    outputs=[Output("out", shape, doc=POOLED)],
    sizes=image_sizes(dilated=True),
    validate=validate,
    clauses=[NAN_IS_LARGEST, WIDE_PADDING],
    without=["long_sum"],
    library=True,
    legacy_names={"input": "x"},
)
