"""Losses, each of which may be reduced to one number."""

from ... import Choice, Output

REDUCTION = Choice("reduction", "mean", ("mean", "sum", "none"))

ELEMENTWISE_LOSS = Output(
    "out",
    lambda x, reduction: x if reduction == "none" else (),
    doc="0-d, or x's shape with no reduction",
)
