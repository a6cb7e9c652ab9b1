"""The scalar rules for nodes that have no operands."""

from ..graph import Node
from ..marks import LARGE, NON_FINITE
from . import wide
from .bounded import INF
from .evaluator import ScalarEvaluator
from .grid import ABSENT, Grid


def input_(run: ScalarEvaluator, node: Node) -> Grid:
    values = run.inputs[node.params["name"]]
    grid = Grid(node.axes, [(float(value), 0.0) for value in values])
    if not all(-INF < value < INF for value in values):
        masked = -INF if node.params["maskable"] else 0.0
        grid = grid.marked(NON_FINITE, (not abs(v) < INF and v != masked for v in values))
    return run.observed(node, grid)


def attribute(run: ScalarEvaluator, node: Node) -> Grid:
    precision, value = run.precision.of(node.dtype), node.params["value"]
    if precision.narrows(value):
        run.tighter.add("attribute_precision")
    if not precision.is_ordinary_attribute(value):
        run.tighter.add("range")
        run.everywhere |= LARGE
    return Grid((), [(wide.settle(value), precision.attribute(value))])


def number(run: ScalarEvaluator, node: Node) -> Grid:
    value = node.params["value"]
    return Grid((), [(wide.settle(value), run.precision.of(node.dtype).literal(value))])


def numbers(run: ScalarEvaluator, node: Node) -> Grid:
    error = run.precision.of(node.dtype).literal
    return Grid(node.axes, [(wide.settle(float(v)), error(v)) for v in node.params["values"]])


def absent(run: ScalarEvaluator, node: Node) -> Grid:
    return Grid((), [ABSENT])
