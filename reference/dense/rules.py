"""Each primitive's rule in the dense evaluator: for values alone, and for values with bounds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..graph import Node
from ..marks import NON_FINITE
from ..scalar.evaluator import ScalarEvaluator
from . import elementwise, structure, sums
from .arrays import Array, Bounded, Notes, blockwise, shape_of, walked
from .functions import FUNCTIONS


class Rule(NamedTuple):
    """`plain` takes the node and its operands' values; `bounded` also the evaluation's notes."""

    plain: Callable[..., Array]
    bounded: Callable[..., Bounded]


def _elementwise(value: Callable[..., Any], rule: Callable[..., Bounded]) -> Rule:
    def plain(node: Node, *operands: Array) -> Array:
        return np.broadcast_to(np.asarray(value(*operands), float), shape_of(node))

    return Rule(plain, _in_blocks(rule))


def _in_blocks(rule: Callable[..., Bounded]) -> Callable[..., Bounded]:
    return lambda notes, node, *xs: blockwise(node, lambda *x: rule(notes, node, *x), *xs)


def _comparison(relation: np.ufunc) -> Rule:
    return _elementwise(relation, elementwise.comparison(relation))


def _stepped(step: np.ufunc) -> Rule:
    return _elementwise(step, lambda notes, node, x: elementwise.stepped(x, step))


def _view(function: Callable[[Node, Array], Array], whole: bool = False) -> Rule:
    """Only a view that has each element of a sum once, and so is `whole`, is still that sum."""

    def bounded(notes: Notes, node: Node, x: Bounded) -> Bounded:
        return (x if whole else Bounded(*x[:4])).mapped(lambda each: function(node, each))

    return Rule(function, bounded)


def _first(x: Array, *_: Array) -> Array:
    return x


def _input(notes: Notes, node: Node) -> Bounded:
    def observed(x: Bounded) -> Bounded:
        x = Bounded(x.value.astype(float))
        odd = ~np.isfinite(x.value)
        if node.params["maskable"]:
            odd &= x.value != -np.inf
        return notes.observed(node, x.marked(NON_FINITE, odd))

    return blockwise(node, observed, Bounded(notes.inputs[node.params["name"]]))


def _constant(notes: Notes, node: Node) -> Bounded:
    """A number that no input goes into is left to the scalar evaluator."""
    scalar = ScalarEvaluator(notes.precision, {})
    value, error = np.array(scalar.evaluate([node])[0].data, float).reshape(-1, 2).T
    notes.tighter |= scalar.tighter
    notes.everywhere |= scalar.everywhere
    result = Bounded(
        value, error if error.any() else None, None, np.ones(1, bool) if node.gaps else None
    )
    return result.mapped(lambda each: each.reshape(shape_of(node)))


def _numbers(node: Node) -> Array:
    values = node.params["values"]
    made = np.arange(len(values)) if isinstance(values, range) else np.array(values)
    return made.astype(float).reshape(shape_of(node))


def _bounded_numbers(notes: Notes, node: Node) -> Bounded:
    return (
        Bounded(_numbers(node)) if notes.precision.of(node.dtype).exact else _constant(notes, node)
    )


def _summation(node: Node, x: Array, index: Array | None = None) -> Array:
    return sums.linear_map(node, index)(x)


_SAME = Rule(
    lambda node, x, *_: np.broadcast_to(x, shape_of(node)),
    lambda notes, node, x, *_: x.spread(shape_of(node)),
)
_NUMBER = Rule(lambda node: np.array(node.params.get("value", 0.0)), _constant)
_SUM = Rule(_summation, sums.summation)
_OWN_RULES: dict[str, Callable[..., Bounded]] = {
    "add": elementwise.add,
    "difference": elementwise.difference,
    "softplus": elementwise.softplus,
}

RULES: dict[str, Rule] = {
    "input": Rule(lambda node, values: np.asarray(values).astype(float), _input),
    **dict.fromkeys(("attribute", "number", "absent"), _NUMBER),
    "numbers": Rule(_numbers, _bounded_numbers),
    **{
        name: _elementwise(each.value, _OWN_RULES.get(name, elementwise.function))
        for name, each in FUNCTIONS.items()
    },
    "negate": Rule(lambda node, x: np.asarray(-x), elementwise.negate),
    "floor_divide": _elementwise(np.floor_divide, elementwise.floor_divide),
    "abs": _elementwise(np.abs, elementwise.absolute),
    "sign": _elementwise(np.sign, elementwise.sign),
    "maximum": _elementwise(np.maximum, elementwise.maximum),
    "clip": _elementwise(lambda x, a, b: np.minimum(np.maximum(x, a), b), elementwise.clip),
    "where": _elementwise(np.where, elementwise.where),
    "less": _comparison(np.less),
    "less_equal": _comparison(np.less_equal),
    "equal": _comparison(np.equal),
    "not": _elementwise(np.logical_not, elementwise.negation),
    "and": _elementwise(np.logical_and, elementwise.conjunction),
    "floor": _stepped(np.floor),
    "rint": _stepped(np.rint),
    "cast": Rule(elementwise.converted, _in_blocks(elementwise.cast)),
    "round_to": _elementwise(_first, elementwise.round_to),
    **dict.fromkeys(("retype", "detach", "with_gradient", "tied", "broadcast"), _SAME),
    "gate": _elementwise(lambda flow, source: np.where(source == 0, 0.0, flow), elementwise.gate),
    "mark": Rule(_SAME.plain, elementwise.mark),
    "inherit": Rule(_SAME.plain, elementwise.inherit),
    "tolerating": _elementwise(_first, elementwise.tolerating),
    "reshape": _view(lambda node, x: x.reshape(shape_of(node)), whole=True),
    "transpose": _view(lambda node, x: x.transpose(node.params["order"]), whole=True),
    "slice": _view(structure.sliced),
    "windows": _view(structure.windowed),
    "unslice": Rule(lambda node, x, _: structure.unsliced(node, x), structure.unslice),
    "gather": Rule(structure.gathered, structure.gather),
    "concatenate": Rule(
        lambda node, *x: np.concatenate(x, node.params["axis"]), structure.concatenate
    ),
    "argsort": Rule(structure.sorted_positions, structure.argsort),
    "per_row": Rule(
        structure.per_row, lambda notes, node, x: Bounded(structure.per_row(node, x.value))
    ),
    **dict.fromkeys(("sum", "cumsum", "fold", "scatter"), _SUM),
    "contract": Rule(lambda node, a, b: sums.product(node.params["labels"], a, b), sums.contract),
    "max": Rule(sums.largest, sums.max_),
    "ties": Rule(sums.tie_counts, sums.ties),
}


def plain(node: Node, inputs: Mapping[str, Array], *operands: Array) -> Array:
    given = (inputs[node.params["name"]],) if node.primitive.name == "input" else operands
    return RULES[node.primitive.name].plain(node, *given)


def plain_values(targets: Sequence[Node], inputs: Mapping[str, Array]) -> list[Array]:
    """The nodes' values in float64, with no bounds."""
    return walked(targets, lambda node, *operands: plain(node, inputs, *operands))
