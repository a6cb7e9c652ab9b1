"""Changing one part of a case, and bringing the parts that depend on it back into line."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....reference.axes import Extent, Stretch, lengths
from ....spec import Input
from ....spec.attributes import Scalar
from ....spec.calling import names_in
from ...generate import inputs
from ...generate.extents import DENSE_LIMIT
from ...generate.sizes import fitted
from ...model.case import Array, Case, entries
from ...model.structure import (
    Member,
    Scope,
    arguments,
    cotangent_positions,
    followed_output,
    refitted,
    refusal_of,
    slots,
)

# From a case to its variants. None stands for one that could not be made.
Move = Callable[[Case], Iterable[Case | None]]


class Cut(NamedTuple):
    """The axes in `members` become `new`, made of the stored entries that are `kept` of `old`."""

    label: str
    members: list[Member]
    old: Extent
    new: Extent
    kept: Sequence[int]

    @classmethod
    def whole(cls, label: str, members: list[Member], extent: Extent) -> "Cut":
        count = extent.stored if isinstance(extent, Stretch) else extent
        return cls(label, members, extent, extent, range(count))

    @property
    def before(self) -> int:
        return lengths((self.old,))[0]

    @property
    def after(self) -> int:
        return lengths((self.new,))[0]

    def keeping(self, kept: Sequence[int], new: Extent | None = None) -> "Cut":
        return self._replace(new=len(kept) if new is None else new, kept=kept)

    def to_length(self, length: int, start: int = 0) -> "Cut":
        """So many entries from about `start` on. A stretched axis keeps both of its ends."""
        if not isinstance(old := self.old, Stretch):
            if length > old:
                return self.keeping([at % old for at in range(length)] if old else (), length)
            start = min(start, old - length)
            return self.keeping(range(start, start + length))
        lost = old.length - length
        planted = {at: entry for at, entry in old.planted.items() if at < length}
        ends = (at for at in old.planted if at >= max(old.length - 2, lost))
        planted |= {at - lost: old.planted[at] for at in ends}
        new = Stretch(length, old.period, tuple(sorted(planted)))
        kept = [*range(old.period), *(planted[at] for at in new.positions)]
        if length <= DENSE_LIMIT:
            return self.keeping([kept[entry] for entry in entries(new, np.arange(length))])
        return self.keeping(kept, new)


def dimensions(scope: Scope, case: Case) -> list[Cut]:
    """Each dimension uncut, with all the axes that share it, the longest first."""
    found = slots(scope.op, case).items()
    uncut = [Cut.whole(label, members, extent) for (label, extent), members in found]
    return sorted(uncut, key=lambda cut: -cut.before)


def edited(
    scope: Scope,
    case: Case,
    cuts: Sequence[Cut],
    attributes: Mapping[str, Scalar] | None = None,
    may_grow: bool = False,
) -> Case | None:
    """The case with these cuts and attributes, and with the cuts that rules on sizes then ask for.

    None if those rules would have a dimension grow, and it may not.
    """
    op, error = scope.op, refusal_of(scope.op, case)
    changed = case.with_attributes(**attributes or {})
    if not (error or case.symbols):
        cuts = _within_rules(scope, changed, cuts)
        if not may_grow and any(cut.after > cut.before for cut in cuts):
            return None
        cuts = _with_cotangents(scope, case, cuts)
    tensors = dict(case.tensors)
    for cut in cuts:
        for name, at in cut.members:
            taken = tensors[name].take(cut.kept, at)
            tensors[name] = replace(taken, axes=(*taken.axes[:at], cut.new, *taken.axes[at + 1 :]))
    changed = _following(scope, case, changed.with_tensors(**tensors))
    for input in (each for each in op.inputs if each.indices and each.name in tensors):
        shorter = (cut for cut in cuts if cut.after <= cut.before)
        for cut in shorter if not inputs.is_opaque(scope, input) else ():
            # What a function draws may index any dimension, which shows only when it is refused.
            now = callable(input.indices) and refusal_of(op, changed.forward_only())
            if input.indices == cut.label or (now and not (error and now.refusal is error.refusal)):
                changed = changed.with_tensors(**{input.name: _repointed(input, changed, cut)})
    return changed


def mended(scope: Scope, case: Case, variant: Case) -> Case:
    """A variant of a case, with its values back in their domains and its cotangents in shape."""
    op = scope.op
    if case.symbols or refusal_of(op, case):
        return variant
    if refusal_of(op, Case(case.dtype, {}, variant.attributes, symbols=variant.shapes)):
        return variant
    before, after = arguments(op, case), arguments(op, variant)
    for input in (each for each in op.inputs if each.name in variant.tensors):
        if inputs.is_opaque(scope, input):
            needs = (input.name, *names_in(input.indices))
            if any(before.get(name) != after.get(name) for name in needs):
                fresh = inputs.redrawn(scope, variant, input, after)
                variant = variant.with_tensors(**{input.name: fresh})
    variant = refitted(scope, variant)
    error = refusal_of(op, variant)
    is_outside = error and error.refusal.name == "value_domain"
    return inputs.conformed(scope, variant) if is_outside else variant


def _within_rules(scope: Scope, case: Case, cuts: Sequence[Cut]) -> list[Cut]:
    """The nearest cuts that keep to ACCEPTS and the declaration. Equal dimensions are cut alike."""
    asked = {cut.label: cut for cut in cuts}
    named = {
        each.label: asked.pop(each.label, each)
        for each in dimensions(scope, case)
        if each.label in scope.op.dimensions
    }
    wanted = {label: cut.after for label, cut in named.items()}
    first = cuts[0].label if cuts else ""
    sizes = fitted(scope, wanted, case.attributes, first)
    found: list[Cut] = []
    for label in sorted(named, key=lambda label: label != first):
        cut, size = named[label], sizes[label]
        alike = [each for each in found if (each.old, each.after) == (cut.old, size)]
        if size > cut.before:
            cut = cut.to_length(size)
        elif size != cut.after and alike:
            cut = cut.keeping(alike[0].kept, alike[0].new)
        elif size != cut.after:
            cut = cut.to_length(size, cut.kept[0] if cut.kept else 0)
        found += [cut] * (cut.new != cut.old)
    return [*found, *asked.values()]


def _with_cotangents(scope: Scope, case: Case, cuts: Sequence[Cut]) -> list[Cut]:
    """The cuts, made also in each axis of a cotangent that is one of their dimensions."""
    followed = {f"<{at}>": cut.members for at, cut in enumerate(cuts)}
    members = {symbol: list(each) for symbol, each in followed.items()}
    for name, position in cotangent_positions(scope.op, case).items():
        shape = followed_output(scope.op, case, followed, position)
        for at, dim in enumerate(shape):
            if isinstance(dim, str):
                members[dim].append((name, at))
    return [cut._replace(members=each) for cut, each in zip(cuts, members.values(), strict=True)]


def _following(scope: Scope, case: Case, changed: Case) -> Case:
    """The changed case, with the attributes that depend on sizes following those."""
    before, after = arguments(scope.op, case), arguments(scope.op, changed)
    free = (each for each in scope.op.attributes if each.name in scope.free)
    return changed.with_attributes(
        **{each.name: each.following(after[each.name], before, after) for each in free}
    )


def _repointed(input: Input, case: Case, cut: Cut) -> Array:
    """Indices that follow their rows into a table that was cut, or else its end.

    One that was past the end stays so, and a negative or ignored one stays as it is.
    """
    array = case.tensors[input.name]
    old = array.values.astype(np.int64)
    new = np.where(old >= cut.after, np.maximum(old - cut.before + cut.after, 0), old)
    if not isinstance(cut.old, Stretch):
        kept = np.asarray(cut.kept)
        new = np.where(np.isin(old, kept), np.searchsorted(kept, old), new)
    stays = old == case.attributes.get(input.ignored or "")
    return replace(array, values=np.where(stays, old, new).astype(array.values.dtype))
