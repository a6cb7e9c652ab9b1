"""Reverse-mode differentiation, and the derivative rules that are too long for the table.

A rule takes the gradient `g` of a node, the node itself, its operands and its parameters. It adds
more nodes to the graph, so a gradient gets its bound as a value does, and has a gradient in turn.
"""

from typing import Any

from .axes import Axes
from .graph import BUILDER, Node, ancestry
from .shapes import Labels
from .tensor import Tensor, apply, leaf, on_axes, spread, tensor, where


def pull_back(out: Tensor, out_grad: Tensor, *targets: Tensor) -> tuple[Tensor, ...]:
    """The gradient for each target, which may be an input or an intermediate of `out`."""
    return pull_back_several({out.node: spread(tensor(out_grad), out.node.axes)}, targets)


def pull_back_several(seeds: dict[Node, Tensor], targets: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """The same, given the gradients of several outputs."""
    builder = BUILDER.get()
    before = builder.written, builder.differentiating
    builder.written, builder.differentiating = False, True
    nodes = ancestry(seeds)
    reached = {target.node for target in targets}
    for node in nodes:
        if node.live and not reached.isdisjoint(node.operands):
            reached.add(node)
    flows = dict(seeds)
    for node in reversed(nodes):
        if node not in flows:
            continue
        for operand, rule in zip(node.operands, node.primitive.derivatives, strict=True):
            if rule is None or operand not in reached:
                continue
            flow = rule(flows[node], Tensor(node), *map(Tensor, node.operands), **node.params)
            if flow is None:
                continue
            if flows[node].node.gaps and node.primitive.costs and flow is not flows[node]:
                flow = apply("gate", flow, flows[node])
            flow = summed_to(flow, operand.axes)
            flows[operand] = flows[operand] + flow if operand in flows else flow
    builder.written, builder.differentiating = before
    return tuple(
        flows[t.node] if t.node in flows else spread(tensor(0.0), t.node.axes) for t in targets
    )


def summed_to(gradient: Tensor, axes: Axes) -> Tensor:
    """Sum a gradient over the axes along which a tensor on `axes` was broadcast."""
    if gradient.node.axes == axes:
        return gradient
    gradient = spread(gradient, axes)
    padded = (1,) * (gradient.ndim - len(axes)) + axes
    over = [at for at, axis in enumerate(gradient.node.axes) if axis != padded[at]]
    return on_axes(gradient.sum(over, keepdim=True) if over else gradient, axes)


def absent() -> Tensor:
    """The gradient of what nothing flows into."""
    nothing = leaf("absent", None)
    nothing.node.gaps = True
    return nothing


def unchanged(g: Tensor, *_: Tensor, **__: Any) -> Tensor:
    return g


def of_base(g: Tensor, _: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """A whole exponent must stay exactly whole, or a negative base would have no power."""
    written = y.node.primitive.name == "number"
    return g * y * x ** (y.node.params["value"] - 1 if written else apply("difference", y, 1))


def of_abs(g: Tensor, _: Tensor, x: Tensor) -> Tensor:
    return where(x > 0, g, where(x < 0, -g, absent()))


def of_larger(g: Tensor, own: Tensor, other: Tensor) -> Tensor:
    """A tie shares the gradient."""
    half = apply("gate", 0.5 * g, g) if g.node.gaps else 0.5 * g
    return where(own > other, g, where(own < other, absent(), half))


OF_CLIP = (
    lambda g, _, x, low, high: where((x > low) & (x < high), g, absent()),
    lambda g, _, x, low, high: where((x <= low) & (low < high), g, absent()),
    lambda g, _, x, low, high: where((x >= high) | (low >= high), g, absent()),
)

OF_WHERE = (
    None,
    lambda g, _, condition, *__, kinks: where(condition, g, absent()),
    lambda g, _, condition, *__, kinks: where(condition, absent(), g),
)

OF_TOLERATING = (
    lambda g, *_, clause: None if BUILDER.get().through_tolerated else g,
    lambda g, *_, clause: g if BUILDER.get().through_tolerated else None,
)


def of_round_to(g: Tensor, out: Tensor, _: Tensor, rounds: bool) -> Tensor:
    """Where a value is stored in a narrow dtype, so may its gradient be."""
    dtype = out.node.dtype
    return apply("round_to", g, dtype=dtype, rounds=rounds and g.node.dtype != dtype)


def of_transpose(g: Tensor, _: Tensor, x: Tensor, order: tuple[int, ...]) -> Tensor:
    return apply("transpose", g, order=tuple(order.index(at) for at in range(len(order))))


def _along(x: Tensor, axis: int, part: slice) -> Tensor:
    return x[(*[slice(None)] * axis, part)]


OF_CONCATENATE = (
    lambda g, _, a, b, axis: _along(g, axis, slice(a.shape[axis])),
    lambda g, _, a, b, axis: _along(g, axis, slice(a.shape[axis], None)),
)


def of_cumsum(g: Tensor, _: Tensor, x: Tensor, axis: int) -> Tensor:
    backwards = slice(None, None, -1)
    return _along(apply("cumsum", _along(g, axis, backwards), axis=axis), axis, backwards)


def of_max(g: Tensor, _: Tensor, x: Tensor, over: tuple[int, ...]) -> Tensor:
    ties = apply("ties", x, over=over)
    return where(ties != 0, apply("gate", g / ties, g) if g.node.gaps else g / ties, absent())


def _of_factor(g: Tensor, other: Tensor, labels: tuple[Labels, Labels, Labels]) -> Tensor:
    return apply("contract", g, other, labels=labels)


OF_CONTRACT = (
    lambda g, _, a, b, labels: _of_factor(g, b, (labels[2], labels[1], labels[0])),
    lambda g, _, a, b, labels: _of_factor(g, a, (labels[2], labels[0], labels[1])),
)
