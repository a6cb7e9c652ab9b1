"""avg_pool2d: the mean of each window."""

from ... import Dimension, Flag, Input, Operator, Output
from . import room
from .pooling import CEIL_MODE, POOLED, WIDE_PADDING, WINDOW, shape, validate

AVG_POOL2D = Operator(
    "avg_pool2d",
    summary="The mean of each window, with zero padding. What lies past the padding never counts.",
    formula="out[n, c, h, w] = Σ padded[n, c, h·stride[0] + r, w·stride[1] + s] / count",
    inputs=[Input("x", "N C H W")],
    attributes=[
        *WINDOW,
        CEIL_MODE,
        Flag("count_include_pad", True, doc="whether padding adds to the count"),
    ],
    outputs=[
        Output(
            "out",
            lambda x, kernel_size, stride, padding, ceil_mode: shape(
                x, kernel_size, stride, padding, (1, 1), ceil_mode
            ),
            doc=POOLED,
        )
    ],
    sizes=[
        Dimension("C", at_least=1),
        Dimension(
            "H",
            at_least=lambda kernel_size, padding: room(kernel_size[0], padding[0], 1),
            doc="room for the window",
        ),
        Dimension(
            "W",
            at_least=lambda kernel_size, padding: room(kernel_size[1], padding[1], 1),
            doc="room for the window",
        ),
    ],
    validate=validate,
    clauses=[WIDE_PADDING],
    without=["long_sum"],
    library=True,
    legacy_names={"input": "x"},
)
