"""conv2d: a convolution over images."""

from ... import Clause, Dimension, Input, Integer, Integers, Operator, Output, amend
from ...shapes import Shape
from . import DILATION, PADDING, Pair, positions, room


def shape(x: Shape, weight: Shape, stride: Pair, padding: Pair, dilation: Pair) -> Shape:
    return x[0], weight[0], *positions(x, weight[2:], stride, padding, dilation)


CONV2D = Operator(
    "conv2d",
    summary="Cross-correlation with zero padding. The bound is a direct sum's, which Winograd's "
    "algorithm or an FFT may exceed.",
    formula="out[n, o, h, w] = bias[o] + Σ weight[o, i, r, s] · padded[n, g·I + i, y, z],\n"
    "with y = h·stride[0] + r·dilation[0], z = w·stride[1] + s·dilation[1], and g the group of o",
    inputs=[Input("x", "N C H W"), Input("weight", "O I R S"), Input("bias", "O", optional=True)],
    attributes=[
        Integers("stride", (1, 1), low=1, high=1 << 16, span=(1, 3)),
        PADDING,
        DILATION,
        Integer("groups", 1, low=1, high=1 << 16, notable=(2,), span=(1, 4)),
    ],
    outputs=[Output("out", shape, doc="[N, O, and the filter's places along H and W]")],
    sizes=[
        Dimension("C", multiple_of="groups", at_least=1),
        Dimension("O", multiple_of="groups", at_least=1),
        Dimension("I", equals=lambda C, groups: C // groups, doc="C / groups"),
        Dimension("R", at_least=1, longest=5),
        Dimension("S", at_least=1, longest=5),
        Dimension(
            "H",
            at_least=lambda R, padding, dilation: room(R, padding[0], dilation[0]),
            doc="room for the filter",
        ),
        Dimension(
            "W",
            at_least=lambda S, padding, dilation: room(S, padding[1], dilation[1]),
            doc="room for the filter",
        ),
    ],
    clauses=[
        Clause(
            "grouped",
            "core",
            "Each group of filters sees only its own channels.",
            when=lambda groups: groups > 1,
            optional=True,
        ),
        amend("dimension_rule", level="core"),
    ],
    without=["infinity"],
    library=True,
    legacy_names={"input": "x"},
)
