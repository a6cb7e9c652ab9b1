"""Small cases that run through every rank, axis, length, layout and scale."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, cycle, product
from math import inf, nan
from random import Random

from ....spec import Axis, Flag
from ....spec.dtypes import FORMATS
from ...model.structure import Scope
from .. import attributes, layouts
from ..attributes import MAIN_SETTINGS
from ..extents import LONG_LENGTHS, VECTOR_LENGTHS, Form
from ..outline import Outline, plain
from .corners import CORNERS, Corner
from .registry import main_settings, scenario

MAX_RANK = 6

# A setting that is not a main one meets only this many corners.
_CORNERS_FOR_RARE_SETTINGS = 4

# Neighbouring corners are this many settings apart. It is prime to every number of rounds.
_STAGGER = MAIN_SETTINGS + 1


def small_cases(scope: Scope, seed: str) -> Iterator[tuple[Outline, Random]]:
    """Each corner with each main setting, and the sweeps spread among them.

    Any first few are varied, since a slow kernel gets no more. Each comes with its own generator.
    """
    settings, main = attributes.settings(scope), main_settings(scope)
    options = len(scope.op.attributes) + sum(input.optional for input in scope.op.inputs)
    rounds = min(max(len(settings), 4 + options), MAIN_SETTINGS)
    order: list[tuple[Corner | Outline, attributes.Setting]] = [
        (corner, main[(turn + at * _STAGGER) % rounds])
        for turn in range(rounds)
        for at, corner in enumerate(CORNERS)
    ]
    rare = product(settings[MAIN_SETTINGS:], CORNERS[:_CORNERS_FOR_RARE_SETTINGS])
    others: list[tuple[Corner | Outline, attributes.Setting]] = [(c, each) for each, c in rare]
    others += [(outline, {}) for outline in chain(*(sweep(scope) for sweep in _SWEEPS))]
    Random(0).shuffle(others)
    step = max(len(order) // len(others), 1) + 1
    for at, other in enumerate(others):
        order.insert(len(CORNERS) // 2 + at * step, other)
    for at, (source, setting) in enumerate(order):
        random = Random(f"{seed}/corner/{at}")
        outline = source.outline(random) if isinstance(source, Corner) else source
        yield outline.pinning(setting), random


def _default_flags(scope: Scope) -> attributes.Setting:
    return {each.name: each.default for each in scope.op.attributes if isinstance(each, Flag)}


@scenario("The index arithmetic is wrong for one axis of a tensor of high rank.")
def every_rank(scope: Scope) -> Iterator[Outline]:
    for rank in range(2, MAX_RANK + 1):
        for slot in range(rank):
            form = Form(rank, (3,), slot, along=True, least=1 + (rank < MAX_RANK), most=2)
            yield plain(form, pinned=_default_flags(scope))


@scenario("The sizes before and after the axis are confused, which equal sizes would hide.")
def every_axis(scope: Scope) -> Iterator[Outline]:
    axes = [a.name for a in scope.op.attributes if isinstance(a, Axis) and a.name in scope.free]
    for name, rank, direction in product(axes, (2, 3, 4), (1, -1)):
        form = Form(rank, (2, 3, 4, 5)[:rank][::direction], slot=0)
        yield from (plain(form, pinned=_default_flags(scope) | {name: at}) for at in range(rank))


@scenario("A square overflows before it is halved, or before its root is taken.")
def square_at_limit(_: Scope) -> list[Outline]:
    return [plain(Form(rank=1, least=2, most=3), "square_at_limit", relation="zero")] * 4


@scenario("A kernel is wrong at one length, just before, at or after a vector or block size.")
def every_length(_: Scope) -> Iterator[Outline]:
    ranks, fills = cycle((1, 2)), cycle(("periodic", "sparse", "periodic"))
    for at, length in enumerate(VECTOR_LENGTHS + LONG_LENGTHS):
        yield plain(Form(next(ranks), (length,), slot=at // 2, most=2), fill=next(fills))


@scenario("One kind of view is misread: transposed, sliced, reversed, repeated, padded or offset.")
def every_layout(_: Scope) -> Iterator[Outline]:
    for kind in layouts.KINDS:
        for target in layouts.TARGETS:
            form = Form(rank=2 if target == "all" else 3, least=2, most=3)
            yield plain(form, layouts=(kind,), layout_target=target)
        yield plain(Form(rank=1, least=3), layouts=(kind,))
        yield plain(Form(rank=2, lengths=(130, 67), most=2), layouts=(kind,))


@scenario("Axes are merged that a view of high rank does not hold side by side.")
def layout_at_high_rank(scope: Scope) -> Iterator[Outline]:
    pinned = _default_flags(scope) | attributes.settings(scope)[0]
    strided = [kind for kind in layouts.KINDS if kind not in ("shifted", "readonly")]
    for rank, kind in [*product([4], strided), (5, "permuted"), (6, "fortran")]:
        yield plain(Form(rank, least=2, most=2), layouts=(kind,), pinned=pinned)


@scenario("Two inputs at one address are taken to be equal, though their strides differ.")
def shared_buffer(scope: Scope) -> Iterator[Outline]:
    for broadcast in (False, True) * 3 if len(scope.op.floating) > 1 else ():
        yield plain(Form(2, (3, 3), least=3, most=3, broadcast=broadcast), layouts=("shared",))


@scenario("A real attribute is rounded to float32, or to the data's dtype.")
def inexact_attributes(_: Scope) -> Iterator[Outline]:
    for family in ("band", "thresholds", "normal", "spread") * 2:
        yield plain(Form(rank=1, least=4, most=6), family, inexact=True)


@scenario("A kernel switches method at some magnitude, and one method is wrong.")
def every_scale(_: Scope) -> Iterator[Outline]:
    scales = (-0.9, -0.7, -0.12, 0.06, 0.12, 0.17, 0.25, 0.44, 0.7, 0.9)
    for scale, family in product(scales, ("band", "offset")):
        yield plain(Form(rank=1, least=3), family, scale=scale)


_SWEEPS = (
    every_rank,
    every_axis,
    square_at_limit,
    every_length,
    every_layout,
    layout_at_high_rank,
    shared_buffer,
    inexact_attributes,
    every_scale,
)


def further_cases(scope: Scope, dtype: str) -> list[Iterator[Outline]]:
    """Small cases for particular dtypes and declarations, scenario by scenario."""
    narrow = [modest_values_squared(scope), range_in_16_bits(scope, dtype)]
    common = [several_empty_axes(scope), one_cotangent(scope), other_dtypes(scope, dtype)]
    common += [only_nans(scope), nan_in_each_input(scope), wholly_masked_row(scope)]
    last = [unaligned_start(scope), scaled_cotangent(scope), only_infinities(scope)]
    return [*common, *(narrow if dtype in ("float16", "bfloat16") else ()), *last]


@scenario("The elements before the first aligned address are lost, or counted twice.")
def unaligned_start(_: Scope) -> Iterator[Outline]:
    """Long enough for a vector loop, and short enough that one element shows in a sum."""
    for length in (67, 259):
        yield plain(Form(1, (length,), most=1), "narrow", layouts=("shifted",))


@scenario("A cotangent that loss scaling made large is clamped, or a small one is flushed.")
def scaled_cotangent(scope: Scope) -> Iterator[Outline]:
    for share in (0.2, -0.25) if scope.op.differentiable else ():  # Both are of ordinary range.
        yield plain(Form(2, least=3, most=4), "normal", grad_scale=share, pinned=_defaults(scope))


@scenario("A size is found by dividing by another that is zero as well.")
def several_empty_axes(_: Scope) -> Iterator[Outline]:
    for count, slot in product((2, 3), range(3)):
        yield plain(Form(3, (0,) * count, slot, most=3))


@scenario("The vector loop and the scalar loop over its remainder treat NaN differently.")
def only_nans(_: Scope) -> Iterator[Outline]:
    for length in (17, 37):
        yield plain(Form(1, (length,), most=1), plants=((nan, "everywhere"),))


@scenario("A running extreme starts from the largest finite number, where infinity is needed.")
def only_infinities(scope: Scope) -> Iterator[Outline]:
    for value in (-inf, inf):
        yield plain(Form(1, least=2), plants=((value, "everywhere"),), pinned=_defaults(scope))


@scenario("A row of nothing but -inf gives the wrong result, or spoils the rows beside it.")
def wholly_masked_row(scope: Scope) -> Iterator[Outline]:
    maskable = [input.name for input in scope.op.inputs if input.maskable]
    for name, form in product(maskable, (Form(2, least=2, most=3), Form(2, (37,), 1, most=3))):
        outline = plain(form, pinned=_defaults(scope), optional=True)
        yield replace(outline, plants=((-inf, "row"),), plant_target=name)


def _defaults(scope: Scope) -> attributes.Setting:
    """Of the attributes whose default suits any sizes."""
    apart = (a for a in scope.op.attributes if isinstance(a, Axis) or not a.follows_shapes)
    return {each.name: each.default for each in apart}


@scenario("The fast path for a call with no options loses a NaN in one of its inputs.")
def nan_in_each_input(scope: Scope) -> Iterator[Outline]:
    required = [i.name for i in scope.op.inputs if i.name in scope.op.floating and not i.optional]
    for name in required if len(required) > 1 else ():
        outline = plain(Form(2, least=2, most=2), pinned=_defaults(scope), optional=False)
        yield replace(outline, plants=((nan, "inside"),), plant_target=name)


@scenario("The gradient that flows through one of several outputs is dropped.")
def one_cotangent(scope: Scope) -> Iterator[Outline]:
    names = [name for name in scope.op.cotangents.values() if name in scope.free]
    for rank, name in product((2, 3), ["out_grad", *names] if names else []):
        yield plain(Form(rank, least=2), "normal", cotangents=(name,), optional=True)


def alternative_dtypes(scope: Scope, dtype: str) -> list[dict[str, str]]:
    """Each unusual dtype, after all of them together. Inputs with the same choices go together."""
    groups: dict[tuple[str | None, ...], list[str]] = {}
    for input in scope.op.inputs:
        if input.name in scope.free or not input.optional:
            groups.setdefault(input.dtypes, []).append(input.name)
    each = [
        dict.fromkeys(names, other or dtype)
        for (usual, *others), names in groups.items()
        for other in others
        if (other or dtype) != (usual or dtype)
    ]
    together = {name: other for one in reversed(each) for name, other in one.items()}
    return [together, *each] if len(together) > 1 else each


@scenario("An input of another allowed dtype is misread, or rounded to the call's dtype.")
def other_dtypes(scope: Scope, dtype: str) -> Iterator[Outline]:
    forms = (Form(2, least=2), Form(2, (37,), most=3), Form(3, least=2, most=3))
    for form, dtypes in product(forms, alternative_dtypes(scope, dtype)):
        yield plain(form, "normal", dtypes=dtypes, optional=True)


@scenario("A square, product or sum of values in the hundreds is held in float16, and overflows.")
def modest_values_squared(scope: Scope) -> Iterator[Outline]:
    for pinned, balance in product(attributes.settings(scope)[:3], (0, 1)):
        for form in (Form(1, most=1), Form(2, least=2, most=4)):
            yield plain(form, "narrow", binades=8, balance=balance, pinned=pinned)


@scenario("An intermediate is held in 16 bits, and leaves their range.")
def range_in_16_bits(scope: Scope, dtype: str) -> Iterator[Outline]:
    settings = attributes.settings(scope)[:3]
    forms = [Form(rank, least=2, most=3) for rank in (1, 2)]
    families = ("square_overflows", "square_underflows", "square_at_limit")
    for pinned, family, form in product(settings, families, forms):
        yield plain(form, family, pinned=pinned)
    subnormal = (0.75 * FORMATS[dtype].tiny, "last")
    for form in forms:  # Among small values, a subnormal one's quotients are normal.
        yield plain(form, binades=-4, plants=(subnormal,), pinned=settings[0])
