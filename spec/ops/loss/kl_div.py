"""kl_div: the Kullback-Leibler divergence."""

from ... import Between, Choice, Input, Operator
from . import ELEMENTWISE_LOSS

KL_DIV = Operator(
    "kl_div",
    summary="The divergence of each row of log-probabilities x from a target distribution.",
    formula="loss = target · (log target - x), and 0 where target is 0\n"
    "mean divides the sum by N·C, and batchmean by N",
    inputs=[
        Input("x", "N C", values=Between(high=0), doc="log-probabilities"),
        Input("target", "N C", values=Between(sums_to_one=True), differentiable=False),
    ],
    attributes=[Choice("reduction", "mean", ("mean", "batchmean", "sum", "none"))],
    outputs=[ELEMENTWISE_LOSS],
    without=["nan", "infinity"],
    library=True,
    legacy_names={"input": "x"},
)
