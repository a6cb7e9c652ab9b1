"""Tensors past 2**16, 2**24 and 2**31 elements. Their axes are stretched, and so cheap to judge."""

from collections.abc import Iterator
from dataclasses import replace

from ...model.structure import Scope
from .. import attributes
from ..attributes import MAIN_SETTINGS
from ..extents import Form
from ..large import LARGE, OVER_2_24, OVER_2_31
from ..outline import Outline, plain
from .registry import main_settings, named, scenario

GROWTH_LENGTHS = tuple(4**power + 1 for power in range(1, 11))

# Enough indices into a table of over 2**24 rows that some are past what float32 holds exactly.
_LOOKUPS = 48

_SPARSE = named("sparse_past_2_16", "One element is lost where a grid or a 16-bit index ends.")
_PERIODIC = named("periodic_past_2_16", "A block past the first 65,536 elements is misplaced.")
_DRIFT = named("million_equal_terms", "A running sum of terms of one sign and size drifts.")
_PLANE = named("large_plane", "Work is split wrongly when both axes of a large tensor are long.")
_VIEW = named("large_view", "The path for large tensors ignores their strides.")


def _sparse(form: Form, pinned: attributes.Setting, spot: str | None = "last") -> Outline:
    return plain(form, pinned=pinned, fill="sparse", spot=spot, scenario=_SPARSE)


def _periodic(form: Form, pinned: attributes.Setting, name: str = _PERIODIC) -> Outline:
    return plain(form, pinned=pinned, scenario=name)


def _drift(rank: int, slot: int, pinned: attributes.Setting) -> Outline:
    form = replace(_axis(rank, slot, (1 << 20) + 7), broadcast=rank > 1)
    return plain(form, "constant", pinned=pinned, scenario=_DRIFT)


def _plane(sides: tuple[int, int], slot: int, pinned: attributes.Setting) -> Outline:
    return _periodic(Form(2, sides, slot, most=1), pinned, _PLANE)


def _view(kind: str, slot: int, pinned: attributes.Setting) -> Outline:
    form = Form(2, (LARGE + 9,), slot, least=2, most=2)
    return plain(form, pinned=pinned, layouts=(kind,), scenario=_VIEW)


def _axis(rank: int, slot: int, length: int, along: bool = True) -> Form:
    """One long axis. The operator works `along` it, or else on that many short rows."""
    return Form(rank, (length,), slot, along, least=2 if rank == 2 else 1, most=2)


def past_2_16(scope: Scope) -> list[Outline]:
    """A long reduction and many short ones, on the first, middle and last axis."""
    setting = main_settings(scope)
    one, three, ragged = LARGE + 1, LARGE + 3, 70_001
    double, quadruple = 2 * LARGE + 1, 4 * LARGE + 5
    return [
        _sparse(_axis(1, 0, double), setting[0]),
        _drift(1, 0, setting[0]),
        _sparse(_axis(2, 0, double, along=False), setting[0]),
        _plane((1031, 1027), 0, setting[0]),
        _sparse(_axis(2, 0, one), setting[1], spot=None),
        _periodic(_axis(2, 1, ragged), setting[1]),
        _view("fortran", 0, setting[0]),
        _periodic(_axis(2, 1, quadruple, along=False), setting[2]),
        _drift(2, 0, setting[0]),
        _periodic(_axis(3, 2, double), setting[2]),
        _sparse(_axis(3, 1, double), setting[3]),
        _sparse(_axis(3, 3, ragged, along=False), setting[3]),
        _plane((263, 4099), 1, setting[1]),
        _periodic(_axis(1, 0, double), setting[4]),
        _drift(2, 1, setting[1]),
        _periodic(_axis(2, 0, ragged, along=False), setting[4]),
        _periodic(_axis(2, 0, quadruple), setting[5]),
        _sparse(_axis(2, 1, three), setting[5], spot=None),
        _view("sliced", 1, setting[0]),
        _sparse(_axis(2, 1, quadruple, along=False), setting[6]),
        _drift(3, 2, setting[3]),
        _sparse(_axis(3, 2, three), setting[6]),
        _plane((4099, 67), 2, setting[2]),
        _periodic(_axis(3, 1, ragged), setting[7]),
        _periodic(_axis(3, 3, three, along=False), setting[7]),
        _sparse(_axis(1, 0, one), setting[8]),
        _drift(1, 0, setting[2]),
        _sparse(_axis(2, 0, quadruple, along=False), setting[8], spot=None),
        _sparse(_axis(2, 0, ragged), setting[9]),
        _periodic(_axis(2, 1, quadruple), setting[9]),
        _plane((521, 523), 3, setting[3]),
        _view("reversed", 2, setting[0]),
        _periodic(_axis(2, 1, quadruple, along=False), setting[10]),
        _drift(2, 0, setting[1]),
        _periodic(_axis(3, 2, three), setting[10]),
        _sparse(_axis(3, 1, ragged), setting[11]),
        _sparse(_axis(3, 3, one, along=False), setting[11], spot=None),
    ]


