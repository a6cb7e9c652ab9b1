"""Operators that read or add at positions which another tensor gives."""

import numpy as np

from .common import Array


def embedding(weight: Array, indices: Array, padding_idx: int | None) -> Array:
    return weight[indices]


def embedding_grad(
    weight: Array, indices: Array, out_grad: Array, padding_idx: int | None
) -> Array:
    weight_grad = np.zeros(weight.shape, weight.dtype)
    np.add.at(weight_grad, indices, out_grad)
    if padding_idx is not None:
        weight_grad[padding_idx] = 0
    return weight_grad


def gather(x: Array, index: Array, axis: int) -> Array:
    return np.take_along_axis(x, index, axis)


def gather_grad(x: Array, index: Array, out_grad: Array, axis: int) -> Array:
    return scatter_add(np.zeros_like(x), index, out_grad, axis)


def scatter_add(x: Array, index: Array, source: Array, axis: int) -> Array:
    out, places = x.copy(), list(np.indices(index.shape, sparse=True))
    places[axis] = index
    np.add.at(out, tuple(places), source)
    return out


def scatter_add_grad(index: Array, out_grad: Array, axis: int) -> tuple[Array, Array]:
    return out_grad.copy(), gather(out_grad, index, axis)
