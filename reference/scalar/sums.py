"""The scalar rules for reductions. An entry of a stretched axis counts as often as it occurs."""

import math
from collections.abc import Iterable, Sequence
from itertools import repeat

from .. import axes as geometry
from ..axes import Axes, stored
from ..graph import Node
from ..marks import KINK, LARGE, UNJUDGED
from ..precision import ROBUST_TERMS, SPLIT_TERMS
from ..shapes import replaced
from . import bounded, wide
from .bounded import INF, ZERO, Number
from .evaluator import ScalarEvaluator
from .grid import Grid, union
from .structure import looked_up, window_positions

# One sum's terms, how often each occurs (None for once), and their marks together.
Terms = tuple[Sequence[Number], Sequence[int] | None, int]


def _summed(run: ScalarEvaluator, node: Node, sums: Iterable[Terms]) -> Grid:
    precision, of_products = run.precision.of(node.dtype), node.primitive.name == "contract"
    rate = precision.rates["sum"] * node.params.get("roundings", 1)
    zeros = node.params.get("zeros", False)
    data, marks, additions = [], [], []
    for terms, counts, mark in sums:
        number, charged, added = bounded.total(terms, counts, rate, precision.most_terms, zeros)
        if precision.exact:
            number = (
                number[0],
                sum(e * n for (_, e), n in zip(terms, counts or repeat(1), strict=False)),
            )
        splits = precision.stored and (sum(counts) if counts else len(terms)) >= SPLIT_TERMS
        if splits and added[1]:
            number = number[0], number[1] + precision.split * added[1]
        if (charged > ROBUST_TERMS and rate) or (splits and added[1]):
            run.tighter.add("long_sum")
        if precision.stored and (charged > 1 or of_products):
            number = bounded.multiply(number, bounded.ONE, precision.stored)
        data.append(number)
        marks.append(mark)
        additions.append(added)
    return run.observed(node, Grid(node.axes, data, marks if any(marks) else None, additions))


def _terms(x: Grid, group: Sequence[int], counts: Sequence[int] | None) -> Terms:
    return [x.data[at] for at in group], counts, x.marks_among(group)


def _grouped(
    run: ScalarEvaluator, axes: Axes, over: tuple[int, ...]
) -> tuple[list[list[int]], list[int] | None]:
    """The elements that each result takes in, and how often each occurs."""
    reduced = tuple(axes[at] for at in over)
    run.reduces(reduced)
    return geometry.groups(stored(axes), over), geometry.counts(reduced)


