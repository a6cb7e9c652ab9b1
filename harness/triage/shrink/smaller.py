"""Candidates with fewer elements. An axis is cut in every tensor that shares it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....reference.axes import Extent, Stretch, lengths
from ....spec import Axis, Size
from ...generate.extents import DENSE_LIMIT
from ...model.case import OUT_GRAD, Array, Case, Layout, entries
from ...model.structure import Member, Scope, refitted, refusal_of, slots, traced_output

Cut = tuple[str, Extent, list[Member]]


def _cuts(scope: Scope, case: Case) -> list[Cut]:
    """Each dimension with all its uses, the longest first; for an invalid call, each use too."""
    op = scope.op
    found = [(label, extent, members) for (label, extent), members in slots(op, case).items()]
    if refusal_of(op, case):
        found += [
            ("", extent, [(name, at)])
            for name, array in case.tensors.items()
            for at, extent in enumerate(array.axes)
        ]
    return sorted(found, key=lambda cut: -lengths((cut[1],))[0])


def _recut(scope: Scope, case: Case, cut: Cut, new: Extent, kept: Sequence[int]) -> Case:
    """The case with one dimension made of some of its stored entries."""
    op, (label, old, members) = scope.op, cut
    valid = OUT_GRAD in case.tensors and not refusal_of(op, case)
    if valid:
        traced = traced_output(op, case, {"<cut>": members})
        members = members + [(OUT_GRAD, at) for at, dim in enumerate(traced) if dim == "<cut>"]
    tensors = dict(case.tensors)
    for name, at in members:
        array = tensors[name]
        axes = (*array.axes[:at], new, *array.axes[at + 1 :])
        tensors[name] = replace(array, values=array.values.take(list(kept), at), axes=axes)
    (before,), (after,) = lengths((old,)), lengths((new,))
    sizes = {
        each.name: after + each.plus
        for each in op.attributes
        if isinstance(each, Size) and each.of == label and each.name in scope.free
        and case.attributes[each.name] == before + each.plus
    }  # fmt: skip
    smaller = case.with_tensors(**tensors).with_attributes(**sizes)
    error = refusal_of(op, smaller.forward_only())
    if error and error.refusal is not getattr(refusal_of(op, case), "refusal", None):
        for name, array in smaller.inputs.items():
            if name not in op.floating:  # Indices into a shortened table follow its end.
                moved = np.maximum(array.values - before + after, 0)
                values = np.where(array.values >= after, moved, array.values)
                smaller = smaller.with_tensors(**{name: replace(array, values=values)})
    return refitted(scope, smaller) if valid else smaller


def shorter_stretches(scope: Scope, case: Case) -> Iterator[Case]:
    for cut in _cuts(scope, case):
        old = cut[1]
        if not isinstance(old, Stretch):
            continue
        yield _recut(scope, case, cut, old.stored, range(old.stored))
        powers = [1 << bits for bits in range(old.length.bit_length())]
        steps = {length + extra for length in powers for extra in (0, 1)}
        for length in [*sorted(steps), *(old.length - power for power in reversed(powers))]:
            if 0 < length < old.length:
                yield _recut(scope, case, cut, *_shortened(old, length))
        for positions in _subsets(old.positions) if len(old.positions) > 1 else ():
            kept = [*range(old.period), *(old.planted[position] for position in positions)]
            yield _recut(scope, case, cut, replace(old, positions=tuple(positions)), kept)
        if old.period > 1:
            yield _recut(
                scope, case, cut, replace(old, period=1), [0, *range(old.period, old.stored)]
            )


def _shortened(old: Stretch, length: int) -> tuple[Extent, list[int]]:
    """A shorter axis that ends as the old one did."""
    lost = old.length - length
    planted = {at: entry for at, entry in old.planted.items() if at < length}
    planted |= {
        at - lost: entry for at, entry in old.planted.items() if at >= max(old.length - 2, lost)
    }
    positions = sorted(planted)
    new = Stretch(length, old.period, tuple(positions))
    kept = [*range(old.period), *(planted[at] for at in positions)]
    if length <= DENSE_LIMIT:
        return length, [kept[entry] for entry in entries(new, np.arange(length))]
    return new, kept


def _subsets(items: Sequence[int]) -> Iterator[list[int]]:
    """One item, then halves, then all but a shrinking run."""
    size = len(items)
    for at in dict.fromkeys([0, size - 1, *range(min(size, 6))]):
        yield [items[at]]
    if size > 2:
        yield [items[0], items[-1]]
    run = size // 2
    while run:
        for start in reversed(range(0, size, run)):
            yield [*items[:start], *items[start + run :]]
        run //= 2


def fewer_entries(scope: Scope, case: Case) -> Iterator[Case]:
    for cut in _cuts(scope, case):
        if isinstance(size := cut[1], int) and size > 1:
            for kept in _subsets(range(size)):
                yield _recut(scope, case, cut, len(kept), kept)


def fewer_axes(scope: Scope, case: Case) -> Iterator[Case]:
    """Drop an axis of size 1, from every input that has it or from one."""
    singles = [(name, at) for name, array in case.inputs.items() for at in range(len(array.axes))]
    groups = [members for _, extent, members in _cuts(scope, case) if extent == 1]
    groups += [[(name, at)] for name, at in singles if case.tensors[name].axes[at] == 1]
    for members in groups:
        if len({name for name, _ in members}) < len(members):
            continue
        smaller = case.with_tensors(
            **{name: _squeezed(case.tensors[name], at) for name, at in members}
        )
        for attribute in scope.op.attributes:
            if isinstance(attribute, Axis) and attribute.name in scope.free:
                target = attribute.of or scope.op.inputs[0].name
                dropped = dict(members).get(target, math.inf)
                axis, rank = int(case.attributes[attribute.name]), len(case.shapes.get(target, ()))
                if dropped < rank:
                    axis += (axis + rank < dropped) if axis < 0 else -(dropped < axis)
                    smaller = smaller.with_attributes(**{attribute.name: axis})
        yield smaller if refusal_of(scope.op, case) else refitted(scope, smaller)


def _squeezed(array: Array, at: int) -> Array:
    layout = array.layout
    if layout:
        order = tuple(axis - (axis > at) for axis in layout.order if axis != at)
        layout = replace(layout, order=order, steps=layout.steps[:at] + layout.steps[at + 1 :])
        layout = None if layout == Layout.plain(len(order)) else layout
    return Array(array.values.squeeze(at), array.axes[:at] + array.axes[at + 1 :], layout)
