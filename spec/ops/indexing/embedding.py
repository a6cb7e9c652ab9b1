"""embedding: rows of a table."""

from ... import Dimension, Input, Integer, Operator, Output
from . import INDICES, NEGATIVE

EMBEDDING = Operator(
    "embedding",
    summary="The row of a table at each index. The gradients of a repeated index add up.",
    formula="out[..., l] = weight[indices[..., l]]",
    inputs=[Input("weight", "V D"), Input("indices", "... L", dtype=INDICES, indices="V")],
    attributes=[
        Integer(
            "padding_idx",
            None,
            low=0,
            high=1 << 31,
            span=(0, 3),
            at_most=lambda V: V - 1,
            doc="a row of the table that gets no gradient",
        )
    ],
    outputs=[Output("out", "... L D")],
    sizes=[Dimension("V", at_least=1)],
    clauses=[NEGATIVE],
    library=True,
    legacy_names={"input": "indices", "ids": "indices"},
)
