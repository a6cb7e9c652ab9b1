"""Walking the graph, and noting on the way which values leave the ordinary range."""

from collections.abc import Iterable, Mapping, Sequence

from ..axes import Axes, Stretch
from ..graph import Node, ancestry, needs_under
from ..marks import LARGE, SMALL
from ..precision import Precision
from . import wide
from .bounded import INF
from .grid import Grid


class ScalarEvaluator:
    """Works out nodes from `inputs`, which are flat stored values by name, and keeps them all.

    `tighter` collects the robust clauses that would narrow a bound. `summed` is whether a stretched
    axis was reduced. `everywhere` has the marks that hold for every element.
    """

    def __init__(self, precision: Precision, inputs: Mapping[str, Sequence[float]]) -> None:
        self.precision = precision
        self.inputs = inputs
        self.tighter: set[str] = set()
        self.summed = False
        self.everywhere = 0
        self._grids: dict[Node, Grid] = {}

    def evaluate(self, targets: Sequence[Node]) -> list[Grid]:
        grids, needs = self._grids, needs_under(self.precision.strict)
        for node in ancestry(targets, grids, needs):
            grids[node] = node.primitive.scalar(self, node, *[grids[x] for x in needs(node)])
        return [grids[target] for target in targets]

    def reduces(self, axes: Iterable[int | Stretch] | Axes) -> None:
        self.summed = self.summed or any(isinstance(axis, Stretch) for axis in axes)

    def observed(self, node: Node, grid: Grid) -> Grid:
        """New values, marked where they are out of range and widened where they may underflow."""
        precision = self.precision.of(node.dtype)
        if precision.exact or node.fixed:
            return grid
        is_input = not node.operands
        low, high = precision.ordinary_input if is_input else precision.ordinary
        data, marks = grid.data, grid.marks
        if marks and node.primitive.sums:
            pairs = zip(marks, data, strict=True)
            marks = [mark & ~SMALL if abs(value) >= low else mark for mark, (value, _) in pairs]
        odd = [at for at, (value, _) in enumerate(data) if not low <= abs(value) <= high and value]
        if odd or "range" in self.tighter:
            if not all(1e-129 < abs(value) < 1e129 for value, _ in data):
                data = [(wide.settle(value), wide.settle(error)) for value, error in data]
            data, marks = list(data), list(marks or [0] * len(data))
            # A subnormal input may be flushed to zero.
            lost = precision.underflow and (low if is_input else precision.underflow)
            for at in odd:
                value, error = data[at]
                if high < abs(value) < INF:
                    marks[at] |= LARGE
                elif error < abs(value) < low:  # What is smaller than its own error is only noise.
                    marks[at] |= SMALL
                    data[at] = value, error + min(abs(value), lost)
                else:
                    continue
                self.tighter.add("range")
        return Grid(grid.axes, data, marks if marks and any(marks) else None, grid.additions)
