"""The dense rules for elementwise primitives. Each takes and gives one block of elements."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ...spec.dtypes import INTEGERS, STORAGE, Format
from .. import marks as bits
from ..graph import Node
from ..precision import SLACK
from .arrays import MARKS, Array, Bounded, Notes, all_finite, union
from .functions import FUNCTIONS

INF = math.inf


def _any(masks: Any) -> Any:
    return reduce(np.logical_or, masks)


def _may_vanish(x: Bounded) -> Any:
    return x.error is not None and (x.error > 0) & (x.error >= np.abs(x.value))


def settled(node: Node, value: Array, error: Array, *operands: Bounded) -> Array:
    """The errors, with 0 where IEEE arithmetic gives one special result and infinity where not."""
    if all_finite(value, error):
        return error
    name, inherited = node.primitive.name, _any(np.isnan(x.value) for x in operands)
    special = _any(np.isinf(x.value) | ((x.value == 0) & (x.errors == 0)) for x in operands)
    exact = special & (np.isinf(value) | (value == 0))
    if not node.primitive.sums:
        exact &= ~np.asarray(_any(map(_may_vanish, operands)))
    if name == "power":
        exact &= np.isfinite(operands[1].value)
    inherited = np.isnan(value) & (inherited | (name == "difference"))
    exact = (exact | inherited) & ~np.asarray(_any(x.errors == INF for x in operands))
    return np.where((error < INF) & ~np.isnan(value), error, np.where(exact, 0.0, INF))


def function(notes: Notes, node: Node, *operands: Bounded) -> Bounded:
    rule, precision = FUNCTIONS[node.primitive.name], notes.precision.of(node.dtype)
    value = np.asarray(rule.value(*[x.value for x in operands]))
    marks = union(*[x.marks for x in operands])
    if precision.exact and all(x.error is None for x in operands):
        return Bounded(value, None, marks)
    rates = precision.charges(node.primitive.costs, node.fixed)
    error = np.asarray(rule.error(value, *[(x.value, x.errors) for x in operands], *rates))
    return notes.observed(node, Bounded(value, settled(node, value, error, *operands), marks))


def add(notes: Notes, node: Node, a: Bounded, b: Bounded) -> Bounded:
    result = function(notes, node, a, b)
    for total, start in ((a, b), (b, a)):
        if total.growth is not None and total.size is not None and result.error is not None:
            extra = np.minimum(total.growth * (np.abs(start.value) + start.errors), total.size)
            if not (finite := np.isfinite(result.value)).all():
                extra = np.where(finite, extra, 0)
            result = result._replace(error=result.error + extra)
    return (
        result
        if a.absent is None or b.absent is None
        else result._replace(absent=a.absent & b.absent)
    )


def rounded(format: Format, x: Array) -> Array:
    """The nearest numbers of a format, ties to even, with no upper limit."""
    exponent = np.maximum(np.frexp(x)[1], format.min_exponent + 1) - format.bits
    return np.asarray(np.ldexp(np.rint(np.ldexp(x, -exponent)), exponent))


def holds(format: Format, value: Array, error: Any) -> Array:
    """Whether a format holds each number as a normal one, or as zero, infinity or NaN."""
    size, slack = np.abs(value), SLACK * error
    reach = size + slack
    small = (np.maximum(size, slack) < format.tiny) & (reach > 0)
    return np.asarray(~(small | ((reach > format.largest) & (reach < INF))))


def difference(notes: Notes, node: Node, a: Bounded, b: Bounded) -> Bounded:
    result, format = function(notes, node, a, b), notes.precision.of(node.dtype).format
    value, size = result.value, np.abs(result.value)
    exact = (a.errors == 0) & (b.errors == 0) & (rounded(format, value) == value)
    exact &= (a.value - value == b.value) & (value + b.value == a.value)
    exact &= size >= notes.precision.of(node.dtype).ordinary[0]
    result = result._replace(error=np.where(exact, 0.0, result.errors))
    return result.marked(bits.UNJUDGED, ~holds(format, value, result.error))


def softplus(notes: Notes, node: Node, z: Bounded) -> Bounded:
    reach = z.value + z.errors
    overflows = (reach > math.log(notes.precision.of(node.dtype).owed.largest)) & (reach < INF)
    if overflows.any():
        notes.tighter.add("range")
    return function(notes, node, z).marked(bits.LARGE, overflows)


def negate(notes: Notes, node: Node, x: Bounded) -> Bounded:
    return x._replace(value=-x.value)


def absolute(notes: Notes, node: Node, x: Bounded) -> Bounded:
    return Bounded(np.abs(x.value), x.error, x.marks)


def sign(notes: Notes, node: Node, x: Bounded) -> Bounded:
    doubt = _may_vanish(x)
    error = None if x.error is None else np.where(np.isnan(x.value), x.error, 2.0 * doubt)
    return Bounded(np.sign(x.value), error, x.marks).marked(bits.JUMP, doubt)


def _larger(a: Bounded, b: Bounded) -> Bounded:
    top, error = np.maximum(a.value, b.value), None
    if a.error is not None or b.error is not None:
        error = np.fmax(a.errors - (top - a.value), b.errors - (top - b.value))
        unknown = (a.errors == INF) | (b.errors == INF)
        error = np.where(unknown, INF, np.where(np.isfinite(top), error, 0.0))
    return Bounded(top, error, union(a.marks, b.marks))


def maximum(notes: Notes, node: Node, a: Bounded, b: Bounded) -> Bounded:
    return _larger(a, b)


def clip(notes: Notes, node: Node, x: Bounded, low: Bounded, high: Bounded) -> Bounded:
    flipped = (negate(notes, node, each) for each in (_larger(x, low), high))
    return negate(notes, node, _larger(*flipped))


def comparison(relation: Callable[[Array, Array], Array]) -> Callable[..., Bounded]:
    def compare(notes: Notes, node: Node, a: Bounded, b: Bounded) -> Bounded:
        result = Bounded(relation(a.value, b.value).astype(float), None, union(a.marks, b.marks))
        doubt: Any = False
        if a.error is not None or b.error is not None:
            spread = a.errors + b.errors
            doubt = (spread > 0) & ((np.abs(a.value - b.value) <= spread) | (spread == INF))
            result = result._replace(error=doubt.astype(float) if doubt.any() else None)
        return result.marked(bits.KINK, node.params["kinks"] and doubt | (a.value == b.value))

    return compare


def negation(notes: Notes, node: Node, x: Bounded) -> Bounded:
    return Bounded((x.value == 0).astype(float), x.error, x.marks)


def conjunction(notes: Notes, node: Node, a: Bounded, b: Bounded) -> Bounded:
    error = None
    if a.error is not None or b.error is not None:
        false = _any((x.value == 0) & (x.errors == 0) for x in (a, b))
        error = np.where(false, 0.0, np.maximum(a.errors, b.errors))
    return Bounded(np.logical_and(a.value, b.value).astype(float), error, union(a.marks, b.marks))


def _hull(taken: Bounded, other: Bounded) -> Array:
    """The error of one number that also covers another."""
    gap = np.where(taken.value == other.value, 0.0, np.abs(taken.value - other.value))
    error = np.maximum(taken.errors, gap + other.errors)
    return np.where(error < INF, error, INF)


def where(notes: Notes, node: Node, condition: Bounded, a: Bounded, b: Bounded) -> Bounded:
    flag = condition.value != 0

    def chosen(left: Any, right: Any, none: Any) -> Any:
        if left is None and right is None:
            return None
        return np.where(flag, none if left is None else left, none if right is None else right)

    value, error = np.where(flag, a.value, b.value), chosen(a.error, b.error, 0.0)
    marks, absent = chosen(a.marks, b.marks, MARKS(0)), chosen(a.absent, b.absent, False)
    if (both := union(a.marks, b.marks)) is not None:
        marks = marks | np.where(condition.errors > 0, both, both & MARKS(bits.FROM_EITHER_BRANCH))
    if condition.marks is not None:
        ignored = MARKS(0 if node.params["kinks"] else bits.KINK)
        marks = union(marks, condition.marks & ~ignored)
    if condition.error is None:
        return Bounded(value, error, marks, absent)
    doubt = condition.error > 0
    hull = np.where(flag, _hull(a, b), _hull(b, a))
    jumps = doubt & (np.abs(a.value - b.value) > SLACK * (a.errors + b.errors))
    error = np.where(doubt, hull, 0.0 if error is None else error)
    absent = None if absent is None else absent & (error == 0)
    return Bounded(value, error, marks, absent).marked(bits.JUMP, jumps)


def stepped(x: Bounded, step: Callable[[Array], Array]) -> Bounded:
    value, error = step(x.value), np.zeros(())
    if x.error is not None:
        reach = SLACK * x.error
        error = np.maximum(step(x.value + reach) - value, value - step(x.value - reach))
    kept = (value == x.value) | (np.isnan(x.value) & np.isnan(value))
    error = np.where(
        np.isfinite(value), np.where(error < INF, error, INF), np.where(kept, 0.0, INF)
    )
    error = np.where(x.errors == INF, INF, error)
    return Bounded(value, error if error.any() else None, x.marks).marked(bits.JUMP, error > 0)


def floor_divide(notes: Notes, node: Node, a: Bounded, b: Bounded) -> Bounded:
    error = np.where((b.errors > 0) | (b.value == 0), INF, np.ceil(a.errors / np.abs(b.value)))
    value = np.floor_divide(a.value, b.value)
    return Bounded(value, error if error.any() else None, union(a.marks, b.marks))


def converted(node: Node, x: Array) -> Array:
    """The values of a cast, with infinity for what is out of range."""
    format = STORAGE.get(node.params["to"])
    low, high = (-format.largest, format.largest) if format else INTEGERS[node.params["to"]]
    x = np.clip(x, low, high) if node.params["saturate"] else x
    result = rounded(format, x) if format else np.rint(x)
    return np.where((result < low) | (result > high), np.copysign(INF, x), result)


def cast(notes: Notes, node: Node, x: Bounded) -> Bounded:
    result, name = stepped(x, lambda values: converted(node, values)), node.params["to"]
    if name == node.dtype:
        return result
    undefined = np.isinf(result.value) | (np.isnan(result.value) & (name in INTEGERS))
    return (
        result._replace(error=np.where(undefined, INF, result.errors))
        if undefined.any()
        else result
    )


def round_to(notes: Notes, node: Node, x: Bounded) -> Bounded:
    format, size = notes.precision.of(node.dtype).format, np.abs(x.value)
    if node.params["rounds"]:
        reach = size + x.errors
        extra = np.minimum(reach, np.maximum(reach * format.roundoff, format.spacing(0.0) / 2))
        free = ~(size < INF) | ((x.errors == 0) & (rounded(format, x.value) == x.value))
        x = x._replace(error=x.errors + np.where(free, 0.0, extra))
    if size.max(initial=0.0) * (1 + SLACK) <= format.largest:
        return x
    reach = size + SLACK * np.minimum(x.errors, size)
    return x.marked(bits.LARGE | bits.UNJUDGED, (reach > format.largest) & (reach < INF))


def gate(notes: Notes, node: Node, flow: Bounded, source: Bounded) -> Bounded:
    if source.absent is None:
        return flow
    value, error = (np.where(source.absent, 0.0, x) for x in (flow.value, flow.errors))
    return Bounded(value, error, flow.marks, source.absent)


def mark(notes: Notes, node: Node, x: Bounded, condition: Bounded) -> Bounded:
    flags = (condition.value != 0) | (condition.errors > 0)
    return x.spread(np.broadcast_shapes(x.value.shape, flags.shape)).marked(
        node.params["bit"], flags
    )


def inherit(notes: Notes, node: Node, x: Bounded, other: Bounded) -> Bounded:
    marks = None if other.marks is None else other.marks & MARKS(node.params["bits"])
    return x if marks is None or not marks.any() else x._replace(marks=union(x.marks, marks))


def tolerating(notes: Notes, node: Node, x: Bounded, form: Bounded | None = None) -> Bounded:
    notes.tighter.add(node.params["clause"])
    if form is None:
        return x
    return Bounded(x.value, np.where(np.isfinite(x.value), _hull(x, form), x.errors), x.marks)
