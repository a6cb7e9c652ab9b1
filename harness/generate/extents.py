"""Shapes for a case: small, empty, or long on either side of vector, block and grid sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from ...reference.axes import Axes, Extent, Stretch
from ...spec import Input, Size
from ...spec.shapes import BROADCAST_AXES, Pattern
from ..model.structure import Scope

VECTOR_LENGTHS = (7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 37)
LONG_LENGTHS = (
    *(63, 64, 65, 100, 127, 128, 129, 255, 256, 257, 511, 512, 513, 1000, 1023, 1024, 1025),
    *(2047, 2049, 3001, 4095, 4096, 4097, 8191, 8193, 10007, 16385, 20011),
)
DENSE_LIMIT = 40

# Primes that divide no 2**k or 2**16 - 1, so that an index off by a block reads another value.
_PERIODS = (7, 11, 13)
_SMALL_BUDGET = 36
_BLOCKS = (4, 8, 16, 32, 64, 128, 256, 1024, 4096, 1000, 10_000, 1 << 16, 10**6, 1 << 20)


@dataclass(frozen=True)
class Form:
    """What is asked of a case's shapes. Whatever is None is drawn.

    `lengths` go to the dimensions from number `slot` on. The others are from `least` to `most`.
    `along` says whether an axis attribute names the first long dimension. Long ones are
    stretched unless `dense`, and `lookups` is how many indices go into a long table.
    """

    rank: int | None = None
    lengths: tuple[int, ...] = ()
    slot: int | None = None
    along: bool | None = None
    least: int = 1
    most: int = 5
    broadcast: bool | None = None
    dense: bool = False
    lookups: int = 0


@dataclass(frozen=True)
class Extents:
    axes: dict[str, Axes]
    dimensions: dict[str, Extent]
    long: tuple[Extent, ...]


def draw(scope: Scope, present: Sequence[Input], form: Form, fill: str, random: Random) -> Extents:
    patterns = {input.name: random.choice(input.patterns) for input in present}
    named = [dim for p in patterns.values() for dim in p.before + p.after if isinstance(dim, str)]
    fixed: dict[str, Extent] = {
        attribute.of: attribute.default - attribute.plus
        for attribute in scope.op.attributes
        if isinstance(attribute, Size) and attribute.name not in scope.free
    }
    runs = [p for p in patterns.values() if p.run]
    own = max((len(p.before + p.after) for p in runs), default=0)
    rank = random.choice((1, 1, 2, 2, 2, 3, 3, 4)) if form.rank is None else form.rank
    run = [f"...{at}" for at in range(max(rank - own, len(form.lengths) - own, 0) if runs else 0)]
    labels = [label for label in dict.fromkeys(run + named) if label not in fixed]

    sizes = dict.fromkeys(labels, 1)
    budget = _SMALL_BUDGET * form.least ** len(labels) if form.least > 1 else _SMALL_BUDGET
    budget = form.most if form.lengths and min(form.lengths) > 0 and not named else budget
    for label in random.sample(labels, len(labels)):
        sizes[label] = random.randint(form.least, max(min(form.most, budget), form.least))
        budget //= sizes[label]
    if len(labels) > 1 and random.randrange(5) == 4:
        sizes[labels[0]] = sizes[labels[-1]]  # A square hides a transposition from the shapes.
    extents: dict[str, Extent] = {**sizes, **fixed}
    first = random.randrange(len(labels) or 1) if form.slot is None else form.slot
    # Within a row of drawn indices the order matters, so it is stored whole and kept short.
    ordered = {dim for i in present if callable(i.indices) for dim in patterns[i.name].before[1:]}
    long = []
    for at, length in enumerate(form.lengths[: len(labels)]):
        label = labels[(first + at) % len(labels)]
        extent: Extent = length
        if length > DENSE_LIMIT and label in ordered:
            extent = 33 + length % 37
        elif length > DENSE_LIMIT and not form.dense:
            extent = stretch(length, fill, len(form.lengths) > 1, random)
        extents[label] = extent
        long.append(extent)
    if any(isinstance(extent, Stretch) for extent in long):
        for label in _lookup_counts(present, patterns, extents):
            extents[label] = form.lookups or 8

    whole = tuple(extents[label] for label in run)
    broadcasting = [name for name, p in patterns.items() if p.run == BROADCAST_AXES]
    own_runs = dict.fromkeys(broadcasting, whole)
    if len(broadcasting) > 1 and (
        random.randrange(2) if form.broadcast is None else form.broadcast
    ):
        own_runs = dict(zip(broadcasting, _shared(whole, len(broadcasting), random), strict=True))
    axes = {}
    for name, pattern in patterns.items():
        before, after = (
            tuple(extents[dim] if isinstance(dim, str) else dim for dim in part)
            for part in (pattern.before, pattern.after)
        )
        axes[name] = before + (own_runs.get(name, whole) if pattern.run else ()) + after
    return Extents(axes, {name: extents[name] for name in named}, tuple(long))


def _lookup_counts(
    present: Sequence[Input], patterns: Mapping[str, Pattern], extents: Mapping[str, Extent]
) -> set[str]:
    """Dimensions that count the lookups in a long table. More of them cost no memory."""
    beside_long = {
        dim
        for pattern in patterns.values()
        for dim in pattern.before + pattern.after
        if any(isinstance(extents.get(str(d)), Stretch) for d in pattern.before + pattern.after)
    }
    leading = (patterns[input.name].before[:1] for input in present if input.indices is not None)
    return {dim for dims in leading for dim in dims if isinstance(dim, str)} - beside_long


def _shared(whole: Axes, count: int, random: Random) -> list[Axes]:
    """Shapes that broadcast to `whole`: one operand lacks some axes, or each lacks its own."""
    shapes = [list(whole) for _ in range(count)]
    lone, style = random.randrange(count), random.randrange(4)
    for at in range(len(whole)):
        if style == 0 or random.randrange(3):
            shapes[random.randrange(count) if style == 3 else lone][at] = 1
    while shapes[lone][:1] == [1] and random.randrange(4):
        del shapes[lone][0]
    return [tuple(shape) for shape in shapes]


def stretch(length: int, fill: str, few: bool, random: Random) -> Stretch:
    """A long axis with entries planted at its ends, at the seams of blocks and at random."""
    spots = Random(random.getrandbits(20))
    positions = {0, length - 1, spots.randrange(length)}
    powers = [1 << bits for bits in range(2, (length - 1).bit_length())]
    if fill == "window":
        seam = spots.choice([*powers[-3:], length - 8])
        positions.update(range(seam - 8, seam + 8))
    elif fill == "needles":
        seams = [length // 2, *powers, *(length // size * size for size in _BLOCKS), *_BLOCKS]
        seams = sorted({seam for seam in seams if 0 < seam < length})
        if few or length <= 1 << 16:
            seams = spots.sample(seams, min(len(seams), 1 if few else 6))
        positions.update(seam + step for seam in [*seams, powers[-1]] for step in (-1, 0))
        extra = 0 if few else 3 if length <= 1 << 16 else 24
        positions.update([length - 2, powers[-1] + 1, *spots.sample(range(length), extra)])
    else:
        positions.add(powers[-1])
    period = spots.choice(_PERIODS[:1] if few else _PERIODS) if fill == "tiles" else 1
    return Stretch(length, period, tuple(sorted(at for at in positions if 0 <= at < length)))
