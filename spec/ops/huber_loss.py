"""huber_loss: quadratic near zero and linear beyond delta."""

from collections.abc import Callable

from .. import Input, Operator, Output, Real, Refusal, amend
from ..shapes import Dim, Shape, broadcast_conflict

RANK_MESSAGE = (
    "Input(input) rank and Input(label) rank should be same, "
    "but received input rank({input}) != label rank({label})"
)
SHAPE_MESSAGE = (
    "The Input(input) and Input(label) should have the same shape, "
    "but received input shape {input} != label shape {label}"
)


def _refusals(name: str, what: str, message: str) -> tuple[Refusal, Refusal]:
    """Operands that could broadcast have an answer elsewhere, so refusing them is a convention."""
    return (
        Refusal(
            name, "core", f"{what} that differ and cannot broadcast are refused.", message,
            verbatim=True,
        ),
        Refusal(
            f"{name}_broadcast", "convention", f"{what} that differ are refused even where the "
            "operands could broadcast.", message, verbatim=True,
        ),
    )  # fmt: skip


RANKS = _refusals("ranks", "Ranks", RANK_MESSAGE)
SHAPES = _refusals("shapes", "Shapes", SHAPE_MESSAGE)


def validate(input: Shape, label: Shape, equal: Callable[[Dim, Dim], bool]) -> None:
    could_broadcast = broadcast_conflict(input, label) is None
    if len(input) != len(label):
        raise RANKS[could_broadcast](input=len(input), label=len(label))
    if not all(map(equal, input, label)):
        raise SHAPES[could_broadcast](input=input, label=label)


HUBER_LOSS = Operator(
    "huber_loss",
    summary="The Huber loss of each element, with no reduction and no broadcasting.",
    formula="residual = label - input\n"
    "out = residual² / 2 if |residual| <= delta, else delta · (|residual| - delta / 2)",
    inputs=[Input("input"), Input("label")],
    attributes=[
        Real(
            "delta", 1.0, positive=True, notable=(0.5, 2.0, 3.25), doc="where the loss turns linear"
        )
    ],
    outputs=[Output("out"), Output("residual")],
    validate=validate,
    clauses=[
        *RANKS,
        *SHAPES,
        amend("mixed_dtypes", level=None, sentence="Inputs of different dtypes are unspecified."),
    ],
    without=["rank", "dimension", "dimension_of_one", "long_sum"],
    errata={
        "shape_refusal": "Paddle's symbolic rule lets two different integers be equal.",
        "attribute_precision": "Paddle rounds delta to float32.",
    },
    legacy_names={"X": "input", "Y": "label", "Out": "out", "Residual": "residual"},
)
