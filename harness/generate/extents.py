"""Shapes for a case: small, empty, or long on either side of vector, block and grid sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from ...reference.axes import Axes, Extent, Stretch
from ...spec import Input, Size
from ...spec.attributes import Context, Scalar
from ...spec.shapes import ANY_AXES, BROADCAST_AXES, Pattern
from ..model.structure import Scope
from .dimensions import half
from .inputs import is_opaque
from .sizes import allowed, equal_to, fitted, interdependent

__all__ = [
    "DENSE_LIMIT", "LONG_LENGTHS", "VECTOR_LENGTHS", "Extents", "Form", "allowed", "draw", "stretch"
]  # fmt: skip

VECTOR_LENGTHS = (7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 37)
LONG_LENGTHS = (
    *(63, 64, 65, 100, 127, 128, 129, 255, 256, 257, 511, 512, 513, 1000, 1023, 1024, 1025),
    *(2047, 2049, 3001, 4095, 4096, 4097, 8191, 8193, 10007, 16385, 20011),
)
DENSE_LIMIT = 40  # In a small case, a longer axis is stretched where it can be.

# Primes that divide no 2**k or 2**16 - 1, so that an index off by a block reads another value.
_PERIODS = (7, 11, 13)
_SMALL_BUDGET = 36
_RANKS = (1, 1, 2, 2, 2, 3, 3, 4)
_TILES_IN_SMALL_CASE = (1, 1, 2, 3)
_ATTRIBUTE_DRAWS = 24  # To find attributes, such as a number of groups, that suit a user's shape.

# A dimension that must be stored whole is made this long where a longer one was asked for.
_WHOLE_LENGTHS = range(33, 70)
_BLOCKS = (4, 8, 16, 32, 64, 128, 256, 1024, 4096, 1000, 10_000, 1 << 16, 10**6, 1 << 20)


@dataclass(frozen=True)
class Form:
    """What is asked of a case's shapes. Whatever is None is drawn.

    `lengths` go to the dimensions from number `slot` on. The others are from `least` to `most`.
    `along` says whether an axis attribute names the first long dimension. Long ones are
    stretched unless `dense`, and `lookups` is how many indices go into a long table.

    `sizes` asks for several dimensions at once, by name, all stored whole. The axes of a run are
    "...0", "...1" and so on. Every size moves to the nearest one that is allowed.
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
    sizes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Extents:
    """The axes of each input. `attributes` are those on which a rule made some size depend."""

    axes: dict[str, Axes]
    dimensions: dict[str, Extent]
    long: tuple[Extent, ...]
    attributes: Mapping[str, Scalar] = field(default_factory=dict)


def draw(
    scope: Scope,
    present: Sequence[Input],
    form: Form,
    fill: str,
    random: Random,
    pinned: Mapping[str, Scalar] | None = None,
) -> Extents:
    """Axes for the inputs that are present, within the declaration's rules and ACCEPTS."""
    patterns = {input.name: random.choice(input.patterns) for input in present}
    named = [dim for p in patterns.values() for dim in p.before + p.after if isinstance(dim, str)]
    fixed = {
        attribute.of: attribute.default - attribute.plus
        for attribute in scope.op.attributes
        if isinstance(attribute, Size) and attribute.name not in scope.free
    }
    run = _run(scope, patterns, form, random)
    labels = [label for label in dict.fromkeys(run + named) if label not in fixed]

    wanted = _small_sizes(labels, form, bool(named), random) | fixed
    first = random.randrange(len(labels) or 1) if form.slot is None else form.slot
    long = {
        labels[(first + at) % len(labels)]: n for at, n in enumerate(form.lengths[: len(labels)])
    }
    stored_whole = _stored_whole(scope, present, patterns)
    for label, length in long.items():
        is_cut = length > DENSE_LIMIT and label in stored_whole
        wanted[label] = _WHOLE_LENGTHS[length % len(_WHOLE_LENGTHS)] if is_cut else length
    stretched = [] if form.dense else [label for label in long if label not in stored_whole]
    if any(long[label] > DENSE_LIMIT for label in stretched):
        lookups = _lookup_counts(present, patterns, [k for k in stretched if long[k] > DENSE_LIMIT])
        wanted |= dict.fromkeys(lookups, form.lookups or 8)
    wanted |= {label: size for label, size in form.sizes.items() if label in labels}
    leading = next((label for label in (*long, *form.sizes) if label in labels), "")
    given = max((s for s in scope.shapes if s.items() <= form.sizes.items()), key=len, default={})
    for _ in range(_ATTRIBUTE_DRAWS):
        attributes = _size_attributes(scope, random, pinned or {})
        near = _adjusted(scope, wanted, form, leading, random) | {
            name: size for name, size in given.items() if name in wanted
        }
        sizes = fitted(scope, near, attributes, leading, given)
        if not attributes or all(sizes.get(name, size) == size for name, size in given.items()):
            break

    extents: dict[str, Extent] = dict(sizes)
    for label in stretched:
        if min(long[label], sizes[label]) > DENSE_LIMIT and label not in form.sizes:
            extent = stretch(sizes[label], fill, len(form.lengths) > 1, random)
            extents |= dict.fromkeys(equal_to(scope, label), extent)

    whole = tuple(extents[label] for label in run)
    broadcasting = [name for name, p in patterns.items() if p.run == BROADCAST_AXES]
    own_runs = dict.fromkeys(broadcasting, whole)
    if (
        len(broadcasting) > 1
        and ANY_AXES not in scope.domain.accepts
        and (random.randrange(2) if form.broadcast is None else form.broadcast)
    ):
        own_runs = dict(zip(broadcasting, _shared(whole, len(broadcasting), random), strict=True))
    axes = {}
    for name, pattern in patterns.items():
        before, after = (
            tuple(extents[dim] if isinstance(dim, str) else dim for dim in part)
            for part in (pattern.before, pattern.after)
        )
        axes[name] = before + (own_runs.get(name, whole) if pattern.run else ()) + after
    dimensions = {name: extents[name] for name in named}
    return Extents(axes, dimensions, tuple(extents[label] for label in long), attributes)


