"""norm: scaling to unit length along one axis."""

from .. import Axis, Flag, Input, Operator, Output, Real, amend, reduced
from .p_norm import AXIS_MESSAGE

NORM = Operator(
    "norm",
    summary="x divided by its Euclidean length along one axis. Infinite inputs, and a zero vector "
    "with epsilon 0, are unspecified; so is the gradient with is_test.",
    formula="norm = sqrt(Σ x² + epsilon)\nout = x / norm",
    inputs=[Input("x")],
    attributes=[
        Axis("axis", -1, doc="the axis to normalise"),
        Real("epsilon", 1e-10, low=0.0, notable=(0.0, 2.0**-10, 1.0), doc="added inside the root"),
        Flag("is_test", doc="leave out the second output"),
    ],
    outputs=[
        Output("out"),
        Output(
            "norm",
            lambda x, axis, is_test: None if is_test else reduced(x, axis, keepdim=True),
            doc="x's shape with the axis set to 1; None with is_test",
        ),
    ],
    differentiable_when=lambda is_test: not is_test,
    clauses=[
        amend("zero_d", sentence="A 0-d x is one element, on axis 0 or -1."),
        amend("axis_range", message=AXIS_MESSAGE, verbatim=True),
    ],
    without=["infinity"],
    errata={
        "axis_range": "Paddle never checks the axis, and reads memory outside the tensor.",
        "zero_d": "Paddle leaves the result for a 0-d x unwritten.",
    },
    legacy_names={"X": "x", "Out": "out", "Norm": "norm"},
)
