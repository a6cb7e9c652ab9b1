"""Axes along which the reference treats items independently, such as a batch.

Along one, a judged case can be repeated to any size and still needs no reference, and an example
that is too large for float64 can be judged a block at a time.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..calls import Call, Tensors, axis_name, is_real
from ..learning.signature import Signature
from ..learning.sizes import Dimension
from ..memory import Copies, bits
from ..oracle.oracle import distance
from ..running import run

# A part of a call gives the same results as the whole to within this share, in any precision.
_AGREEMENT = 0.02


@dataclass(frozen=True)
class Independence:
    """The axis of a dimension in each input that has it, and in each result."""

    dimension: Dimension
    inputs: Mapping[str, int]
    results: Mapping[str, int]

    def part(self, call: Call, at: int, parts: int) -> Call:
        """One of so many equal parts."""
        tensors = _part(call.tensors, self.inputs, at, parts)
        return replace(
            call, tensors=tensors, cotangents=_part(call.cotangents, self.results, at, parts)
        )

    def repeated(self, call: Call, times: int) -> Call:
        tensors = _repeated(call.tensors, self.inputs, times)
        return replace(
            call, tensors=tensors, cotangents=_repeated(call.cotangents, self.results, times)
        )


def _part(tensors: Tensors, axes: Mapping[str, int], at: int, parts: int) -> dict[str, Tensor]:
    return {k: x.chunk(parts, axes[k])[at] if k in axes else x for k, x in tensors.items()}


def _repeated(tensors: Tensors, axes: Mapping[str, int], times: int) -> dict[str, Tensor]:
    found = dict(tensors)
    for name in tensors.keys() & axes.keys():
        tensor, axis = tensors[name].unsqueeze(axes[name]), axes[name]
        shape = [times if at == axis else size for at, size in enumerate(tensor.shape)]
        found[name] = whole = tensor.new_empty(shape)
        bits(whole).copy_(bits(tensor))
        found[name] = whole.flatten(axis, axis + 1)
    return found


def independence(signature: Signature, dimension: Dimension, call: Call) -> Independence | None:
    """`call` has an even size along the dimension. Each half must give its half of every result."""
    inputs = {
        name: axis
        for name, tensor in call.tensors.items()
        for axis in range(tensor.ndim)
        if axis_name(name, axis) in dimension.members
    }
    limits = {size for each in signature.integers.values() for size in each.limit}
    is_plain = len(inputs) == len(dimension.members) and inputs.keys().isdisjoint(call.paths)
    if not is_plain or signature.written or limits & set(dimension.members):
        return None
    found = Independence(dimension, inputs, {})
    try:
        whole, *halves = (
            run(signature.reference.eager, each.with_tensors(Copies(each.tensors).tensors)).results
            for each in (call, found.part(call, 0, 2), found.part(call, 1, 2))
        )
    except Exception:
        return None
    results = {}
    for name, result in whole.items():
        sizes = zip(result.shape, halves[0][name].shape, strict=False)
        axes = [axis for axis, (size, half) in enumerate(sizes) if size != half]
        if len(axes) != 1 or result.shape[axes[0]] != 2 * halves[0][name].shape[axes[0]]:
            return None
        joined = torch.cat([each[name] for each in halves], axes[0])
        size = distance(result, torch.zeros_like(result)).nan_to_num(0, 0).median()
        if distance(joined, result).mean() > _AGREEMENT * size * is_real(result):
            return None
        results[name] = axes[0]
    return replace(found, results=results)
