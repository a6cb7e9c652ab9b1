"""Sizes and values for a definition that gives none.

A definition does not say what its integers are for, so that is read from its constraints and from
the field's usual names. Offsets divide an axis into sequences, a length fits its pages, and any
other integer of 32 or 64 bits is an index into a table.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, product
from random import Random
from typing import Any

import torch
from torch import Tensor

from ...model.errors import UsageError
from ..calls import Scalar, Sizes
from ..cases.fitting import LONG
from .axes import Axes

# Sizes for the example: for counts such as a batch, and for lengths. The first pair is ragged and
# all distinct. The second is for a reference that needs whole tiles.
_LADDERS = (((3, 5, 7, 11, 13), (19, 37, 67)), ((2, 4, 8), (128, 256, 512)))
# Sizes to try in their place, for an axis that a constraint names, and the most choices to try.
_FURTHER, _MOST_TRIED = (*(1 << n for n in range(1, 14)), 1, 6, 12, 24, 48, 96), 20_000
# A table has rows that no index names, and at most so many unless a constraint asks for more.
_SPARE_ROWS, _MOST_ROWS = 6, 131
_EPSILON, _FACTOR = 1e-5, 0.75  # Real scalars. A factor of 1 would hide a kernel that ignores it.
_DRAWN_AT_ONCE = 1 << 22
_OFFSETS = re.compile(r"indptr|cu_?seq|offsets|start_loc|row_?ptr")
_PAGE_SIZE = re.compile(r"(page|block)_size")


class Inputs:
    """`totals` has the axis that each tensor of offsets divides. `tables` are axes to index."""

    def __init__(self, axes: Axes) -> None:
        self.axes, self._drawn = axes, dict[str, Tensor]()
        tensors = {k: x.axes for k, x in axes.inputs.items() if x.shape is not None}
        integers = {k: x for k, x in tensors.items() if axes.inputs[k].dtype in ("int32", "int64")}
        self.data = [own for name, own in tensors.items() if name not in integers and own]
        self.totals = {
            name: axis
            for axis, rule in axes.equations
            for name in rule.names & integers.keys()
            if f"{name}[-1]" in rule.text
        }
        for name in (k for k in integers if _OFFSETS.search(k) and k not in self.totals):
            self.totals |= self._divided(name, tensors)
        others = {name: own for name, own in integers.items() if name not in self.totals}
        self.lengths = [name for name, own in others.items() if "len" in name and len(own) == 1]
        self.indices = [name for name in others if name not in self.lengths]
        taken = {*self.totals.values(), *(axis for own in integers.values() for axis in own)}
        taken |= {axis for x in islice(axes.outputs.values(), 1) for axis in x.axes[:1]}
        leading = [own[0] for own in sorted(self.data, key=len)[::-1] if own[0] not in taken]
        self.tables = [axis for axis in leading if axis in axes.variable] or leading[:1]

    def _divided(self, name: str, tensors: dict[str, list[str]]) -> dict[str, str]:
        """With no constraint: the first axis of the tensor whose name is most like the offsets'."""
        words = set(name.split("_"))
        others = [k for k, own in tensors.items() if own and not _OFFSETS.search(k)]
        others = [k for k in others if tensors[k][0] not in self.axes.constant] or others
        alike = max(others, key=lambda k: len(words & set(k.split("_"))), default=None)
        return {name: tensors[alike][0]} if alike and len(tensors[name]) == 1 else {}

    def sizes(self) -> Iterator[dict[str, int]]:
        """Choices of every axis that meet the constraints, the best first."""
        axes = self.axes
        rules = [*axes.derived.values(), *axes.constraints]
        ruled = [axis for axis in axes.variable if any(axis in rule.names for rule in rules)]
        for counts, lengths in _LADDERS:
            usual = self._usual(counts, lengths)
            if counts == _LADDERS[0][0] and not self.totals and self._is_bulky(usual):
                usual = self._usual(counts, counts)
            own = [axis for axis in ruled if axis in usual]
            choices = islice(product(*([usual[k], *_FURTHER] for k in own)), _MOST_TRIED)
            changes = sorted(
                choices, key=lambda x: sum(n != usual[k] for k, n in zip(own, x, strict=True))
            )
            tried = (axes.completed(usual | dict(zip(own, x, strict=True))) for x in changes)
            if (found := next((x for x in tried if not any(axes.broken(x))), None)) is None:
                rule = next(axes.broken(axes.completed(usual)))
                raise UsageError(f"{rule} holds at none of the sizes that were tried")
            yield found

    def _is_bulky(self, sizes: Sizes) -> bool:
        """Whether a variable axis makes an input large, as a batch of recurrent states is."""
        known, variable = self.axes.completed(sizes), set(self.axes.variable)
        shapes = (own for own in self.data if variable & set(own))
        return any(math.prod(known.get(k, 1) for k in own) > LONG.elements for own in shapes)

    def _usual(self, counts: Sequence[int], lengths: Sequence[int]) -> dict[str, int]:
        axes, found = self.axes, dict[str, int]()
        tables = self.tables if self.indices else []
        settled = {k for k, rule in axes.equations if rule.names.isdisjoint(axes.inputs)}
        order = [k for k in (*axes.places, *axes.variable) if k in axes.variable]
        order = sorted(dict.fromkeys(order), key=lambda k: (k in settled, k in tables))
        long = [*self.totals.values()] or [k for k in order if k not in tables][1:2] or order[:1]
        boundaries = {axes.inputs[name].axes[0] for name in self.totals}
        for axis in sorted(order, key=lambda k: k in boundaries):
            known = axes.completed(found)
            if axis in known:
                continue
            ladder = lengths if axis in long and (self.totals or not self.indices) else counts
            found[axis] = next((n for n in ladder if n not in found.values()), ladder[-1])
            if axis in boundaries:  # Offsets are one more than the sequences.
                found[axis] = counts[0] + 1
            elif axis in tables:
                shapes = (axes.inputs[name].axes for name in self.indices)
                needed = max(math.prod(known.get(k, 1) for k in own) for own in shapes)
                found[axis] = min(needed + _SPARE_ROWS, _MOST_ROWS)
        return found

    def made(self, name: str, axes: Sizes) -> Tensor | Scalar:
        operand, shape = self.axes.inputs[name], self.axes.shape(name, axes)
        if operand.shape is None:
            return self._scalar(name, axes)
        count, random = math.prod(shape), Random(name)
        if name in self.totals:
            values = [0, *accumulate(_segments(axes[self.totals[name]], count - 1))]
        elif name in self.lengths:
            most = self._longest(name, axes)
            values = [most, 1, *(random.randint(1, max(most, 1)) for _ in range(count))]
        elif name in self.indices:
            rows = max(min((axes[axis] for axis in self.tables), default=_MOST_ROWS), 1)
            values = random.sample(range(rows), min(count, rows))
            values += random.choices(range(rows), k=count - len(values))
        elif "prob" in name and shape and operand.kind.is_floating_point:
            return self._random(name, shape).float().softmax(-1).to(operand.kind)
        else:
            return self._random(name, shape)
        return torch.tensor(values[:count], dtype=operand.kind).view(shape).clone()

    def _longest(self, name: str, axes: Sizes) -> int:
        """A last page, a row of a page table, or else the padded axis beside the batch."""
        page = next((size for axis, size in axes.items() if _PAGE_SIZE.search(axis)), 1)
        if "last" in name:
            return page
        batch, tables = (
            self.axes.inputs[name].axes,
            [self.axes.inputs[k].axes for k in self.indices],
        )
        paged = [page * axes[own[1]] for own in tables if own[:-1] == batch]
        padded = [k for own in self.data if own[:1] == batch for k in own[1:]]
        varying = [axes[axis] for axis in padded if axis in self.axes.variable]
        return min(paged or varying or [axes[axis] for axis in padded] or [1])

    def _scalar(self, name: str, axes: Sizes) -> Scalar:
        kind = self.axes.inputs[name].kind
        if kind.is_floating_point:
            width = axes[self.data[0][-1]] if self.data and name.endswith("scale") else 0
            return _EPSILON if "eps" in name else width**-0.5 if width else _FACTOR
        if "max" in name and self.totals:
            own = max(self.totals, key=lambda offsets: offsets[-2:] == name[-2:])
            count = self.axes.shape(own, axes)[0] - 1
            return max(_segments(axes[self.totals[own]], count), default=0)
        return True if kind == torch.bool else int("offset" not in name)

    def _random(self, name: str, shape: Sequence[int]) -> Tensor:
        """The examples share an input's memory, since dozens of workloads may take a GB each."""
        operand, count = self.axes.inputs[name], math.prod(shape)
        if name not in self._drawn or len(self._drawn[name]) < count:
            generator = torch.Generator().manual_seed(Random(name).getrandbits(32))
            self._drawn[name] = torch.empty(count, dtype=operand.kind)
            # A weight is scaled as a layer's would be, lest float16 overflow.
            is_weight = (
                len(shape) > 1
                and operand.kind.itemsize > 1
                and set(operand.axes) <= self.axes.constant.keys()
            )
            for part in self._drawn[name].split(_DRAWN_AT_ONCE):
                if operand.kind.is_floating_point:
                    normal = torch.randn(len(part), generator=generator)
                    normal /= math.sqrt(shape[-1]) if is_weight else 1
                    part.copy_(normal.abs() if "scale" in name else normal)
                else:
                    least = torch.iinfo(part.dtype).min if part.dtype.is_signed else 0
                    part.random_(least, None, generator=generator)
        flat = self._drawn[name]
        own: Any = flat.untyped_storage()[: count * flat.itemsize]
        return flat.new_empty(0).set_(own).view(shape)


def _segments(total: int, count: int) -> list[int]:
    """Uneven lengths. None shrinks as the total grows, so queries never outnumber their keys."""
    random, least = Random(0), int(total >= count)
    weights = [1 + random.random() * count for _ in range(count)]
    shares = Counter(
        random.choices(range(count), weights, k=total - least * count) if count > 0 else ()
    )
    return [least + shares[at] for at in range(count)]
