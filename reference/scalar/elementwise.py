"""The scalar rules for elementwise primitives. Most apply a rule of `bounded` to each number."""

import math
from collections.abc import Callable
from itertools import repeat
from typing import Any

from ...spec.dtypes import INTEGERS, STORAGE, Format
from .. import marks as bits
from ..graph import Node
from ..precision import SLACK
from . import bounded
from .bounded import INF, Number
from .evaluator import ScalarEvaluator
from .grid import ABSENT, Grid, union

Rule = Callable[..., Grid]


def _mapped(run: ScalarEvaluator, node: Node, rule: Callable[..., Number], *grids: Grid) -> Grid:
    """A step that is charged for makes new values, whose range counts."""
    spread, costs = [grid.spread(node.axes) for grid in grids], node.primitive.costs
    rates = run.precision.of(node.dtype).charges(costs, node.fixed) if costs else ()
    data = list(map(rule, *[grid.data for grid in spread], *map(repeat, rates)))
    result = Grid(node.axes, data, union([grid.marks for grid in spread]))
    return run.observed(node, result) if costs else result


def each(rule: Callable[..., Number]) -> Rule:
    """The rule for a primitive, given that for one number. That takes the step's rates last."""
    return lambda run, node, *grids: _mapped(run, node, rule, *grids)


def holds(format: Format, number: Number) -> bool:
    """Whether a format holds a number as a normal one, or as zero, infinity or NaN."""
    size, slack = abs(number[0]), SLACK * number[1]
    if not size + slack < INF:
        return True
    if size + slack > format.largest:
        return False
    return bool(size >= format.tiny or slack >= format.tiny or not size + slack)


def negate(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    return x._replace(data=[n if n is ABSENT else (-n[0], n[1]) for n in x.data])


def add(run: ScalarEvaluator, node: Node, a: Grid, b: Grid) -> Grid:
    result = _mapped(run, node, bounded.add, a, b)
    for total, start in ((a, b), (b, a)):
        if total.additions:
            additions = Grid(total.axes, total.additions).spread(node.axes).data
            data = map(bounded.started, result.data, additions, start.spread(node.axes).data)
            result = result._replace(data=list(data))
    return result


def difference(run: ScalarEvaluator, node: Node, a: Grid, b: Grid) -> Grid:
    format = run.precision.of(node.dtype).format

    def subtract(x: Number, y: Number, rate: float) -> Number:
        result = bounded.add(x, bounded.negate(y), rate)
        if x[1] or y[1]:
            return result
        if result is bounded.UNKNOWN:
            return bounded.NAN
        value = result[0]
        exact = x[0] - value == y[0] and value + y[0] == x[0]
        return (value, 0.0) if exact and format.round(float(value)) == value else result

    result = _mapped(run, node, subtract, a, b)
    if not (result.marks or format.name == "float16"):
        return result
    return result.marked(bits.UNJUDGED, (not holds(format, number) for number in result.data))


def softplus(run: ScalarEvaluator, node: Node, z: Grid) -> Grid:
    limit = math.log(run.precision.of(node.dtype).owed.largest)
    if any(overflows := [limit < value + error < INF for value, error in z.data]):
        run.tighter.add("range")
    return _mapped(run, node, bounded.softplus, z).marked(bits.LARGE, overflows)


def comparison(relation: Callable[[Any, Any], bool]) -> Rule:
    def compare(run: ScalarEvaluator, node: Node, a: Grid, b: Grid) -> Grid:
        a, b = a.spread(node.axes), b.spread(node.axes)
        pairs = list(zip(a.data, b.data, strict=True))
        data = [
            (float(relation(x[0], y[0])), 1.0 if (x[1] or y[1]) and bounded.overlap(x, y) else 0.0)
            for x, y in pairs
        ]
        result = Grid(node.axes, data, union([a.marks, b.marks]))
        ties = (x[0] == y[0] or doubt for (x, y), (_, doubt) in zip(pairs, data, strict=True))
        return result.marked(bits.KINK, ties) if node.params["kinks"] else result

    return compare


def where(run: ScalarEvaluator, node: Node, *operands: Grid) -> Grid:
    flags, left, right = grids = [grid.spread(node.axes) for grid in operands]
    marks = None
    if flags.marks or left.marks or right.marks:
        keep = -1 if node.params["kinks"] else ~bits.KINK
        columns = (grid.marks or repeat(0) for grid in grids)
        marks = [
            own & keep | (x | y if doubt else x if flag else y) | (x | y) & bits.FROM_EITHER_BRANCH
            for (flag, doubt), own, x, y in zip(flags.data, *columns, strict=False)
        ]
    return Grid(node.axes, list(map(bounded.choose, flags.data, left.data, right.data)), marks)


def cast(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    name, saturate = node.params["to"], node.params["saturate"]
    format = STORAGE.get(name)
    low, high = (-format.largest, format.largest) if format else INTEGERS[name]

    def rounded(value: float) -> float:
        value = min(max(value, low), high) if saturate else value
        result = format.round(value) if format else round(value)
        return result if low <= result <= high else INF

    def convert(number: Number) -> Number:
        if abs(number[0]) < INF or (name == node.dtype and not saturate):
            return bounded.stepped(number, rounded)
        if number[0] != number[0]:
            return number if format else bounded.UNKNOWN
        return (rounded(number[0]), number[1]) if saturate else bounded.UNKNOWN

    return _mapped(run, node, convert, x)


def round_to(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    """Without `rounds`, the step that made x has been charged for it, and only its range counts."""
    format = run.precision.of(node.dtype).format

    def stored(number: Number) -> Number:
        value, error = number
        if not abs(value) < INF or (not error and format.round(float(value)) == value):
            return number
        size = abs(value) + error
        return value, error + min(size, max(size * format.roundoff, format.spacing(0.0) / 2))

    result = x._replace(data=list(map(stored, x.data))) if node.params["rounds"] else x
    overflows = [format.largest < abs(v) + SLACK * min(e, abs(v)) < INF for v, e in result.data]
    return result.marked(bits.LARGE | bits.UNJUDGED, overflows)


def first(run: ScalarEvaluator, node: Node, x: Grid, *_: Grid) -> Grid:
    return x.spread(node.axes)


def gate(run: ScalarEvaluator, node: Node, flow: Grid, source: Grid) -> Grid:
    """A gradient, absent wherever the one that it was made from is."""
    flow, source = flow.spread(node.axes), source.spread(node.axes)
    data = [a if a is ABSENT else b for a, b in zip(source.data, flow.data, strict=True)]
    return Grid(node.axes, data, flow.marks)


def mark(run: ScalarEvaluator, node: Node, x: Grid, condition: Grid) -> Grid:
    flags = (value or error for value, error in condition.spread(node.axes).data)
    return x.spread(node.axes).marked(node.params["bit"], flags)


def inherit(run: ScalarEvaluator, node: Node, x: Grid, other: Grid) -> Grid:
    """x, with some of another tensor's marks too."""
    marks = other.marks and [mark & node.params["bits"] for mark in other.marks]
    return x._replace(marks=union([x.marks, marks])) if marks and any(marks) else x


def tolerating(run: ScalarEvaluator, node: Node, x: Grid, form: Grid | None = None) -> Grid:
    run.tighter.add(node.params["clause"])
    if form is None:
        return x
    data = [
        bounded.choose((1.0, 1.0), exact, other) if abs(exact[0]) < INF else exact
        for exact, other in zip(x.data, form.data, strict=True)
    ]
    return Grid(node.axes, data, x.marks)