def _slots(scope: Scope) -> range:
    """One for each dimension of the required inputs. A run of axes counts as one."""
    patterns = [input.patterns[0] for input in scope.op.inputs if not input.optional]
    names = {dim for p in patterns for dim in p.before + p.after if isinstance(dim, str)}
    return range(len(names) + any(p.run for p in patterns))


def _only_axis(scope: Scope, slot: int, length: int, broadcast: bool = False) -> Form:
    """One dimension holds all the elements, and a run has one axis."""
    runs = [p for input in scope.op.inputs for p in input.patterns if p.run]
    rank = 1 + max((len(p.before + p.after) for p in runs), default=0)
    return Form(rank, (length,), slot, along=True, most=1, broadcast=broadcast)


@scenario("One setting has a loop or a counter of its own, which fails on a long row or on many.")
def each_setting_past_2_16(scope: Scope) -> Iterator[Outline]:
    for pinned in attributes.settings(scope)[1:MAIN_SETTINGS]:
        for rank, along in ((1, True), (2, False)):
            yield plain(Form(rank, (70_001,), 0, along, rank, rank, broadcast=False), pinned=pinned)


@scenario("A fixed-size table of distinct values or of looked-up rows fills up.")
def many_distinct_values(scope: Scope) -> Iterator[Outline]:
    pinned = attributes.settings(scope)[0]
    if not any(input.indices for input in scope.op.inputs):
        yield plain(Form(1, (523,), along=True, most=1, dense=True), "normal", pinned=pinned)
        return
    for slot in _slots(scope):
        for flags in attributes.flags(scope):
            form = Form(1, (2003,), slot, most=1, lookups=151)
            yield plain(form, pinned=pinned | flags, optional=False)


@scenario("An index or a count is held in float32, or a float32 sum stops growing.")
def past_2_24(scope: Scope) -> Iterator[Outline]:
    """Each dimension in turn holds all the elements, and then two share them."""
    pinned = attributes.settings(scope)[0]
    for slot in _slots(scope):
        form = replace(_only_axis(scope, slot, OVER_2_24), lookups=_LOOKUPS)
        yield plain(form, pinned=pinned, optional=False, fill="sparse", spot="last")
        yield plain(form, pinned=pinned, optional=False)
        if any(input.optional and input.indices for input in scope.op.inputs):
            yield plain(form, pinned=pinned, optional=True)
    if not scope.op.dimensions:
        yield plain(Form(2, (OVER_2_24 // 2,), 0, along=False, least=2, most=2), pinned=pinned)
        yield plain(Form(2, (4111, 4099), 0, along=True, most=1), pinned=pinned)


@scenario("One setting of a reduction counts in float32, and stalls at 2**24.")
def each_setting_past_2_24(scope: Scope) -> Iterator[Outline]:
    form = Form(1, (OVER_2_24,), 0, along=True, most=1, broadcast=False)
    sparse, periodic = plain(form, fill="sparse", spot="last"), plain(form)
    outlines = (sparse, periodic, sparse, sparse, periodic, periodic)
    return map(Outline.pinning, outlines, attributes.settings(scope)[1:])


@scenario("An index or an offset is held in 32 bits.")
def past_2_31(scope: Scope) -> Iterator[Outline]:
    pinned = attributes.settings(scope)[0]
    for slot in _slots(scope):
        form = _only_axis(scope, slot, OVER_2_31, broadcast=True)
        yield plain(form, pinned=pinned, optional=False, fill="sparse", spot="last")


@scenario("The error of a sum grows faster with its length than rounding explains.")
def growing_sum(scope: Scope) -> Iterator[Outline]:
    for length in GROWTH_LENGTHS:
        form = Form(1, (length,), 1, along=True, most=1, broadcast=False)
        yield plain(form, "positive", pinned=dict(scope.op.defaults), optional=False)
