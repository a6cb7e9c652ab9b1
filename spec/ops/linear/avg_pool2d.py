"""avg_pool2d: the mean of each window."""

from ... import Flag, Input, Operator, Output
from .pooling import CEIL_MODE, POOLED, WIDE_PADDING, WINDOW, image_sizes, shape, validate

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
    sizes=image_sizes(dilated=False),
    validate=validate,
    clauses=[WIDE_PADDING],
    without=["long_sum"],
    library=True,
    legacy_names={"input": "x"},
)
