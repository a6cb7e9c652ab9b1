"""Reverse-mode differentiation. Derivatives are formulas too, so their bounds derive themselves."""

import heapq
import math

from .arithmetic import CURRENT
from .axes import stored
from .bounded import ZERO
from .grid import Grid
from .tensor import Tensor


def pull_back(out: Tensor, out_grad: Tensor, *targets: Tensor) -> tuple[Tensor, ...]:
    """The gradient for each target, which may be an input or an intermediate of `out`."""
    arithmetic = CURRENT.get()
    written, arithmetic.written = arithmetic.written, False
    flows = {out.serial: out_grad}
    wanted = {target.serial for target in targets}
    oldest = min(wanted, default=out.serial)
    # A tensor is younger than all that it was made from, so youngest first is a topological order.
    pending = [(-out.serial, out)]
    while pending:
        _, node = heapq.heappop(pending)
        for parent, pull in node.parents:
            if parent.serial < oldest:
                continue
            flow = pull(flows[node.serial])
            if parent.serial in flows:
                flow = flows[parent.serial] + flow
            else:
                heapq.heappush(pending, (-parent.serial, parent))
            flows[parent.serial] = flow
    arithmetic.written = written
    return tuple(flows.get(target.serial, _zeros(target)) for target in targets)


def _zeros(like: Tensor) -> Tensor:
    axes = like.grid.axes
    return Tensor(Grid(axes, [ZERO] * math.prod(stored(axes))))
