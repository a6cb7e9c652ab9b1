"""matmul: the product of matrices, in batches."""

from ... import Clause, Input, Operator, Output, amend

MATMUL = Operator(
    "matmul",
    summary="The product of two matrices, or of each pair in two batches of them.",
    formula="out[..., m, n] = Σ a[..., m, k] · b[..., k, n]",
    inputs=[Input("a", "#... M K"), Input("b", "#... K N")],
    outputs=[Output("out", "#... M N")],
    clauses=[
        Clause(
            "broadcast_batches",
            "core",
            "Batch axes broadcast.",
            checks=("values", "gradients", "shapes"),
            when=lambda a, b: a[:-2] != b[:-2],
            optional=True,
        ),
        Clause(
            "batches",
            "core",
            "Axes before the last two are a batch.",
            checks=("values", "gradients", "shapes"),
            when=lambda a, b: len(a) > 2 and a[:-2] == b[:-2],
            optional=True,
        ),
        amend(
            "rank", level=None, sentence="An operand that is a vector or a scalar is unspecified."
        ),
        amend("dimension_of_one", level="core"),
    ],
    library=True,
    legacy_names={"input": "a", "other": "b"},
)
