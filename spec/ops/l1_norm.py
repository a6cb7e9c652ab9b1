"""l1_norm: the sum of magnitudes."""

from .. import Clause, Input, Operator, Output, amend

L1_NORM = Operator(
    "l1_norm",
    summary="The sum of the magnitudes of all elements.",
    formula="out = Σ |x|",
    inputs=[Input("x")],
    outputs=[Output("out", "")],
    in_place=True,
    clauses=[
        Clause(
            "grad_at_zero",
            "convention",
            "The gradient is 0 at an element that is 0, of either sign.",
            checks=("gradients",),
            kinks=True,
        ),
        amend("empty", level="core", sentence="The sum of no elements is 0."),
        # In float16, whatever the dtype holds is of ordinary range here.
        amend("range", dtypes=("float32", "float64", "bfloat16")),
        amend("long_sum", checks=("values",)),
        amend(
            "in_place",
            level="convention",
            sentence="l1_norm_ stores the sum in the first element of a non-empty x.",
        ),
        amend("in_place_result", sentence="l1_norm_ returns a 0-d view of x's first element."),
        amend(
            "out_grad_shape",
            sentence="An out_grad that does not have exactly one element is refused.",
            message="Input(GRAD@Out) of L1NormGradOp should be a scalar.",
            hint="out_grad has shape {shape}; pass one element.",
            verbatim=True,
        ),
    ],
    errata={"dtype": "Paddle registers float32 only. Every floating-point dtype is specified."},
    legacy_names={"X": "x", "Out": "out"},
    ignored_attributes={"use_mkldnn": False, "use_cudnn": False},
)