def sum_(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    groups, counts = _grouped(run, x.axes, node.params["over"])
    return _summed(run, node, (_terms(x, group, counts) for group in groups))


def cumsum(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    lanes = geometry.groups(stored(x.axes), (node.params["axis"],))
    prefixes = {at: lane[: end + 1] for lane in lanes for end, at in enumerate(lane)}
    return _summed(run, node, (_terms(x, prefixes[at], None) for at in range(len(x.data))))


def _scattered(
    node: Node, x: Grid, positions: Sequence[int], counts: Sequence[int] | None
) -> Iterable[Terms]:
    groups: list[list[int]] = [[] for _ in range(math.prod(stored(node.axes)) + 1)]
    for at, position in enumerate(positions):
        groups[position].append(at)
    return (_terms(x, group, counts and [counts[at] for at in group]) for group in groups[:-1])


def fold(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    positions = window_positions(node, node.axes, x.axes)
    return _summed(run, node, _scattered(node, x, positions, None))


def scatter(run: ScalarEvaluator, node: Node, x: Grid, index: Grid) -> Grid:
    """An index that is in doubt, or a kink, could have sent its term anywhere along the axis."""
    axis, index = node.params["axis"], index.spread(x.axes)
    lanes = replaced(node.axes, axis, 1)
    over = tuple(at for at, extent in enumerate(lanes) if extent == 1)
    merged = tuple(extent if at in over else 1 for at, extent in enumerate(x.axes))
    run.reduces(merged)
    counts = geometry.counts(merged)
    counts = counts and [
        counts[at] for at in geometry.broadcast_map(stored(merged), stored(x.axes))
    ]
    result = _summed(run, node, _scattered(node, x, looked_up(node.axes, index, axis), counts))
    marks = index.marked(UNJUDGED, (error for _, error in index.data))
    if not marks.marks:
        return result
    of_lanes = [marks.marks_among(group) for group in geometry.groups(stored(x.axes), over)]
    spread = Grid(lanes, [ZERO] * len(of_lanes), of_lanes).spread(node.axes)
    return result._replace(marks=union([result.marks, spread.marks]))


def contract(run: ScalarEvaluator, node: Node, a: Grid, b: Grid) -> Grid:
    """No kernel rescales the products, so they may underflow, and are unjudged if they overflow."""
    of_a, of_b, kept = node.params["labels"]
    extents = dict(zip(of_a + of_b, a.axes + b.axes, strict=True))
    inner = [label for label in extents if label not in kept]
    reduced = tuple(extents[label] for label in inner)
    run.reduces(reduced)
    counts, precision = geometry.counts(reduced), run.precision.of(node.dtype)
    rates, format = repeat(precision.rates["product"]), precision.accumulator

    def lines(x: Grid, labels: Sequence[object]) -> Iterable[Terms]:
        """For each result, the operand's elements that go into it."""
        steps = dict(zip(labels, geometry.strides(stored(x.axes)), strict=True))
        starts, members = (
            geometry.offsets(
                [at * steps.get(label, 0) for at in range(*stored((extents[label],)))]
                for label in part
            )
            for part in (kept, inner)
        )
        found = {at: _terms(x, [at + each for each in members], counts) for at in set(starts)}
        return map(found.__getitem__, starts)

    def products(left: Terms, right: Terms) -> Terms:
        terms, mark = list(map(bounded.multiply, left[0], right[0], rates)), left[2] | right[2]
        if mark:
            terms = [
                (wide.settle(v), wide.settle(e + abs(v) if abs(v) < format.tiny else e))
                for v, e in terms
            ]
        pairs = zip(terms, counts or repeat(1), strict=False)
        size = sum([abs(value) * count for (value, _), count in pairs if abs(value) < INF])
        if size > precision.ordinary[1] and not precision.exact:
            mark |= LARGE | UNJUDGED * (size > format.largest)
            run.tighter.add("range")
        return terms, counts, mark

    return _summed(run, node, map(products, lines(a, of_a), lines(b, of_b)))


def _occurring(run: ScalarEvaluator, node: Node, x: Grid) -> Iterable[list[tuple[int, int]]]:
    """For each result, the position and count of each entry that occurs at all."""
    groups, counts = _grouped(run, x.axes, node.params["over"])
    for group in groups:
        yield [(at, n) for at, n in zip(group, counts or repeat(1), strict=False) if n]


def max_(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    groups = [[at for at, _ in group] for group in _occurring(run, node, x)]
    data = [
        bounded.largest(*(x.data[at] for at in group)) if group else (-INF, 0.0) for group in groups
    ]
    marks = x.marks and [x.marks_among(group) for group in groups]
    return Grid(node.axes, data, marks)


def ties(run: ScalarEvaluator, node: Node, x: Grid) -> Grid:
    """At each element that may be the largest, how many share that place; elsewhere 0."""
    data, kinks = [ZERO] * len(x.data), [False] * len(x.data)
    for group in _occurring(run, node, x):
        floor = max((x.data[at][0] - x.data[at][1] for at, _ in group), default=0.0)
        rivals = [(at, n) for at, n in group if not x.data[at][0] + x.data[at][1] < floor]
        count = float(sum(n for _, n in rivals))
        certain = count == 1 or all(x.data[at] == (floor, 0) for at, _ in rivals)
        for at, _ in rivals:
            error = run.precision.of(node.dtype).literal(count)
            data[at], kinks[at] = (count, error) if certain else bounded.UNKNOWN, count > 1
    return Grid(node.axes, data).marked(KINK, kinks)
