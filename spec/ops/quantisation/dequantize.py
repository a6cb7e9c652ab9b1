"""dequantize: a matrix from 8 bits."""

from ... import Input, Operator, Output
from . import BLOCK_SIZE, BLOCKS, GRANULARITIES, QUANTISED, SCALE_SHAPES, SCALES

DEQUANTIZE = Operator(
    "dequantize",
    summary="Each 8-bit element times its scale. The result has the scale's dtype.",
    formula="out = x · scale",
    inputs=[Input("x", "M N", dtype=QUANTISED), Input("scale", SCALE_SHAPES, values=SCALES)],
    attributes=[BLOCK_SIZE],
    outputs=[Output("out", differentiable=False)],
    sizes=[BLOCKS],
    clauses=GRANULARITIES,
    without=["long_sum", "nan", "infinity", "subnormal"],
    library=True,
    legacy_names={"input": "x", "q": "x"},
)
