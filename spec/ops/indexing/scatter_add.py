"""scatter_add: elements added into a matrix, along one axis."""

from ... import Input, Operator, amend
from . import INDEX_CLAUSES, INDEX_SIZES, INDICES, MATRIX_AXIS, draw_positions, validate_positions

SCATTER_ADD = Operator(
    "scatter_add",
    summary="A copy of x, with each element of source added where index says. Repeated indices add "
    "up.",
    formula="axis 1:  out[i, index[i, j]] += source[i, j]\n"
    "axis 0:  out[index[i, j], j] += source[i, j]",
    inputs=[
        Input("x", "M N"),
        Input("index", "I J", dtype=INDICES, indices=draw_positions),
        Input("source", "I J"),
    ],
    attributes=[MATRIX_AXIS],
    sizes=INDEX_SIZES,
    validate_indices=validate_positions,
    in_place=True,
    clauses=[*INDEX_CLAUSES, amend("dimension", level="convention")],
    without=["rank"],
    library=True,
    legacy_names={"input": "x", "dim": "axis", "src": "source"},
)
