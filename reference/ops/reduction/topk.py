from ....spec.ops.reduction.topk import TOPK
from ... import Tensor, argsort, formula, full, gather, scatter_add, tied, unjudged, where


def _along(x: Tensor, axis: int, part: slice) -> Tensor:
    return x[(*[slice(None)] * (axis % x.ndim), part)]


@formula(TOPK)
def topk(x: Tensor, axis: int, k: int, largest: bool) -> tuple[Tensor, Tensor]:
    indices = _along(argsort(x, axis, descending=largest), axis, slice(k))
    return gather(x, axis, indices), tied(indices, x, axis)


@topk.gradient
def topk_grad(x: Tensor, axis: int, k: int, largest: bool, out_grad: Tensor) -> Tensor:
    """The gradient goes to the positions that the kernel chose, which a tie leaves open."""
    order = argsort(x, axis, descending=largest)
    ranked = gather(x if largest else -x, axis, order)
    earlier, later = _along(ranked, axis, slice(-1)), _along(ranked, axis, slice(1, None))
    ties = where((earlier == later) & (later >= _along(ranked, axis, slice(k - 1, k))), 1.0, 0.0)
    zeros = full(x.shape, 0.0)
    tie_count = scatter_add(zeros, axis, _along(order, axis, slice(-1)), ties)
    tie_count = scatter_add(tie_count, axis, _along(order, axis, slice(1, None)), ties)
    return unjudged(
        scatter_add(zeros, axis, _along(order, axis, slice(k)), out_grad), tie_count > 0
    )
