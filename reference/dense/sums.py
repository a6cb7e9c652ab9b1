"""The dense rules for reductions.

Every kind of sum is a linear map of its terms. Its bound comes from applying the same map to the
terms' magnitudes, to their errors, and to ones for counting them. So a contraction needs a few
matrix products, and never stores its terms.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..graph import Node
from ..marks import KINK, LARGE, UNJUDGED
from ..precision import ROBUST_TERMS, SPLIT_TERMS
from .arrays import MARKS, Array, Bounded, Notes, all_finite, in_blocks, shape_of, union
from .structure import positions, windowed

INF = math.inf

# An operand is copied into a matrix at most this many elements at a time.
_PANEL = 1 << 23

_OWN_ROUNDOFF = 2.0**-53

Linear = Callable[[Array], Array]


def linear_map(node: Node, index: Array | None = None) -> Linear:
    """What a sum, a running sum, a fold or a scatter does to its terms."""
    name, shape, source = node.primitive.name, shape_of(node), shape_of(node.operands[0])
    if name == "sum":
        return lambda x: np.asarray(x.sum(node.params["over"], float, keepdims=True))
    if name == "cumsum":
        return lambda x: x.cumsum(node.params["axis"], float)
    size = math.prod(shape)
    if index is None:
        at = windowed(node, np.arange(size).reshape(shape), source).ravel()
    else:
        at = np.broadcast_to(positions(shape, index, node.params["axis"]), source).ravel()
    return lambda x: np.bincount(at, x.ravel(), size + 1)[:size].reshape(shape).astype(float)


def term_counts(node: Node, summed: Linear | None = None) -> Any:
    """How many terms go into each result, zeros included."""
    source = shape_of(node.operands[0])
    if node.primitive.name == "contract":
        of_a, _, kept = node.params["labels"]
        return math.prod(n for label, n in zip(of_a, source, strict=True) if label not in kept)
    if node.primitive.name == "sum":
        return math.prod(source[at] for at in node.params["over"])
    assert summed
    return summed(np.ones(source))


def product(labels: Any, a: Array, b: Array) -> Array:
    """A contraction, as one batched matrix product."""
    of_a, of_b, kept = labels
    sizes = dict(zip(of_a + of_b, a.shape + b.shape, strict=True))
    cut = max(kept, key=lambda label: (label in of_a, sizes[label]), default=None)
    if a.size > _PANEL and not a.flags.forc and cut in of_a and sizes[cut] > 1:
        halves = (
            np.array_split(x, 2, own.index(cut)) if cut in own else [x, x]
            for x, own in ((a, of_a), (b, of_b))
        )
        return np.concatenate(
            [product(labels, *pair) for pair in zip(*halves, strict=True)], kept.index(cut)
        )
    batch = [label for label in kept if label in of_a and label in of_b]
    rows, columns = ([x for x in own if x in kept and x not in batch] for own in (of_a, of_b))
    inner = [label for label in of_a if label not in kept]

    def matrices(x: Array, own: Any, *groups: list[Any]) -> Array:
        order = [own.index(label) for group in groups for label in group]
        return x.transpose(order).reshape([math.prod(sizes[k] for k in group) for group in groups])

    left, right = matrices(a, of_a, batch, rows, inner), matrices(b, of_b, batch, inner, columns)
    made = batch + rows + columns
    result = (left @ right if inner else left * right).reshape([sizes[label] for label in made])
    return np.asarray(result.transpose([made.index(label) for label in kept]))


def _finished(
    notes: Notes, node: Node, total: Bounded, size: Array, charged: Any, terms: Any
) -> Bounded:
    """Add the rounding of the additions to a sum that carries only its terms' errors.

    `size` is the sum of the terms' magnitudes and errors, and `charged` counts those that are not
    exact zeros.
    """
    precision = notes.precision.of(node.dtype)
    if precision.exact:
        return total
    rate = precision.rates["sum"] * node.params.get("roundings", 1)
    additions = np.maximum(np.minimum(charged, precision.most_terms) - 1, 0)
    growth, several = np.expm1(np.minimum(additions * math.log1p(rate), 200)), charged > 1
    splits = bool(precision.stored) & several & (terms >= SPLIT_TERMS)
    if np.any(splits | (charged > ROBUST_TERMS)):
        notes.tighter.add("long_sum")
    own = _OWN_ROUNDOFF * np.maximum(charged, 2) * several
    of_size = growth + own + precision.split * splits
    stored = precision.stored * (several | (node.primitive.name == "contract"))

    def rounded(value: Array, carried: Any, size: Array, of_size: Any, stored: Any) -> Array:
        error = carried + size * of_size
        if precision.stored:
            error += stored * (np.abs(value) + error)
        if all_finite(value, error):
            return np.asarray(error)
        return np.where(np.isfinite(value), np.where(error < INF, error, INF), carried)

    error = in_blocks(size.shape, rounded, total.value, total.errors, size, of_size, stored)
    if not (np.all(several) and all_finite(size, size)):
        size = np.nan_to_num(size * several)
    growth = np.broadcast_to(growth, size.shape)
    return notes.observed(node, Bounded(total.value, error, total.marks, None, growth, size))


def _finite(x: Bounded) -> tuple[Array, Any, bool]:
    """Magnitudes plus errors, and errors, with 0 for what is not finite; and whether all are."""
    size = np.abs(x.value)
    if x.error is not None:
        size += x.error
    if size.max(initial=0.0) < INF:
        return size, x.error, True
    finite = size < INF
    return (
        np.where(finite, size, 0.0),
        None if x.error is None else np.where(finite, x.error, 0.0),
        False,
    )


def _each_mark(marks: Array, summed: Linear) -> Array:
    present = int(np.bitwise_or.reduce(marks, None, initial=MARKS(0)))
    bits = [MARKS(1 << at) for at in range(present.bit_length()) if present >> at & 1]
    found = union(*(np.where(summed(marks & bit) > 0, bit, MARKS(0)) for bit in bits))
    return np.zeros(summed(marks).shape, MARKS) if found is None else found


def summation(notes: Notes, node: Node, x: Bounded, index: Bounded | None = None) -> Bounded:
    summed = linear_map(node, None if index is None else index.value)
    sizes, errors, finite = _finite(x)
    value, error = summed(x.value), None if errors is None else summed(errors)
    if not finite:
        made_nan = np.isnan(value) & (summed(np.isnan(x.value)) == 0)
        unknown = made_nan | (x.error is not None and summed(x.error == INF) > 0)
        error = np.where(
            unknown, INF, np.where(np.isfinite(value), 0.0 if error is None else error, 0.0)
        )
    terms = charged = term_counts(node, summed)
    if not node.params.get("zeros") and not sizes.min(initial=INF):
        charged = summed(sizes > 0)
    total = Bounded(value, error, None if x.marks is None else _each_mark(x.marks, summed))
    if index is not None:
        index = index.spread(x.value.shape).marked(UNJUDGED, index.errors > 0)
        if index.marks is not None:
            over = tuple(
                at for at, n in enumerate(value.shape) if n == 1 or at == node.params["axis"]
            )
            lanes = np.bitwise_or.reduce(index.marks, over, keepdims=True, initial=MARKS(0))
            total = total._replace(marks=union(total.marks, np.broadcast_to(lanes, value.shape)))
    return _finished(notes, node, total, summed(sizes), charged, terms)


def contract(notes: Notes, node: Node, a: Bounded, b: Bounded) -> Bounded:
    labels, shape, precision = node.params["labels"], shape_of(node), notes.precision.of(node.dtype)

    def reaching(side: int, x: Array, reduction: np.ufunc) -> Array:
        """For each result, a reduction of one operand's elements that go into it."""
        own, kept = labels[side], labels[2]
        over = tuple(at for at, label in enumerate(own) if label not in kept)
        left = [label for label in own if label in kept]
        reduced = np.asarray(reduction.reduce(x, over))
        ordered = reduced.transpose([left.index(label) for label in kept if label in left])
        return ordered.reshape(
            [n if label in left else 1 for label, n in zip(kept, shape, strict=True)]
        )

    (left, left_errors, left_finite), (right, right_errors, right_finite) = _finite(a), _finite(b)
    value, size = product(labels, a.value, b.value), product(labels, left, right)
    error = size * precision.rates["product"]
    if left_errors is not None:
        error += product(labels, left_errors, right)
    if right_errors is not None:
        error += product(labels, left if left_errors is None else left - left_errors, right_errors)
    terms = charged = term_counts(node)
    sparse = [not x.min(initial=INF) for x in (left, right)]
    if all(sparse):
        charged = product(labels, (left > 0).astype(np.float32), (right > 0).astype(np.float32))
        charged = charged.astype(float) if terms <= 1 << 24 else terms  # Float32 counts that far.
    elif any(sparse):
        charged = reaching(sparse[1], (left, right)[sparse[1]] > 0, np.add)

    def either(test: Callable[[Bounded], Any]) -> Any:
        masks = (np.broadcast_to(test(x), x.value.shape) for x in (a, b))
        return np.logical_or(*(reaching(at, x, np.logical_or) for at, x in enumerate(masks)))

    if not (left_finite and right_finite):
        infinite, unknown = either(lambda x: np.isinf(x.value)), either(lambda x: x.errors == INF)
        doubtful = np.isnan(value) | either(
            lambda x: (x.errors > 0) & (x.errors >= np.abs(x.value))
        )
        error = np.where(
            unknown | (infinite & doubtful), INF, np.where(np.isfinite(value), error, 0.0)
        )
    marks = union(
        *(
            None if x.marks is None else reaching(at, x.marks, np.bitwise_or)
            for at, x in enumerate((a, b))
        )
    )
    tiny = precision.accumulator.tiny
    if marks is not None:  # Products of small operands may underflow.
        marks, error = (
            np.broadcast_to(marks, shape),
            error + np.minimum(size, terms * tiny) * (marks > 0),
        )
    total = Bounded(value, error, marks)
    if not precision.exact and size.max(initial=0.0) > precision.ordinary[1]:
        reach = product(labels, *(np.nan_to_num(np.abs(x.value), posinf=0.0) for x in (a, b)))
        notes.tighter.add("range")
        total = total.marked(LARGE, reach > precision.ordinary[1])
        total = total.marked(UNJUDGED, reach > precision.accumulator.largest)
    size *= 1 + precision.rates["product"]
    return _finished(notes, node, total, size, charged, terms)


