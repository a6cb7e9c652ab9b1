"""rope: the rotary position embedding."""

from ... import Between, Dimension, Flag, Input, Operator

# Far enough that a position or a frequency rounded to 16 bits turns a pair by whole radians.
LAST_POSITION = 8191

ROPE = Operator(
    "rope",
    summary="Each pair of features turned by its frequency times the token's position. The angle "
    "must have float32's precision, whatever x's dtype.",
    formula="(a, b) becomes (a cos t - b sin t, a sin t + b cos t),\n"
    "with t = position · frequency[f]\n"
    "pair f is (x[f], x[f + D/2]), or (x[2f], x[2f + 1]) if interleaved",
    inputs=[
        Input("x", "B H L D"),
        Input("positions", "B L", dtype=("int64", "int32"), values=Between(0, LAST_POSITION)),
        Input(
            "frequencies",
            "F",
            dtype="float32",
            values=Between(0, 1),
            differentiable=False,
            doc="radians for each position",
        ),
    ],
    attributes=[Flag("interleaved")],
    sizes=[
        Dimension("D", multiple_of=2, longest=256),
        Dimension("F", equals=lambda D: D // 2, doc="D / 2"),
        Dimension("H", longest=8),
    ],
    without=["long_sum", "infinity"],
    library=True,
    legacy_names={"input": "x", "position_ids": "positions", "inv_freq": "frequencies"},
)
