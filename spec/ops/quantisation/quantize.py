"""quantize: a matrix to 8 bits."""

from ... import Choice, Input, Operator, Output, amend
from ..rulings import OWN_OR_FLOAT32
from . import BLOCK_SIZE, BLOCKS, GRANULARITIES, QUANTISED, SCALE_SHAPES, SCALES

QUANTIZE = Operator(
    "quantize",
    summary="Each element divided by its scale and rounded to 8 bits. A tie goes to the even "
    "neighbour, and where the division's own rounding could decide, either is right.",
    formula="out = x / scale, rounded to dtype and limited to its finite range",
    inputs=[Input("x", "M N"), Input("scale", SCALE_SHAPES, dtype=OWN_OR_FLOAT32, values=SCALES)],
    attributes=[Choice("dtype", "int8", QUANTISED), BLOCK_SIZE],
    outputs=[
        Output("out", dtype=lambda dtype: dtype, differentiable=False, doc="of the dtype asked for")
    ],
    sizes=[BLOCKS],
    clauses=[
        *GRANULARITIES,
        amend("infinity", level="convention", sentence="An infinity saturates."),
    ],
    without=["long_sum", "nan", "accuracy"],
    library=True,
    legacy_names={"input": "x"},
)