def _run(scope: Scope, patterns: Mapping[str, Pattern], form: Form, random: Random) -> list[str]:
    """Labels for the axes that "..." stands for. In ACCEPTS, "..." gives how many there may be."""
    runs = [pattern for pattern in patterns.values() if pattern.run]
    own = max((len(pattern.before + pattern.after) for pattern in runs), default=0)
    rank = random.choice(_RANKS) if form.rank is None else form.rank
    count = sum(label.startswith(ANY_AXES) for label in form.sizes)
    if not count and (not form.sizes or form.rank is not None):
        count = max(rank - own, len(form.lengths) - own, 0)
    accepted = scope.domain.accepts.get(ANY_AXES, "")
    if not isinstance(accepted, str):
        count = min(accepted[: max(_RANKS) + count], key=lambda each: abs(each - count))
    return [f"{ANY_AXES}{at}" for at in range(count if runs else 0)]


def _small_sizes(labels: list[str], form: Form, named: bool, random: Random) -> dict[str, int]:
    sizes = dict.fromkeys(labels, 1)
    budget = _SMALL_BUDGET * form.least ** len(labels) if form.least > 1 else _SMALL_BUDGET
    budget = form.most if form.lengths and min(form.lengths) > 0 and not named else budget
    for label in random.sample(labels, len(labels)):
        sizes[label] = random.randint(form.least, max(min(form.most, budget), form.least))
        budget //= sizes[label]
    if len(labels) > 1 and random.choice((False, False, False, False, True)):
        sizes[labels[0]] = sizes[labels[-1]]  # A square hides a transposition from the shapes.
    return sizes


def _stored_whole(
    scope: Scope, present: Sequence[Input], patterns: Mapping[str, Pattern]
) -> set[str]:
    """The dimensions along which a repeated tile would break a rule on sizes or on values."""
    found = interdependent(scope)
    for input in present:
        pattern = patterns[input.name]
        dims = [*pattern.before, *pattern.after]
        if is_opaque(scope, input):
            found.update(map(str, dims))
        elif callable(input.indices):  # Its rows may repeat, but within one the order matters.
            found.update(map(str, pattern.before[1:]))
        if input.values and input.values.sums_to_one:
            found.update(map(str, dims[-1:]))
    return {member for name in found for member in equal_to(scope, name)}


def _size_attributes(
    scope: Scope, random: Random, pinned: Mapping[str, Scalar]
) -> dict[str, Scalar]:
    """The attributes that size rules mention, which must be known before the sizes are."""
    needed = {name for rules in scope.op.sizes for name in rules.needs}
    return {
        each.name: pinned.get(
            each.name, each.draw(random, Context()) if each.name in scope.free else each.default
        )
        for each in scope.op.attributes
        if each.name in needed
    }


def _adjusted(
    scope: Scope, wanted: dict[str, int], form: Form, leading: str, random: Random
) -> dict[str, int]:
    """The sizes with none past its `longest`, and in a small case one at a few of its tiles.

    Otherwise every small size would move to the same, smallest accepted one.
    """
    wanted = dict(wanted)
    for rules in scope.op.sizes:
        listed = scope.domain.accepts.get(rules.name)
        if isinstance(listed, tuple) and form.sizes.get(rules.name) in listed:
            continue  # A kernel may have code of its own for each size that it lists.
        while rules.longest and wanted.get(rules.name, 0) > rules.longest:
            wanted[rules.name] = half(wanted[rules.name])
    tiled = {
        name: sizes
        for name in wanted
        if name in scope.domain.accepts and name not in form.sizes
        if (sizes := allowed(scope, name)) and wanted[name] and wanted[name] not in sizes
        if wanted[name] <= DENSE_LIMIT
    }
    if tiled and wanted.get(leading, 0) <= DENSE_LIMIT:
        name = random.choice(list(tiled))
        smallest = [size for size in tiled[name][: len(_TILES_IN_SMALL_CASE)] if size] or [0]
        tiles = min(random.choice(_TILES_IN_SMALL_CASE), len(smallest))
        size = max(smallest[tiles - 1], wanted[name])
        wanted |= {member: size for member in equal_to(scope, name) if member in wanted}
    return wanted


def _lookup_counts(
    present: Sequence[Input], patterns: Mapping[str, Pattern], long: Sequence[str]
) -> set[str]:
    """Dimensions that count the lookups in a long table. More of them cost no memory."""
    beside_long = {
        dim
        for pattern in patterns.values()
        for dim in pattern.before + pattern.after
        if any(other in long for other in pattern.before + pattern.after)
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
    elif fill == "sparse":
        seams = [length // 2, *powers, *(length // size * size for size in _BLOCKS), *_BLOCKS]
        seams = sorted({seam for seam in seams if 0 < seam < length})
        if few or length <= 1 << 16:
            seams = spots.sample(seams, min(len(seams), 1 if few else 6))
        positions.update(seam + step for seam in [*seams, powers[-1]] for step in (-1, 0))
        extra = 0 if few else 3 if length <= 1 << 16 else 24
        positions.update([length - 2, powers[-1] + 1, *spots.sample(range(length), extra)])
    else:
        positions.add(powers[-1])
    period = spots.choice(_PERIODS[:1] if few else _PERIODS) if fill == "periodic" else 1
    return Stretch(length, period, tuple(sorted(at for at in positions if 0 <= at < length)))
