"""attention: scaled dot-product attention, with masks and grouped heads."""

from ... import Clause, Dimension, Flag, Input, Operator, amend
from ...shapes import differ
from ..rulings import CANCELLATION
from . import CAUSAL_CORNER, EITHER_CORNER, GROUPED, HEADS, SCALE, SOFTCAP, WINDOW

ATTENTION = Operator(
    "attention",
    summary="Each query's mean of the values, weighted by the softmax of its products with the "
    "keys that it may see.",
    formula="score[l, s] = scale · q[l] · k[s], or -inf where mask, causal or window hides s\n"
    "out[l] = Σ softmax(score[l])[s] · v[s]",
    inputs=[
        Input("q", "B H L D"),
        Input("k", "B G S D"),
        Input("v", "B G S D"),
        Input(
            "mask",
            "L S | B H L S",
            dtype="bool",
            optional=True,
            doc="true where a query may see a key",
        ),
    ],
    attributes=[Flag("causal", doc="query l sees keys 0 to l"), SCALE, WINDOW, SOFTCAP],
    sizes=[*HEADS, Dimension("S", at_least=1)],
    clauses=[
        Clause("no_key", "convention", "A query that may see no key gives 0, and no gradient."),
        EITHER_CORNER,
        Clause(
            "grouped_heads",
            "core",
            GROUPED,
            checks=("values", "gradients", "shapes"),
            when=lambda q, k: differ(q[1], k[1]),
            optional=True,
        ),
        Clause(
            "mask_and_causal",
            "core",
            "With a mask and causal, a key must pass both.",
            when=lambda mask, causal: mask is not None and causal,
            optional=True,
        ),
        CAUSAL_CORNER,
        CANCELLATION,
        amend(
            "nan",
            sentence="A NaN reaches the queries that see it. One in a hidden key or value leaves "
            "that query unspecified.",
        ),
    ],
    without=["infinity"],
    library=True,
    legacy_names={
        "query": "q",
        "key": "k",
        "value": "v",
        "attn_mask": "mask",
        "is_causal": "causal",
        "sm_scale": "scale",
        "softmax_scale": "scale",
        "sliding_window": "window",
    },
)
