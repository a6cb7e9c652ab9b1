"""Recipes for tensors past 2**16, 2**24 and 2**31 elements, which are stretched and so cheap."""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from ..model.structure import Scope
from . import attributes
from .compose import Recipe
from .corners import MAIN_SETTINGS
from .extents import Form

LARGE = 1 << 16
HUGE = (1 << 24) + (1 << 17) + 3
ENORMOUS = (1 << 31) + (1 << 17) + 3
GROWTH_LENGTHS = tuple(4**power + 1 for power in range(1, 11))

# (rank, slot, along): a long reduction and many short ones, on the first, middle and last axis.
_ARRANGEMENTS = (
    (1, 0, True),
    (2, 0, False),
    (2, 0, True),
    (2, 1, True),
    (2, 1, False),
    (3, 2, True),
    (3, 1, True),
    (3, 3, False),
)


def _recipe(form: Form, fill: str, pinned: attributes.Setting, family: str = "band") -> Recipe:
    spot = "last" if fill == "needles" else None
    return Recipe(form, pinned, family=family, scale=0.0, relation="none", fill=fill, spot=spot)


def _slots(scope: Scope) -> range:
    """One for each dimension of the required inputs; a run of axes counts as one."""
    patterns = [input.patterns[0] for input in scope.op.inputs if not input.optional]
    named = {dim for p in patterns for dim in p.before + p.after if isinstance(dim, str)}
    return range(len(named) + any(p.run for p in patterns))


def _rank(scope: Scope) -> int:
    """The rank that gives a run one axis."""
    runs = [p for input in scope.op.inputs for p in input.patterns if p.run]
    return 1 + max((len(p.before + p.after) for p in runs), default=0)


def _main_settings(scope: Scope) -> list[attributes.Setting]:
    return (attributes.settings(scope) * MAIN_SETTINGS)[:MAIN_SETTINGS]


def large(scope: Scope) -> Iterator[Recipe]:
    branches = _main_settings(scope)
    random = Random(0)
    for at in range(3 * len(_ARRANGEMENTS)):
        rank, slot, along = _ARRANGEMENTS[at % len(_ARRANGEMENTS)]
        length = LARGE + random.choice((1, 3, 4465, LARGE + 1, 3 * LARGE + 5))
        form = Form(rank, (length,), slot, along, least=1 + (rank == 2), most=2)
        fill = ("needles", "tiles")[(at + at // len(_ARRANGEMENTS) + (not along)) % 2 if at else 0]
        recipe = _recipe(form, fill, branches[at // 2])
        yield replace(recipe, spot=None) if at % 3 == 2 else recipe
        if at % 4 == 0:
            # Terms of one sign and size, on which a running sum drifts furthest.
            rank, slot, _ = _ARRANGEMENTS[(0, 2, 3, 5, 0, 2)[at // 4]]
            form = Form(rank, ((1 << 20) + 7,), slot, True, 1 + (rank == 2), 2, broadcast=rank > 1)
            yield _recipe(form, "tiles", branches[(0, 0, 1, 3, 2, 1)[at // 4]], "constant")
        if at % 6 == 1:
            sides = ((1031, 1027), (263, 4099), (4099, 67), (521, 523))[at // 6]
            yield _recipe(Form(2, sides, at // 6, most=1), "tiles", branches[at // 6])
        if at % 8 == 3:
            form = Form(2, (LARGE + 9,), at // 8, least=2, most=2)
            kind = ("fortran", "sliced", "reversed")[at // 8]
            yield replace(_recipe(form, "tiles", branches[0]), layouts=(kind,))


def large_branches(scope: Scope) -> Iterator[Recipe]:
    """Each other branch may have loops and counters of its own, for a long row and for many."""
    for pinned in attributes.settings(scope)[1:MAIN_SETTINGS]:
        for rank, along in ((1, True), (2, False)):
            form = Form(rank, (LARGE + 4465,), 0, along, rank, rank, broadcast=False)
            yield _recipe(form, "tiles", pinned)


def varied(scope: Scope) -> Iterator[Recipe]:
    """Hundreds of elements, or of lookups in a long table, that repeat in no pattern."""
    pinned = attributes.settings(scope)[0]
    if len(scope.op.floating) == len(scope.op.inputs):
        yield _recipe(Form(1, (523,), along=True, most=1, dense=True), "tiles", pinned, "normal")
        return
    for slot in _slots(scope):
        for flags in attributes.flags(scope):
            form = Form(1, (2003,), slot, most=1, lookups=151)
            yield replace(_recipe(form, "tiles", pinned | flags), optional=False)


def huge(scope: Scope) -> Iterator[Recipe]:
    """Each dimension in turn holds all the elements; then they are shared between two."""
    branches = attributes.settings(scope)[:MAIN_SETTINGS]
    for slot in _slots(scope):
        form = Form(_rank(scope), (HUGE,), slot, True, most=1, broadcast=False)
        for fill in ("needles", "tiles"):
            yield replace(_recipe(form, fill, branches[0]), optional=False)
        if any(input.optional and input.indices for input in scope.op.inputs):
            yield replace(_recipe(form, "tiles", branches[0]), optional=True)
    if not scope.op.dimensions:
        yield _recipe(Form(2, (HUGE // 2,), 0, False, 2, 2), "tiles", branches[0])
        yield _recipe(Form(2, (4111, 4099), 0, True, most=1), "tiles", branches[0])


def huge_branches(scope: Scope) -> Iterator[Recipe]:
    """The other branches of an operator that reduces, each of which may have its own loop."""
    for at, pinned in enumerate(attributes.settings(scope)[1:7]):
        form = Form(1, (HUGE,), 0, True, most=1, broadcast=False)
        yield _recipe(form, "needles" if at in (0, 2, 3) else "tiles", pinned)


def enormous(scope: Scope) -> Iterator[Recipe]:
    pinned = attributes.settings(scope)[0]
    for slot in _slots(scope):
        form = Form(_rank(scope), (ENORMOUS,), slot, True, most=1, broadcast=True)
        yield replace(_recipe(form, "needles", pinned), optional=False)


def growth(scope: Scope) -> Iterator[Recipe]:
    """One kind of sum at many lengths, for the chart of error against bound."""
    for length in GROWTH_LENGTHS:
        form = Form(1, (length,), 1, True, most=1, broadcast=False)
        yield replace(_recipe(form, "tiles", dict(scope.op.defaults), "positive"), optional=False)