def largest(node: Node, x: Array) -> Array:
    return np.asarray(x.max(node.params["over"], keepdims=True, initial=-INF))


def max_(notes: Notes, node: Node, x: Bounded) -> Bounded:
    top, over, error, marks = largest(node, x.value), node.params["over"], None, None
    if x.error is not None:
        reach = in_blocks(x.value.shape, lambda v, e, top: e - (top - v), x.value, x.error, top)
        error = np.where(np.isfinite(top), largest(node, reach), 0.0)
        error = np.where(largest(node, x.error) == INF, INF, error)
    if x.marks is not None:
        marks = np.asarray(np.bitwise_or.reduce(x.marks, over, keepdims=True, initial=MARKS(0)))
    return Bounded(top, error, marks)


def tie_counts(node: Node, x: Array) -> Array:
    rivals = x == largest(node, x)
    return np.asarray(rivals * rivals.sum(node.params["over"], float, keepdims=True))


def ties(notes: Notes, node: Node, x: Bounded) -> Bounded:
    over = node.params["over"]
    floor = largest(node, x.value - x.errors)
    rivals = ~(x.value + x.errors < floor)
    count = rivals.sum(over, float, keepdims=True)
    level = ((x.value == floor) & (x.errors == 0)) | ~rivals
    certain = (count == 1) | level.all(over, keepdims=True)
    precision = notes.precision.of(node.dtype)
    inexact = np.asarray(count > 2.0**precision.storage.bits) * count * precision.rates["constant"]
    error = np.where(rivals, np.where(certain, inexact, INF), 0.0)
    result = Bounded(tie_counts(node, x.value), error if error.any() else None)
    return result.marked(KINK, rivals & (count > 1))
