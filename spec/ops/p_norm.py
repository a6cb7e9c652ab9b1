"""p_norm: the vector norm of any order, along one axis or over everything."""

import math
from collections.abc import Callable

from .. import Axis, Clause, Flag, Input, Operator, Output, Real, Refusal, amend, reduced
from ..shapes import Shape
from ..validation import check_axis

AXIS_MESSAGE = (
    "Attr(axis) value should be in range [-R, R-1], R is the rank of Input(X). "
    "But received axis: {axis}, R: {rank}. Current Input(X)'s shape is={shape}."
)

ORDER_CLAUSES = (
    Clause(
        "grad_at_zero",
        "convention",
        "The gradient is 0 at an element that is 0, and wherever the norm is 0.",
        checks=("gradients",),
    ),
    Clause(
        "grad_ties",
        "convention",
        "For order ±inf, elements that tie for the extreme share the gradient evenly.",
        checks=("gradients",),
        kinks=True,
    ),
    amend("nan", sentence="A NaN gives NaN for every order except 0, which counts it."),
    amend("empty", level="core", sentence="An empty reduction gives 0 for a finite order >= 0."),
)

ORDER_ERRATA = {
    "value": "Paddle rounds 1/p and p-1 to float32, even for float64 data.",
    "nan": "For order ±inf, Paddle loses a NaN unless it is the last element.",
    "gradient": "Paddle adds epsilon to out^(p-1), which is wrong on ordinary data.",
    "grad_ties": "Paddle's CPU kernel gives every tied element the whole gradient.",
    "grad_at_zero": "Paddle gives NaN at a zero element for orders below 1.",
    "large": "Paddle cuts lengths to 32 bits. Sizes and indices are 64-bit.",
}


def order(name: str) -> Real:
    """The order of a norm: each special case, neighbours not to be taken for one, and others."""
    special = (1.0, 3.0, 2.5, math.inf, -math.inf, 0.0, 0.5, -1.0, 1.5, 4.0, -2.0)
    others = (-0.5, -2.5, 0.25, 5.0, 8.0, 10.0, 33.0, 100.0, -40.0, 1500.0)
    neighbours = (2 + 2.0**-12, 1 - 2.0**-12)
    return Real(
        name, 2.0, notable=special + others + neighbours, span=(-6.0, 12.0), doc="the order p"
    )


def order_zero(when: Callable[..., bool]) -> Clause:
    sentence = "The gradient of order 0 is 0."
    return Clause("grad_order_zero", "convention", sentence, checks=("gradients",), when=when)


def has_no_identity(p: float) -> bool:
    """Whether mathematics leaves the norm of no elements open."""
    return p < 0 or p == math.inf


def filler(p: float) -> float:
    """Zero would swamp a negative order, to which a large element adds next to nothing."""
    return 2.0**30 if p < 0 else 0.0


def validate(x: Shape, axis: int, asvector: bool) -> None:
    if asvector:
        check_axis(P_NORM, "axis", axis, x, "unused_axis_range")


P_NORM = Operator(
    "p_norm",
    summary="The p-norm along one axis, or of all elements.",
    formula="out = (Σ |x|^p)^(1/p)\n"
    "p = 0: the number of non-zero elements;  p = inf: max |x|;  p = -inf: min |x|",
    inputs=[Input("x")],
    attributes=[
        order("porder"),
        Axis("axis", -1, doc="the axis to reduce"),
        Real("epsilon", 1e-12, low=0.0, notable=(0.0,), span=(), doc="changes no value"),
        Flag("keepdim", doc="keep reduced axes, with size 1"),
        Flag("asvector", doc="reduce every axis"),
    ],
    outputs=[
        Output(
            "out",
            lambda x, axis, keepdim, asvector: reduced(x, None if asvector else axis, keepdim),
            doc="x's shape without the reduced axes",
        )
    ],
    validate=validate,
    filler=lambda porder: filler(porder),
    clauses=[
        order_zero(when=lambda porder: porder == 0),
        *ORDER_CLAUSES,
        Clause(
            "empty_extreme",
            "convention",
            "An empty reduction gives 0 for negative and infinite orders too.",
            checks=("values", "gradients", "shapes"),
            when=lambda x, porder: 0 in x and has_no_identity(porder),
        ),
        amend("zero_d", sentence="A 0-d x is one element, on axis 0 or -1."),
        amend("axis_range", message=AXIS_MESSAGE, verbatim=True),
        Refusal(
            "unused_axis_range",
            "convention",
            "The axis is checked even with asvector, which does not use it.",
            AXIS_MESSAGE,
            verbatim=True,
        ),
    ],
    errata={
        **ORDER_ERRATA,
        "zero_d": "Paddle reduces no elements of a 0-d x, and its backward pass crashes.",
        "axis_range_message": "Paddle's symbolic rule shows the axis shifted by the rank.",
    },
    legacy_names={"X": "x", "Out": "out"},
)
