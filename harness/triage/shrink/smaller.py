"""The shrinker's moves to a case of fewer elements. An axis is cut in every tensor that has it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ....reference.axes import Stretch
from ....spec import Axis
from ...generate.extents import DENSE_LIMIT
from ...model.case import Array, Case, Layout
from ...model.structure import Member, Scope, refusal_of
from .edits import Cut, Move, dimensions, edited

# A corner is the block at the start or the end of every axis. These are the sides that are tried:
# tiny ones, and one past each tile from 16 up.
_SMALL_CORNERS = (1, 3, 17, 33, 65)
_LARGE_CORNERS = tuple((1 << bits) + 1 for bits in range(7, 32))

# An axis too long to be cut entry by entry loses runs of at least this share of it.
_PARTS_OF_LONG_AXIS = 4


def small_corners(scope: Scope, case: Case) -> Iterator[Move]:
    yield partial(_corners, scope, _SMALL_CORNERS)


def _corners(scope: Scope, sides: Sequence[int], case: Case) -> Iterator[Case | None]:
    """Every dimension cut at once, to just past a tile: its first entries, or its last."""
    whole = dimensions(scope, case)
    for size in sides:
        longer = [each for each in whole if each.before > size]
        for is_last in (False, True) if len(longer) > 1 else ():
            yield edited(scope, case, [c.to_length(size, c.before * is_last) for c in longer])


def shorter_dimensions(scope: Scope, case: Case) -> Iterator[Move]:
    """Each dimension down to one entry, if the fault allows, and then to the fewest it needs.

    Large corners come between those, as they cost more than a case with a dimension of 1.
    In an invalid call, whose tensors need not agree, each axis is also cut alone.
    """
    groups = [(each.label, each.members) for each in dimensions(scope, case)]
    if refusal_of(scope.op, case):
        groups += [("", [(k, at)]) for k, a in case.tensors.items() for at in range(len(a.axes))]
    yield from (partial(_shorter, scope, *group, _to_one_entry) for group in groups)
    yield partial(_corners, scope, _LARGE_CORNERS)
    yield from (partial(_shorter, scope, *group, _to_fewer_entries) for group in groups)


def _shorter(
    scope: Scope,
    label: str,
    members: list[Member],
    cuts: Callable[[Cut], Iterator[Cut]],
    case: Case,
) -> Iterator[Case | None]:
    extents = {case.tensors[name].axes[at] for name, at in members}
    whole = Cut.whole(label, members, extents.pop())
    if whole.before > 1 and not extents:
        yield from (edited(scope, case, [cut]) for cut in cuts(whole))


def _to_one_entry(whole: Cut) -> Iterator[Cut]:
    if isinstance(whole.old, Stretch):
        yield whole.keeping(whole.kept)
    else:
        yield from (whole.to_length(1), whole.to_length(1, whole.before))


def _to_fewer_entries(whole: Cut) -> Iterator[Cut]:
    """Short lengths that leave a tail, or the same tail; then a bisection; then runs taken out."""
    size, old = whole.before, whole.old
    powers = [1 << bits for bits in range(size.bit_length())]
    short = sorted({1, *(power + tail for power in powers for tail in (1, size % power))})
    for length in [*short, *(size - power for power in reversed(powers))]:
        if 0 < length < size:
            yield whole.to_length(length)
    if not isinstance(old, Stretch):
        yield from map(whole.keeping, _subsets(range(size)))
        return
    for positions in _subsets(old.positions) if len(old.positions) > 1 else ():
        kept = [*range(old.period), *(old.planted[position] for position in positions)]
        yield whole.keeping(kept, replace(old, positions=tuple(positions)))
    if old.period > 1:
        yield whole.keeping([0, *range(old.period, old.stored)], replace(old, period=1))


def _subsets(items: Sequence[int]) -> Iterator[list[int]]:
    """The ends alone, and then all but a shrinking run."""
    size = len(items)
    yield from ([items[0]], [items[-1]])
    if size > 2:
        yield [items[0], items[-1]]
    run = size // 2
    while run > (0 if size <= DENSE_LIMIT else size // _PARTS_OF_LONG_AXIS - 1):
        for start in range(0, size, run):
            yield [*items[:start], *items[start + run :]]
        run //= 2


def fewer_axes(scope: Scope, case: Case) -> Iterator[Move]:
    yield partial(_without_an_axis, scope)


def _without_an_axis(scope: Scope, case: Case) -> Iterator[Case]:
    """Without an axis of size 1, in every input that has it or in one."""
    groups = [each.members for each in dimensions(scope, case) if each.old == 1]
    groups += [[member] for members in groups if len(members) > 1 for member in members]
    for members in groups:
        dropped = dict(members)
        if len(dropped) < len(members):
            continue
        smaller = case.with_tensors(**{k: _squeezed(case.tensors[k], at) for k, at in members})
        for attribute in scope.op.attributes:
            if isinstance(attribute, Axis) and attribute.name in scope.free:
                target = attribute.of or scope.op.inputs[0].name
                if target in dropped and (axis := case.attributes[attribute.name]) is not None:
                    at, rank = dropped[target], len(case.shapes[target])
                    # It must still name the same axis, from whichever end it counts.
                    axis += (axis + rank < at) if axis < 0 else -(at < axis)
                    smaller = smaller.with_attributes(**{attribute.name: axis})
        yield smaller


def _squeezed(array: Array, at: int) -> Array:
    layout = array.layout
    if layout:
        order = tuple(axis - (axis > at) for axis in layout.order if axis != at)
        layout = replace(layout, order=order, steps=layout.steps[:at] + layout.steps[at + 1 :])
        layout = None if layout == Layout.plain(len(order)) else layout
    return replace(array.take(0, at), layout=layout)
