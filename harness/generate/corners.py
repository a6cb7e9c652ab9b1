"""Recipes for the fixed cases: each hard feature of a tensor with each branch of the attributes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from random import Random

from ...spec import Axis, Flag
from ...spec.dtypes import FORMATS
from ..model.structure import Scope
from . import attributes, layouts
from .compose import Recipe
from .extents import LONG_LENGTHS, VECTOR_LENGTHS, Form

# Settings past this many meet only the first few features.
MAIN_SETTINGS = 12

Feature = Callable[[Random], Recipe]

_PLACES = ("first", "inside", "last")


def _row(random: Random) -> Form:
    return Form(rank=random.randint(1, 2), lengths=(random.randint(3, 6),), along=True, most=3)


def _vector(random: Random) -> Form:
    return Form(rank=random.randint(1, 3), lengths=(random.choice(VECTOR_LENGTHS),), most=3)


def _long(random: Random, along: bool | None = None) -> Form:
    rank = random.choice((1, 1, 2, 2, 3))
    return Form(rank=rank, lengths=(random.choice(LONG_LENGTHS),), along=along, most=3)


def _plane(random: Random) -> Form:
    sides = (random.choice((9, 17, 33, 65, 129, 257)), random.choice((64, 67, 130, 255)))
    return Form(rank=random.randint(2, 3), lengths=sides[:: random.choice((1, -1))], most=1)


def _plain(form: Form, family: str = "band", **more: object) -> Recipe:
    return replace(Recipe(form, family=family, scale=0.0, relation="none"), **more)  # type: ignore[arg-type]


def _planted(form: Callable[[Random], Form], *plants: tuple[float, str]) -> Feature:
    return lambda random: _plain(form(random), plants=plants)


def _family(*names: str, scale: float = 0.0) -> Feature:
    return lambda random: _plain(_row(random), random.choice(names), scale=scale)


def _related(relation: str, family: str) -> Feature:
    return lambda random: _plain(_row(random), family, relation=relation)


def _needles(random: Random) -> Recipe:
    spot = random.choice((None, "last", "last", "first"))
    return _plain(_long(random, along=True), fill="needles", spot=spot)


def _laid_out(random: Random) -> Recipe:
    small = Form(rank=random.choice((2, 2, 3, 3, 4)), least=2, most=3)
    form = random.choice((small, small, small, replace(_long(random), least=2)))
    kinds = tuple(random.sample(layouts.KINDS, random.choice((1, 2, 3))))
    return _plain(form, layouts=kinds, layout_target=random.choice(layouts.TARGETS))


def _long_along(random: Random) -> Form:
    return _long(random, along=True)


def _infinite(random: Random) -> Recipe:
    plants = tuple((random.choice((math.inf, -math.inf)), at) for at in random.sample(_PLACES, 2))
    form = random.choice((_row, _row, _vector, _long_along))(random)
    return _plain(form, plants=plants[: random.randint(1, 2)])


def _nan_beside(value: float) -> Feature:
    def feature(random: Random) -> Recipe:
        a, b = random.sample(_PLACES, 2)
        return _plain(_row(random), plants=((value, a), (math.nan, b)))

    return feature


def _far_out(against: bool) -> Feature:
    """An out_grad far from 1 as well, so that its quotient or product with the input overflows."""

    def feature(random: Random) -> Recipe:
        family, way = random.choice((("huge", 1), ("tiny", -1)))
        return _plain(_row(random), family, grad_scale=0.6 * (-way if against else way))

    return feature


FEATURES: tuple[Feature, ...] = (
    lambda random: _plain(Form(least=2), "normal"),
    _family("narrow"),
    _family("band", "spread", scale=0.1),
    _family("sparse"),
    _planted(_row, (math.nan, "first")),
    _family("huge"),
    _family("ties"),
    _needles,
    _laid_out,
    lambda random: _plain(Form(lengths=(0,), along=True)),
    _family("landmarks"),
    lambda random: _plain(Form(rank=0, most=1)),
    _family("tiny"),
    _infinite,
    lambda random: _plain(Form(2, least=3, most=3), plants=((-math.inf, random.choice(_PLACES)),)),
    _family("subnormal"),
    lambda random: _plain(_long(random), "normal"),
    _family("zeros"),
    lambda random: _plain(_vector(random), "normal"),
    _family("band", scale=-0.2),
    _related("at_landmark", "grid"),
    _planted(_row, (math.nan, "inside")),
    _planted(_row, (math.nan, "last")),
    lambda random: _planted(_long_along, (math.nan, random.choice(_PLACES[::2])))(random),
    _planted(_long_along, (math.nan, "inside")),
    lambda random: _planted(_vector, (math.nan, random.choice(_PLACES)))(random),
    _nan_beside(math.inf),
    _family("band", scale=0.44),
    _family("band", scale=-0.44),
    _family("band", scale=0.3),
    _family("band", scale=-0.85),
    _family("negative", "positive", "ascending"),
    _family("offset", "close"),
    _related("near", "band"),
    lambda random: _related(random.choice(("equal", "partly_equal")), "band")(random),
    _family("top", "extremes"),
    _family("bottom", "anything"),
    _family("traces"),
    _nan_beside(0.0),
    lambda random: _plain(_row(random), "zeros", plants=tuple((math.nan, at) for at in _PLACES)),
    lambda _: _plain(Form(2, (12,), 0, most=2), binades=3, balance=1, optional=True),
    _far_out(against=True),
    _far_out(against=False),
    lambda random: _plain(_row(random), plants=((random.choice((1, -1)) * math.inf, "all"),)),
    lambda random: _plain(Form(rank=random.randint(2, 3), lengths=(0,), along=False)),
    lambda random: _plain(Form(rank=random.randint(1, 2), lengths=(1,), along=True)),
    lambda random: _plain(Form(rank=random.randint(3, 6), most=3, broadcast=True), "normal"),
    lambda random: _plain(_plane(random), fill=random.choice(("tiles", "tiles", "needles"))),
    lambda random: _plain(
        _long_along(random), random.choice(("huge", "tiny", "ties")), fill="needles"
    ),
    lambda random: _plain(_long_along(random), "integers", fill="window"),
    lambda random: _plain(replace(_long_along(random), broadcast=False), "offset", relation="near"),
    lambda random: _plain(_long(random), random.choice(("landmarks", "sparse", "ties", "close"))),
)


def recipes(scope: Scope, seed: str) -> Iterator[tuple[Recipe, Random]]:
    """Any first few of these are varied, since a slow target gets no more."""
    branches = attributes.settings(scope)
    main = (branches * MAIN_SETTINGS)[:MAIN_SETTINGS]
    options = len(scope.op.attributes) + sum(input.optional for input in scope.op.inputs)
    rounds = min(max(len(branches), 4 + options), MAIN_SETTINGS)
    pairs = [
        (feature, main[(turn + at * 13) % rounds])
        for turn in range(rounds)
        for at, feature in enumerate(FEATURES)
    ]
    extra = [(feature, rare) for rare in branches[MAIN_SETTINGS:] for feature in FEATURES[:4]]
    rest = [*extra, *((feature, {}) for feature in _sweeps(scope))]
    Random(0).shuffle(rest)
    step = max(len(pairs) // len(rest), 1)
    for at, pair in enumerate(rest):
        pairs.insert(len(FEATURES) // 2 + at * (step + 1), pair)
    for at, (feature, pinned) in enumerate(pairs):
        random = Random(f"{seed}/corner/{at}")
        recipe = feature(random)
        yield replace(recipe, pinned=pinned | recipe.pinned), random


def far_from_one(scope: Scope, dtype: str) -> Iterator[Recipe]:
    """For 16-bit dtypes, whose few cases must still strain the range of the likeliest branches."""
    for pinned, family in product(attributes.settings(scope)[:3], ("huge", "tiny", "root")):
        for rank in (1, 2):
            yield _plain(Form(rank, least=2, most=3), family, pinned=pinned)
    trace, first = (0.75 * FORMATS[dtype].tiny, "last"), attributes.settings(scope)[0]
    for rank in (1, 2):  # Among small values, a subnormal one's quotients are normal.
        yield _plain(Form(rank, least=2, most=3), binades=-4, plants=(trace,), pinned=first)


def _sweeps(scope: Scope) -> Iterator[Feature]:
    """Every rank, length and layout, and attributes that float32 cannot hold."""

    def fixed(recipe: Recipe) -> Feature:
        return lambda _: recipe

    usual: attributes.Setting = {
        a.name: a.default for a in scope.op.attributes if isinstance(a, Flag)
    }
    for rank in range(2, 7):
        for slot in range(rank):
            form = Form(
                rank=rank, lengths=(3,), slot=slot, along=True, least=1 + (rank < 6), most=2
            )
            yield fixed(_plain(form, pinned=usual))
    for axis in (
        a.name for a in scope.op.attributes if isinstance(a, Axis) and a.name in scope.free
    ):
        for rank, way in product((2, 3, 4), (1, -1)):
            form = Form(rank, (2, 3, 4, 5)[:rank][::way], slot=0)
            yield from (fixed(_plain(form, pinned=usual | {axis: at})) for at in range(rank))
    for _ in range(4):
        yield fixed(_plain(Form(rank=1, least=2, most=3), "root", relation="zero"))
    for at, length in enumerate(VECTOR_LENGTHS + LONG_LENGTHS):
        form = Form(rank=1 + at % 2, lengths=(length,), slot=at // 2, most=2)
        yield fixed(_plain(form, fill=("tiles", "needles", "tiles")[at % 3]))
    for kind in layouts.KINDS:
        for target in layouts.TARGETS:
            form = Form(rank=2 if target == "all" else 3, least=2, most=3)
            yield fixed(_plain(form, layouts=(kind,), layout_target=target))
        yield fixed(_plain(Form(rank=1, least=3), layouts=(kind,)))
        yield fixed(_plain(Form(rank=2, lengths=(130, 67), most=2), layouts=(kind,)))
    plainest = usual | attributes.settings(scope)[0]
    for rank, kind in [*product([4], layouts.KINDS[:6]), (5, "permuted"), (6, "fortran")]:
        yield fixed(_plain(Form(rank, least=2, most=2), layouts=(kind,), pinned=plainest))
    for turn in range(6 * (len(scope.op.floating) > 1)):
        form = Form(rank=2, lengths=(3, 3), least=3, most=3, broadcast=turn % 2 == 1)
        yield fixed(_plain(form, layouts=("shared",)))
    for family in ("band", "landmarks", "normal", "spread") * 2:
        yield fixed(_plain(Form(rank=1, least=4, most=6), family, inexact=True))
    for scale in (-0.9, -0.7, -0.12, 0.06, 0.12, 0.17, 0.25, 0.44, 0.7, 0.9):
        for family in ("band", "offset"):
            yield fixed(_plain(Form(rank=1, least=3), family, scale=scale))
