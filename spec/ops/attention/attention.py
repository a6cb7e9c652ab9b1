"""attention: scaled dot-product attention, with masks and grouped heads."""

from ... import Clause, Dimension, Flag, Input, Operator, amend
from ...shapes import differ
from . import GROUPED, HEADS, SCALE

ATTENTION = Operator(
    "attention",
    summary="Each query's mean of the values, weighted by the softmax of its products with the "
    "keys "
    "that it may see.",
    formula="score[l, s] = scale · q[l] · k[s], or -inf where mask is false or, if causal, s > l\n"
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
    attributes=[Flag("causal", doc="query l sees keys 0 to l"), SCALE],
    sizes=[*HEADS, Dimension("S", at_least=1)],
    clauses=[
        Clause("no_key", "convention", "A query that may see no key gives 0, and no gradient."),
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
        Clause(
            "causal_corner",
            "convention",
            "With more or fewer keys than queries, causal aligns the first query with the first "
            "key.",
            when=lambda q, k, causal: causal and differ(q[2], k[2]),
        ),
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
    },
)
