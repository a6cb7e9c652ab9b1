"""cross_entropy: the negative log-likelihood of a class under softmax."""

from ... import Clause, Dimension, Input, Integer, Operator, Output, Real
from ..softmax import MASKING
from . import REDUCTION

CROSS_ENTROPY = Operator(
    "cross_entropy",
    summary="The negative log-probability of each row's class. An ignored row has no loss and no "
    "gradient, and does not count toward the mean.",
    formula="p = log_softmax(logits)\n"
    "loss[n] = -(1 - label_smoothing) · p[n, target[n]] - label_smoothing · mean p[n]",
    inputs=[
        Input("logits", "N C", maskable=True),
        Input("target", "N", dtype=("int64", "int32"), indices="C", ignored="ignore_index"),
    ],
    attributes=[
        Integer(
            "ignore_index", -100, low=-(1 << 31), high=(1 << 31) - 1, notable=(0,), span=(-1, 2)
        ),
        Real("label_smoothing", 0.0, low=0.0, high=1.0, notable=(0.125, 0.0)),
        REDUCTION,
    ],
    outputs=[
        Output(
            "out",
            lambda N, reduction: (N,) if reduction == "none" else (),
            doc="0-d, or [N] with no reduction",
        )
    ],
    sizes=[Dimension("C", at_least=1)],
    clauses=[
        Clause("all_ignored", "convention", "The mean over no rows is NaN, with a gradient of 0."),
        *MASKING,
    ],
    library=True,
    legacy_names={"input": "logits", "labels": "target"},
)
