"""mse_loss: the squared error."""

from ... import Input, Operator
from . import ELEMENTWISE_LOSS, REDUCTION

MSE_LOSS = Operator(
    "mse_loss",
    summary="The squared difference of two tensors of one shape.",
    formula="loss = (x - target)²",
    inputs=[Input("x", "... N"), Input("target", "... N")],
    attributes=[REDUCTION],
    outputs=[ELEMENTWISE_LOSS],
    library=True,
    legacy_names={"input": "x"},
)
