"""batch_norm: each channel normalised over the batch, with running statistics."""

from ... import Between, Flag, Input, Operator, Output, Real, Refusal
from ...shapes import Shape
from ..rulings import CANCELLATION, EVERY_OUTPUT, OWN_OR_FLOAT32
from . import epsilon

ONE_VALUE = Refusal(
    "one_value",
    None,
    "Training on fewer than two values in each channel is unspecified.",
    "x has shape {x}, but training needs at least two values in each channel.",
)


def validate(x: Shape, training: bool) -> None:
    others = x[:1] + x[2:]
    if training and (0 in others or all(size == 1 for size in others)):
        raise ONE_VALUE(x=x)


BATCH_NORM = Operator(
    "batch_norm",
    summary="Each channel normalised by the running statistics or, in training, by the batch's "
    "own, which are then blended into the running ones in place.",
    formula="out = (x - mean) / sqrt(variance + eps) · weight + bias\n"
    "in training, with n values in each channel:\n"
    "    running_mean = (1 - momentum) · running_mean + momentum · mean\n"
    "    running_var = (1 - momentum) · running_var + momentum · variance · n / (n - 1)",
    inputs=[
        Input("x", "N C ..."),
        Input("running_mean", "C", dtype=OWN_OR_FLOAT32, differentiable=False),
        Input("running_var", "C", dtype=OWN_OR_FLOAT32, differentiable=False, values=Between(0)),
        Input("weight", "C", dtype=OWN_OR_FLOAT32, optional=True),
        Input("bias", "C", dtype=OWN_OR_FLOAT32, optional=True),
    ],
    attributes=[
        Flag("training"),
        Real("momentum", 0.1, low=0.0, high=1.0, notable=(0.75,)),
        epsilon(1e-5),
    ],
    outputs=[
        Output("out"),
        Output("new_mean", "C", updates="running_mean"),
        Output("new_var", "C", updates="running_var"),
    ],
    validate=validate,
    clauses=[EVERY_OUTPUT, CANCELLATION, ONE_VALUE],
    without=["infinity"],
    library=True,
    legacy_names={"input": "x"},
)
