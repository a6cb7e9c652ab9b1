"""What it would take to evaluate a graph, judged from its shapes alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .axes import Axes, stored
from .graph import Node, ancestry

# Typical times on one core. They only need to be right to within a factor of a few.
_SCALAR_STEP_SECONDS = 8e-7
_DENSE_NODE_SECONDS = 4e-5
_DENSE_STEP_SECONDS = 1.2e-8
_DENSE_PRODUCT_SECONDS = 2e-10  # One multiply-add, in the few products that a bound takes.

_BYTES_PER_ELEMENT = 20  # A value, its error and its marks.
_FREE = (
    "reshape", "broadcast", "transpose", "slice", "retype", "detach", "with_gradient", "tied",
    "windows",
)  # fmt: skip


@dataclass(frozen=True)
class Cost:
    """The seconds that each evaluator would take, and the dense one's peak memory in bytes."""

    scalar: float
    dense: float
    memory: int


def _size(axes: Axes) -> int:
    return math.prod(stored(axes))


def cost(targets: Sequence[Node]) -> Cost:
    nodes = ancestry(targets)
    last_use = {operand: node for node in nodes for operand in node.operands}
    scalar = dense = 0.0
    held = peak = 0
    for node in nodes:
        name, size = node.primitive.name, _size(node.axes)
        steps = (
            size
            if node.primitive.elementwise
            else max([size, *(_size(x.axes) for x in node.operands)])
        )
        terms = steps
        if name == "contract":
            a, b = node.operands
            of_a, of_b, _ = node.params["labels"]
            terms = _size(tuple(dict(zip(of_a + of_b, a.axes + b.axes, strict=True)).values()))
            dense += terms * _DENSE_PRODUCT_SECONDS
        elif name == "cumsum":
            terms = size * stored(node.axes)[node.params["axis"]] // 2
        elif name in ("per_row", "argsort"):
            dense += steps * _SCALAR_STEP_SECONDS / 8
        scalar += terms * _SCALAR_STEP_SECONDS
        dense += _DENSE_NODE_SECONDS + steps * _DENSE_STEP_SECONDS * (name not in _FREE)
        held += size
        peak = max(peak, held + steps)
        held -= sum(_size(x.axes) for x in set(node.operands) if last_use[x] is node)
    return Cost(scalar, dense, peak * _BYTES_PER_ELEMENT)
