"""The same values at other strides and offsets. Whatever lies between them is poison."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from ...model.domain import Domain
from ..calls import Tensors, is_real
from ..memory import POISON, bits

# What each layout asks of a kernel: the narrowest LAYOUTS under which it is still sent.
LAYOUTS = {
    "padded": "last_contiguous",
    "transposed": "any",
    "shifted": "contiguous",
    "packed": "last_contiguous",
    "permuted": "last_contiguous",
    "strided": "any",
    "channels_last": "any",
    "broadcast": "last_contiguous",
}
_BREADTH = ("contiguous", "last_contiguous", "any")
_LEAST_RANK = {"shifted": 1, "strided": 1, "permuted": 3, "channels_last": 4}
_GAP = 3  # Elements after a padded row, if no alignment is declared.


def allowed(domain: Domain) -> list[str]:
    most = _BREADTH.index(domain.layouts)
    return [name for name, needs in LAYOUTS.items() if _BREADTH.index(needs) <= most]


def suits(layout: str, tensor: Tensor) -> bool:
    return tensor.ndim >= _LEAST_RANK.get(layout, 2) and (layout != "broadcast" or is_real(tensor))


def order_of(tensor: Tensor) -> list[int]:
    """The axes from outermost in memory to innermost. One whose stride says nothing stays put."""
    telling = [at for at in range(tensor.ndim) if tensor.shape[at] > 1 and tensor.stride(at)]
    by_stride = iter(sorted(telling, key=lambda at: -tensor.stride(at)))
    return [next(by_stride) if at in telling else at for at in range(tensor.ndim)]


def arranged(
    tensors: Tensors,
    layouts: Mapping[str, str],
    orders: Mapping[str, Sequence[int]],
    alignment: int,
) -> dict[str, Tensor]:
    """Tensors that are "packed" and alike lie side by side in each row of one buffer."""
    found = {
        name: laid_out(each, layouts.get(name, ""), orders[name], alignment)
        for name, each in tensors.items()
    }
    groups: dict[object, list[str]] = {}
    for name, each in tensors.items():
        if layouts.get(name) == "packed" and not each.shape[-1] * each.itemsize % alignment:
            groups.setdefault((each.shape[:-1], each.dtype, each.device), []).append(name)
    for names in (names for names in groups.values() if len(names) > 1):
        parts = [tensors[name] for name in names]
        views = torch.cat(parts, -1).split([each.shape[-1] for each in parts], -1)
        found |= dict(zip(names, views, strict=True))
    return found


def laid_out(values: Tensor, layout: str, order: Sequence[int], alignment: int = 1) -> Tensor:
    """With no layout, the tensor is dense in this order of axes. "expanded" has only one value."""
    if layout == "expanded":
        return values[(slice(1),) * values.ndim].clone().expand(values.shape)
    if layout == "broadcast":
        return laid_out(values[:1], "", order).expand(values.shape)
    order = list(order)
    if layout == "transposed":
        order[-2:] = order[:-3:-1]
    elif layout == "permuted":
        order[-3:-1] = order[-2:-4:-1]
    elif layout == "channels_last":
        order = [0, *range(2, values.ndim), 1]
    if not layout and order == sorted(order):
        return values.contiguous()
    unit = max(alignment // values.itemsize, 1)
    strides, span = [0] * values.ndim, 2 if layout == "strided" else 1
    for depth, axis in enumerate(reversed(order)):
        strides[axis], span = span, span * values.shape[axis]
        if layout and not depth and values.ndim > 1:
            span = math.ceil((span + _GAP * (layout in ("padded", "packed"))) / unit) * unit
    offset = unit * (layout == "shifted")
    length = span + offset + span * (layout == "shifted")  # It is a slice of a longer tensor.
    buffer = values.new_full((length * values.itemsize,), POISON, dtype=torch.uint8)
    placed = buffer.view(values.dtype).as_strided(values.shape, strides, offset)
    bits(placed).copy_(bits(values))
    return placed
