"""adamw: one step of Adam with decoupled weight decay."""

from ... import Between, Input, Integer, Operator, Output, Real
from ..rulings import EVERY_OUTPUT, OWN_OR_FLOAT32

ADAMW = Operator(
    "adamw",
    summary="One step of AdamW, written over the parameter and both of its moments.",
    formula="exp_avg = beta1 · exp_avg + (1 - beta1) · grad\n"
    "exp_avg_sq = beta2 · exp_avg_sq + (1 - beta2) · grad²\n"
    "m = exp_avg / (1 - beta1^step),  v = exp_avg_sq / (1 - beta2^step)\n"
    "param = param · (1 - lr · weight_decay) - lr · m / (sqrt v + eps)",
    inputs=[
        Input("param", "... N"),
        Input("grad", "... N"),
        Input("exp_avg", "... N", dtype=OWN_OR_FLOAT32),
        Input("exp_avg_sq", "... N", dtype=OWN_OR_FLOAT32, values=Between(0)),
    ],
    attributes=[
        Real("lr", 1e-3, low=0.0, notable=(0.5,), span=(2.0**-8, 1.0)),
        Integer(
            "step", 1, low=1, high=1 << 31, notable=(2, 1000), span=(1, 20), doc="counted from 1"
        ),
        Real("beta1", 0.9, low=0.0, high=0.9999, span=(0.5, 0.99)),
        Real("beta2", 0.999, low=0.0, high=0.9999, span=(0.5, 0.99)),
        Real("eps", 1e-8, positive=True, notable=(0.125,), span=(1e-8, 0.5)),
        Real("weight_decay", 0.01, low=0.0, notable=(0.0, 0.25), span=(2.0**-8, 0.5)),
    ],
    outputs=[
        Output("out", updates="param", differentiable=False),
        Output("new_exp_avg", updates="exp_avg"),
        Output("new_exp_avg_sq", updates="exp_avg_sq"),
    ],
    clauses=[EVERY_OUTPUT],
    without=["long_sum", "infinity"],
    library=True,
)
