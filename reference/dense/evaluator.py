"""Values, bounds and marks for whole arrays."""

from collections.abc import Sequence

import numpy as np

from ..graph import Node, needs_under
from .arrays import Bounded, Notes, walked
from .rules import RULES


class DenseEvaluator(Notes):
    """Works out nodes from `inputs`, which are arrays by name. It keeps nothing between calls."""

    def evaluate(self, targets: Sequence[Node]) -> list[Bounded]:
        return walked(targets, self._made, needs_under(self.precision.strict))

    def _made(self, node: Node, *operands: Bounded) -> Bounded:
        made = RULES[node.primitive.name].bounded(self, node, *operands).mapped(np.asarray)
        return made if made.marks is None or made.marks.any() else made._replace(marks=None)
