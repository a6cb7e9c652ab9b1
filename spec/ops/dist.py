"""dist: the p-norm of a difference."""

from .. import Clause, Input, Operator, Output, amend
from .p_norm import ORDER_CLAUSES, ORDER_ERRATA, filler, has_no_identity, order, order_zero

DIST = Operator(
    "dist",
    summary="The p-norm of x - y over all elements, with broadcasting. Each gradient is summed "
    "back to its operand's shape.",
    formula="out = p_norm(x - y, p, asvector=True)",
    inputs=[Input("x", "#..."), Input("y", "#...")],
    attributes=[order("p")],
    outputs=[Output("out", "")],
    filler=filler,
    clauses=[
        order_zero(when=lambda p: p == 0),
        *ORDER_CLAUSES,
        Clause(
            "empty_extreme",
            "convention",
            "An empty difference gives 0 for negative and infinite orders too.",
            checks=("values", "gradients", "shapes"),
            when=lambda x, y, p: 0 in x + y and has_no_identity(p),
        ),
        amend(
            "broadcast",
            message="Broadcast dimension mismatch. Operands could not be broadcast together with "
            "the shape of X = {left} and the shape of Y = {right}. Received [{left_size}] in X is "
            "not equal to [{right_size}] in Y at i:{position}.",
            verbatim=True,
        ),
        amend(
            "mixed_dtypes",
            message="The type of data we are trying to retrieve ({dtype}) does not match the type "
            "of data ({first_dtype}) currently contained in the container.",
            hint="{name} and {first} must have one dtype.",
            verbatim=True,
        ),
    ],
    errata={**ORDER_ERRATA, "broadcast": "Paddle skips the check when either operand is empty."},
    legacy_names={"X": "x", "Y": "y", "Out": "out"},
)
