"""The dense rules that rearrange elements. Most apply one view to values, errors and marks."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..axes import strides
from ..graph import Node
from ..marks import JUMP, KINK
from .arrays import MARKS, Array, Bounded, Notes, shape_of, union


def _slices(node: Node) -> tuple[Any, ...]:
    def of(picked: range | None) -> slice:
        if picked is None or not picked:
            return slice(None if picked is None else 0)
        return slice(picked.start, picked.stop if picked.stop >= 0 else None, picked.step)

    return (*map(of, node.params["picks"]), ...)


def sliced(node: Node, x: Array) -> Array:
    return np.asarray(x[_slices(node)])


def unsliced(node: Node, x: Array, filling: Any = 0) -> Array:
    whole = np.full(shape_of(node), filling, x.dtype)
    whole[_slices(node)] = x
    return whole


def unslice(notes: Notes, node: Node, x: Bounded, _: Bounded) -> Bounded:
    absent = np.zeros(x.value.shape, bool) if x.absent is None else x.absent
    result = Bounded(x.value, x.error, x.marks).mapped(lambda each: unsliced(node, each))
    return result._replace(absent=unsliced(node, absent, True))


def windowed(node: Node, x: Array, shape: tuple[int, ...] | None = None) -> Array:
    lead = x.ndim - len(node.params["size"])
    moves = [*[1] * lead, *node.params["stride"], *node.params["dilation"]]
    steps = [move * step for move, step in zip(moves, x.strides + x.strides[lead:], strict=True)]
    return as_strided(x, shape_of(node) if shape is None else shape, steps, writeable=False)


def concatenate(notes: Notes, node: Node, a: Bounded, b: Bounded) -> Bounded:
    def joined(left: Array | None, right: Array | None) -> Any:
        if (some := left if left is not None else right) is None:
            return None
        pairs = ((left, a), (right, b))
        parts = [np.zeros(x.value.shape, some.dtype) if own is None else own for own, x in pairs]
        return np.concatenate(parts, node.params["axis"])

    return Bounded(*map(joined, a[:4], b[:4]))


def positions(table: tuple[int, ...], index: Array, axis: int) -> Array:
    """For each element of an index, the flat position that it names; the table's size for none."""
    rows, steps = np.nan_to_num(index, nan=-1.0).astype(np.intp), strides(table)
    if rows.max(initial=-1) >= table[axis]:
        raise IndexError(f"index {rows.max()} is past a table of {table[axis]} rows")
    found = rows * steps[axis]
    for at, each in enumerate(np.indices(table, sparse=True)):
        if at != axis:
            found = found + each * steps[at]
    return np.where(rows < 0, math.prod(table), found)


def gathered(node: Node, x: Array, index: Array) -> Array:
    return _taken(x, positions(x.shape, index, node.params["axis"]))


def _taken(x: Array, at: Array) -> Array:
    return np.asarray(np.append(x.ravel(), np.zeros(1, x.dtype))[at])


def gather(notes: Notes, node: Node, x: Bounded, index: Bounded) -> Bounded:
    at = positions(x.value.shape, index.value, node.params["axis"])
    found, index = Bounded(*x[:4]).mapped(lambda each: _taken(each, at)), index.spread(at.shape)
    error = (
        found.error if index.error is None else np.where(index.error > 0, math.inf, found.errors)
    )
    return found._replace(error=error, marks=union(found.marks, index.marks))


def _order(node: Node, x: Array) -> Array:
    """Every position along the axis, which is moved last, in sorted order."""
    keys = np.moveaxis(x, node.params["axis"], -1)
    if not node.params["descending"]:
        return np.argsort(keys, kind="stable")
    return np.asarray(keys.shape[-1] - 1 - np.argsort(keys[..., ::-1], kind="stable")[..., ::-1])


def sorted_positions(node: Node, x: Array) -> Array:
    order = _order(node, x)[..., : node.params["count"]]
    return np.moveaxis(order, -1, node.params["axis"]).astype(float)


def argsort(notes: Notes, node: Node, x: Bounded) -> Bounded:
    axis, count = node.params["axis"], node.params["count"]
    order, lanes = _order(node, x.value), x.mapped(lambda each: np.moveaxis(each, axis, -1))
    keys = np.take_along_axis(lanes.value, order, -1)
    spread = 0.0 if lanes.error is None else 2 * lanes.error.max(-1, keepdims=True, initial=0.0)
    a, b = keys[..., :-1], keys[..., 1:]
    near = (a == b) | (np.isnan(a) & np.isnan(b)) | (np.abs(a - b) <= spread) | (spread == math.inf)
    close = np.zeros(keys.shape, bool)
    close[..., 1:] |= near
    close[..., :-1] |= near
    doubt = close & (spread > 0)
    marks = None
    if lanes.marks is not None:
        common = np.bitwise_or.reduce(lanes.marks, -1, keepdims=True, initial=MARKS(0))
        marks = np.broadcast_to(common, keys.shape)
    result = Bounded(
        order.astype(float), doubt * float(keys.shape[-1]) if doubt.any() else None, marks
    )
    result = result.marked(KINK, close).marked(JUMP, doubt)
    return result.mapped(lambda each: np.moveaxis(each[..., :count], -1, axis))


def per_row(node: Node, x: Array) -> Array:
    made = [node.params["function"](row) for row in x.astype(np.int64).tolist()]
    return np.array(made, float).reshape(shape_of(node))
