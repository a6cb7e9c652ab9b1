"""paged_attention: one step of decoding from a cache that is kept in pages."""

from ... import Between, Clause, Dimension, Input, Operator, Output, amend
from ...shapes import differ
from ..rulings import CANCELLATION
from . import GROUPED, HEADS, SCALE, SOFTCAP, WINDOW

INDICES = ("int32", "int64")

PAGED_ATTENTION = Operator(
    "paged_attention",
    summary="Attention of one query for each sequence, over keys and values that lie in pages of T "
    "tokens. Sequences may share pages. The query is at its sequence's last position.",
    formula="k[b, s] = k_cache[block_table[b, s // T], s % T] for s < lengths[b], and so for v\n"
    "out[b] = Σ softmax(scale · q[b] · k[b])[s] · v[b, s]",
    inputs=[
        Input("q", "B H D"),
        Input("k_cache", "P T G D"),
        Input("v_cache", "P T G D"),
        Input(
            "block_table", "B M", dtype=INDICES, indices="P", doc="each sequence's pages, in order"
        ),
        Input(
            "lengths",
            "B",
            dtype=INDICES,
            values=Between(1, lambda M, T: M * T),
            doc="each sequence's tokens, from 1 to M·T",
        ),
    ],
    attributes=[SCALE, WINDOW, SOFTCAP],
    outputs=[Output("out", differentiable=False)],
    sizes=[
        *HEADS,
        Dimension("P", at_least=1),
        Dimension("T", at_least=1, longest=32),
        Dimension("M", at_least=1, longest=40),
    ],
    clauses=[
        Clause(
            "grouped_heads",
            "core",
            GROUPED,
            checks=("values", "shapes"),
            when=lambda q, k_cache: differ(q[1], k_cache[2]),
            optional=True,
        ),
        CANCELLATION,
        amend(
            "nan",
            sentence="A NaN reaches the sequences that hold it. One past a sequence's end changes "
            "nothing, as a cache is not cleared.",
        ),
        # An entry past a sequence's last page is never read, so no kernel need check it.
        amend("index_range", level=None, sentence="A page outside the cache is unspecified."),
    ],
    without=["infinity"],
    library=True,
    legacy_names={
        "query": "q",
        "key_cache": "k_cache",
        "value_cache": "v_cache",
        "block_tables": "block_table",
        "seq_lens": "lengths",
        "context_lens": "lengths",
        "sliding_window": "window",
    },
)
