"""A case at other sizes, with the same attributes, layouts and kind of values."""

import math
from dataclasses import replace

from ...reports.reasons import Sizes
from ...reports.results import UNNAMED
from ..generate.layouts import consistent
from ..model.case import Array, Case, Layout
from ..model.structure import Scope, in_domain, is_aligned, refusal_of, slots
from .shrink.edits import Cut, edited, mended

# A longer axis is rounded up to its alignment and not down, so that it stays past what it tests.
_ROUNDED_DOWN = 4096


def _cuts(scope: Scope, case: Case) -> dict[str, Cut]:
    """Each dimension that can be chosen, uncut. One with no name is called as in x.shape[-1]."""
    derived = {rules.name for rules in scope.op.sizes if rules.equals is not None}
    derived |= {name for name, other in scope.domain.accepts.items() if isinstance(other, str)}
    found = {}
    for (label, extent), members in slots(scope.op, case).items():
        name, at = members[0]
        if label not in derived and not label.isdecimal():
            axis = f"{name}.shape[{at - len(case.tensors[name].axes)}]"
            found[label if label in scope.op.dimensions else axis] = Cut.whole(
                label, members, extent
            )
    return found


def sizes_of(scope: Scope, case: Case, merged: bool = False) -> dict[str, int]:
    """If `merged`, the axes that have no name count as one, whose size is their product."""
    sizes = {name: cut.before for name, cut in _cuts(scope, case).items()}
    unnamed = [name for name in sizes if name not in scope.op.dimensions]
    if merged and unnamed:
        sizes[UNNAMED] = math.prod(sizes.pop(name) for name in unnamed)
    return sizes


def resized(scope: Scope, case: Case, sizes: Sizes) -> Case | None:
    """A valid case that the plug-in accepts, if any has just these sizes. Growth repeats values."""
    cuts, wanted = _cuts(scope, case), dict(sizes)
    if UNNAMED in wanted:
        unnamed = [name for name in cuts if name not in scope.op.dimensions]
        longest = max(unnamed, key=lambda name: cuts[name].before)
        wanted |= dict.fromkeys(unnamed, 1) | {longest: wanted.pop(UNNAMED)}
    changes = [
        cuts[name].to_length(size) for name, size in wanted.items() if cuts[name].before != size
    ]
    if not all(cut.before for cut in cuts.values()):
        return None
    variant = edited(scope, case, changes, may_grow=True)
    made = variant and consistent(mended(scope, case, variant))
    if not made or refusal_of(scope.op, made) or not in_domain(scope, made):
        return None
    if any(
        made.tensors[k].shape[at] != n for name, n in wanted.items() for k, at in cuts[name].members
    ):
        return None
    has_grown = any(cut.after > cut.before for cut in changes)
    return replace(made, random_data=made.random_data and not has_grown)


def aligned(scope: Scope, case: Case) -> Case | None:
    """The nearest case that keeps to the plug-in's ALIGNMENT."""
    alignment = scope.domain.alignment
    if all(is_aligned(array, alignment) for array in case.tensors.values()):
        return case
    case = case.with_tensors(**{k: spaced(a, alignment) for k, a in case.tensors.items()})
    steps: dict[int, int] = {}  # By the length of a row, what it must be a multiple of.
    for array in case.tensors.values():
        if array.axes and not is_aligned(array, alignment):
            row = array.shape[(array.layout or Layout.plain(len(array.axes))).order[-1]]
            steps[row] = max(steps.get(row, 1), alignment // array.values.itemsize)
    sizes = {
        name: size + -size % step if not step <= size <= _ROUNDED_DOWN else size - size % step
        for name, size in sizes_of(scope, case).items()
        if (step := steps.get(size))
    }
    return resized(scope, case, sizes)


def spaced(array: Array, alignment: int) -> Array:
    """The tensor with its shift, and the gap after each row, in units of so many bytes."""
    if (layout := array.layout) is None:
        return array
    step = max(alignment // array.values.itemsize, 1)
    return replace(array, layout=replace(layout, shift=layout.shift * step, gap=layout.gap * step))
