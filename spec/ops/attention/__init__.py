"""Attention, and the rotary embedding of its queries and keys."""

from ... import Clause, Dimension, Integer, Real
from ...shapes import Shape, differ

SCALE = Real(
    "scale",
    None,
    positive=True,
    notable=(0.25, 1.0),
    span=(2.0**-6, 2.0),
    doc="None is 1 / sqrt(D)",
)

WINDOW = Integer(
    "window",
    None,
    low=1,
    high=1 << 31,
    notable=(2, 48),
    span=(1, 4),
    doc="a query sees only the keys that are fewer than this many positions away",
)

SOFTCAP = Real(
    "softcap",
    0.0,
    low=0.0,
    notable=(2.0, 0.0),
    span=(0.5, 50.0),
    doc="unless it is 0, each score becomes softcap · tanh(score / softcap)",
)

HEADS = (
    Dimension("G", at_least=1, longest=3, doc="the heads of keys and values"),
    Dimension("H", multiple_of="G", at_least=1, longest=8, doc="the heads of queries"),
    Dimension("D", at_least=1, longest=256),
)

GROUPED = "Each head of keys and values serves H / G neighbouring heads of queries."


def _has_a_corner(q: Shape, k: Shape, causal: bool, window: int | None) -> bool:
    return bool(causal or window) and differ(q[2], k[2])


EITHER_CORNER = Clause(
    "either_corner",
    "core",
    "With more or fewer keys than queries, either the first query is at the position of the first "
    "key or the last at that of the last: the same one in every call.",
    when=_has_a_corner,
    optional=True,
)

CAUSAL_CORNER = Clause(
    "causal_corner",
    "convention",
    "With more or fewer keys than queries, the first query is at the position of the first key.",
    when=_has_a_corner,
)
