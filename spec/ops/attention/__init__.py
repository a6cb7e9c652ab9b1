"""Attention, and the rotary embedding of its queries and keys."""

from ... import Dimension, Real

SCALE = Real(
    "scale",
    None,
    positive=True,
    notable=(0.25, 1.0),
    span=(2.0**-6, 2.0),
    doc="None is 1 / sqrt(D)",
)

HEADS = (
    Dimension("G", at_least=1, longest=3, doc="the heads of keys and values"),
    Dimension("H", multiple_of="G", at_least=1, longest=8, doc="the heads of queries"),
    Dimension("D", at_least=1, longest=256),
)

GROUPED = "Each head of keys and values serves H / G neighbouring heads of queries."
