"""hsigmoid_loss."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...spec.ops.hsigmoid_loss import HSIGMOID_LOSS, LOGIT_LIMIT
from ...spec.validation import check_indices, check_out_grad
from .buffers import Array, allocator
from .calls import Layout, Shape, check, memoised, tensor, wanted
from .elementwise import zeros
from .native import row_sums, sigmoids, staging, trees
from .native.compiling import address
from .native.formats import CODES
from .native.threads import POOL
from .native.vectors import LANES
from .tiling import runner

_INPUTS = ("x", "label", "w", "bias", "path", "code")
_GRAIN = 1 << 15  # Multiplications that are worth a task.
_MOST_TASKS = 64
_BLOCK = 48  # Steps whose rows of w are still in the cache when x's gradient needs them again.


def hsigmoid_loss(
    x: ArrayLike,
    label: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    path: ArrayLike | None = None,
    code: ArrayLike | None = None,
    num_classes: int = 2,
    is_sparse: bool = False,
) -> tuple[Array, Array, Array]:
    """The loss of each sample, the softplus of each logit on its path, and w itself."""
    inputs, layouts = zip(*map(tensor, (x, label, w, bias, path, code)), strict=True)
    plan = _plan(*layouts, None, False, num_classes, is_sparse)
    work = plan.traced(inputs)
    out, pre_out = plan.new_out(), plan.new_pre_out()
    plan.over_samples(work, inputs[0], inputs[2], inputs[3], None, out, pre_out)
    return out, pre_out, w if type(w) is np.ndarray else inputs[2]


def hsigmoid_loss_grad(
    x: ArrayLike,
    label: ArrayLike,
    w: ArrayLike,
    out_grad: ArrayLike,
    bias: ArrayLike | None = None,
    path: ArrayLike | None = None,
    code: ArrayLike | None = None,
    num_classes: int = 2,
    is_sparse: bool = False,
    *,
    wrt: Iterable[str] | None = None,
) -> tuple[Array | None, Array | tuple[Array, Array] | None, Array | None]:
    """The gradients of x, w and bias.

    With is_sparse, w's is (rows, values): the sorted, distinct nodes on any path, and their rows.
    """
    inputs, layouts = zip(*map(tensor, (x, label, w, bias, path, code)), strict=True)
    features, _, weights, biases, _, _ = inputs
    grads, grad_layout = tensor(out_grad, features)
    plan = _plan(*layouts, grad_layout, True, num_classes, is_sparse)
    work = plan.traced(inputs)
    if grads.shape != (len(features), 1):
        check_out_grad(HSIGMOID_LOSS, grads.shape, (len(features), 1))
    for_x, for_w, for_bias = (True, True, True) if wrt is None else wanted(HSIGMOID_LOSS, wrt)

    dtype = features.dtype
    x_grad = plan.new_out() if for_x else None
    plan.over_samples(work, features, weights, biases, grads, x_grad)
    rows = values = bias_grad = None
    if for_bias and biases is not None:
        bias_grad = zeros(biases.shape, dtype)()
    if for_w or bias_grad is not None:
        count = plan.group(work)
        if for_w and is_sparse:
            rows, values = np.empty(count, np.int64), allocator((count, weights.shape[1]), dtype)()
        elif for_w:
            values = zeros(weights.shape, dtype)()
        plan.over_nodes(work, features, None, None, grads, values, bias_grad, rows)
    return x_grad, values if rows is None or values is None else (rows, values), bias_grad


@dataclass(frozen=True)
class _Plan:
    attributes: dict[str, Any]
    new_work: Callable[[], Array]
    new_out: Callable[[], Array]  # The first output, or in the backward pass x's gradient.
    new_pre_out: Callable[[], Array]
    trace: Callable[..., int]
    over_samples: Callable[..., int]
    group: Callable[..., int]
    over_nodes: Callable[..., int]

    def traced(self, inputs: tuple[Any, ...]) -> Array:
        """A workspace that holds every sample's path, if the indices are valid."""
        _, label, _, _, path, code = inputs
        work = self.new_work()
        if self.trace(work, label, path, code) == trees.BAD_INDEX:
            given = {
                name: one for name, one in zip(_INPUTS, inputs, strict=True) if one is not None
            }
            shapes = {name: one.shape for name, one in given.items()}
            values = {
                name: given[name].ravel().tolist() for name in given.keys() & {"label", "path"}
            }
            check_indices(HSIGMOID_LOSS, shapes, self.attributes, values)
            raise RuntimeError("label or path was changed by another thread during the call")
        return work


def _strides(layout: Layout | None) -> Shape:
    return (*(layout.strides if layout else ()), 0, 0)[:2]


def _row_bytes(count: int) -> int:
    return 8 * LANES * (count // LANES + 1)


@memoised
def _plan(
    x: Layout,
    label: Layout,
    w: Layout,
    bias: Layout | None,
    path: Layout | None,
    code: Layout | None,
    out_grad: Layout | None,
    backward: bool,
    num_classes: int,
    is_sparse: bool,
) -> _Plan:
    layouts = dict(zip(_INPUTS, (x, label, w, bias, path, code), strict=True))
    attributes = {"num_classes": num_classes, "is_sparse": is_sparse}
    shapes = check(
        HSIGMOID_LOSS, layouts | ({"out_grad": out_grad} if backward else {}), attributes
    )
    (samples, features), depth, dtype = x.shape, shapes[1][1], x.dtype
    steps = samples * depth

    tree = trees.Tree(samples=samples, features=features, depth=depth, nodes=w.shape[0])
    tree.classes, tree.limit = 0 if path else int(num_classes), LOGIT_LIMIT
    tree.pool, tree.copy = POOL.address, address(staging.copier(dtype.itemsize))
    tree.sample_task = address(sigmoids.specialised(CODES[dtype.char]))
    if backward:
        tree.node_task, tree.combine = map(address, row_sums.specialised(CODES[dtype.char]))
    tree.x_pitch, tree.w_pitch = x.strides[0], w.strides[0]
    tree.x_step, tree.w_step = (
        one.strides[1] if features > 1 else dtype.itemsize for one in (x, w)
    )
    tree.path_pitch, tree.path_step = _strides(path)
    tree.code_pitch, tree.code_step = _strides(code)
    tree.label_step, tree.bias_step, tree.grad_step = (
        _strides(one)[0] for one in (label, bias, out_grad)
    )
    tree.tasks = max(min(steps * (features + 64) // _GRAIN, samples, _MOST_TASKS), 1)
    tree.block = max(_BLOCK // max(depth, 1), 1)
    tree.row_bytes, tree.block_bytes = _row_bytes(features), _row_bytes(tree.block * depth + LANES)
    tree.terms_at = 8 * LANES + 2 * tree.row_bytes + 2 * tree.block_bytes
    tree.seat_bytes = tree.terms_at + 3 * _row_bytes(max(depth, trees.CHUNK))

    words = steps
    if backward:
        groups = min(steps, w.shape[0])
        lengths = {"slopes": steps, "order": steps + 1, "spare": steps + 1}
        lengths["starts"] = max(groups, trees.BUCKETS) + 3
        for name, length in lengths.items():
            setattr(tree, f"{name}_at", 8 * words)
            words += length
    parallel = tree.tasks > 1
    return _Plan(
        attributes,
        allocator((words,), np.dtype(np.int64)),
        allocator(x.shape if backward else shapes[0], dtype),
        allocator(shapes[1], dtype),
        runner(trees.trace, tree, False),
        runner(trees.over_samples, tree, parallel),
        runner(trees.group, tree, False),
        runner(trees.over_nodes, tree, parallel),
    )
