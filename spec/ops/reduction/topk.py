"""topk: the k largest elements, and where they are."""

from ... import Axis, Flag, Input, Integer, Operator, Output
from ...shapes import Shape
from ..rulings import EVERY_OUTPUT, NAN_IS_LARGEST


def shape(x: Shape, k: int, axis: int) -> Shape:
    return tuple(k if at == axis % len(x) else size for at, size in enumerate(x))


TOPK = Operator(
    "topk",
    summary="The k largest or smallest elements along one axis, in order, and their positions. "
    "Of elements that tie, any may be taken, and their gradient is unspecified.",
    formula="out = sort(x)[:k] = x[indices]",
    inputs=[Input("x", "... N", maskable=True)],
    attributes=[
        Integer(
            "k",
            1,
            low=1,
            high=1 << 31,
            notable=(2, 8),
            span=(1, 70),
            at_most=lambda x, axis: x[axis],
            doc="no more than the axis is long",
        ),
        Axis("axis", -1),
        Flag("largest", True),
    ],
    outputs=[
        Output("out", shape, doc="x's shape, with k along the axis"),
        Output("indices", shape, dtype="int64"),
    ],
    clauses=[EVERY_OUTPUT, NAN_IS_LARGEST],
    without=["long_sum", "accuracy"],
    library=True,
    legacy_names={"input": "x", "dim": "axis"},
)
