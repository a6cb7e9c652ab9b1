"""gather: elements of a matrix, picked along one axis."""

from ... import Input, Operator, Output
from . import INDEX_CLAUSES, INDEX_SIZES, INDICES, MATRIX_AXIS, draw_positions, validate_positions

GATHER = Operator(
    "gather",
    summary="Elements picked from each row of a matrix, or from each column.",
    formula="axis 1:  out[i, j] = x[i, index[i, j]]\naxis 0:  out[i, j] = x[index[i, j], j]",
    inputs=[Input("x", "M N"), Input("index", "I J", dtype=INDICES, indices=draw_positions)],
    attributes=[MATRIX_AXIS],
    outputs=[Output("out", "I J")],
    sizes=INDEX_SIZES,
    validate_indices=validate_positions,
    clauses=INDEX_CLAUSES,
    without=["rank"],
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
