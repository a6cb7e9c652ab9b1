"""Reductions, scans, selections and lookups."""

import numpy as np

from .graphs import Array, node


def _axes(axis: int | None) -> Array:
    return None if axis is None else np.array([axis])


def sum(x: Array, axis: int | None, keepdim: bool) -> Array:
    return node("ReduceSum", x, _axes(axis), keepdims=keepdim)


def mean(x: Array, axis: int | None, keepdim: bool) -> Array:
    return node("ReduceMean", x, _axes(axis), keepdims=keepdim)


def amax(x: Array, axis: int | None, keepdim: bool) -> Array:
    return node("ReduceMax", x, _axes(axis), keepdims=keepdim)


def argmax(x: Array, axis: int, keepdim: bool) -> Array:
    return node("ArgMax", x, axis=axis, keepdims=keepdim)


def cumsum(x: Array, axis: int) -> Array:
    return node("CumSum", x, np.array(axis))


def topk(x: Array, k: int, axis: int, largest: bool) -> Array:
    return node("TopK", x, np.array([k]), outputs=2, axis=axis, largest=largest)


def embedding(weight: Array, indices: Array) -> Array:
    return node("Gather", weight, indices)


def gather(x: Array, index: Array, axis: int) -> Array:
    return node("GatherElements", x, index, axis=axis)


def scatter_add(x: Array, index: Array, source: Array, axis: int) -> Array:
    return node("ScatterElements", x, index, source, axis=axis, reduction="add")
