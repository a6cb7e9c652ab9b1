"""binary_cross_entropy_with_logits: the logistic loss."""

from ... import Between, Input, Operator
from ..rulings import CANCELLATION
from . import ELEMENTWISE_LOSS, REDUCTION

BINARY_CROSS_ENTROPY_WITH_LOGITS = Operator(
    "binary_cross_entropy_with_logits",
    summary="The cross-entropy of sigmoid(x) with a probability, which must not overflow for large "
    "x.",
    formula="loss = target · log(1 + exp(-x)) + (1 - target) · log(1 + exp x)",
    inputs=[
        Input("x", "... N"),
        Input("target", "... N", values=Between(0, 1), differentiable=False),
    ],
    attributes=[REDUCTION],
    outputs=[ELEMENTWISE_LOSS],
    clauses=[CANCELLATION],
    without=["infinity"],
    library=True,
    legacy_names={"input": "x", "logits": "x"},
)
