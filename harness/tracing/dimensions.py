"""Finding which sizes of an example can vary and which must agree, by asking the reference.

A slot is one place that holds a size: an axis of an argument, an integer argument, or an integer
given to a module's constructor. A group is a set of slots that can only change together:
they are equal, or all multiples of the first.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, combinations, islice

Slot = tuple[str, int]
Group = tuple[Slot, ...]
Sizes = Mapping[Slot, int]
Accepts = Callable[[Sizes], bool]

UNBOUNDED = 1 << 40

# Sizes to scale down to. None is so small that it broadcasts or makes a statistic degenerate.
_SMALL = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
# A size that cannot vary is scaled down only if it is above this.
_LARGEST_HELD = 256
# A dimension that is valid at this size is taken to have no upper limit.
_FAR = 1 << 24
_LARGEST_ODD_STEP = 16
_SUBSETS_TRIED = 300
_MULTIPLES = ((6, 3), (5, 5), (3, 1), (1, 1))
_NOT_MULTIPLES = ((7, 3), (6, 4))


def changed(sizes: Sizes, group: Sequence[Slot], size: int) -> dict[Slot, int]:
    """The sizes with a group's first slot at `size`, and its others in proportion."""
    return {**sizes, **{slot: sizes[slot] * size // sizes[group[0]] for slot in group}}


def alike(slots: Iterable[Slot], key: Callable[[Slot], Hashable]) -> list[Group]:
    found: dict[Hashable, list[Slot]] = {}
    for slot in slots:
        found.setdefault(key(slot), []).append(slot)
    return [tuple(group) for group in found.values()]


def scaled_down(sizes: Sizes, groups: Sequence[Group], accepts: Accepts) -> Sizes:
    """Each group as small as it can be made, alone or else in proportion with the others."""
    for _ in range(2):  # One group may only shrink once another has.
        for group in sorted(groups, key=lambda each: -sizes[each[0]]):
            size = sizes[group[0]]
            halves = (size >> shift for shift in range(1, size.bit_length()))
            smaller = sorted(n for n in {*_SMALL, *halves} if _SMALL[0] <= n < size)
            attempts = (changed(sizes, group, each) for each in smaller)
            sizes = next(filter(accepts, attempts), sizes)
    return in_proportion(sizes, [slot for group in groups for slot in group], accepts)


def in_proportion(sizes: Sizes, slots: Sequence[Slot], accepts: Accepts) -> Sizes:
    """Halve large sizes together, which keeps relations such as one being twice another."""
    while max((sizes[slot] for slot in slots), default=0) > _LARGEST_HELD:
        halved = {slot: sizes[slot] // 2 for slot in slots if sizes[slot] > _LARGEST_HELD // 4}
        if not accepts({**sizes, **halved}):
            break
        sizes = {**sizes, **halved}
    return sizes


def groups_within(equal: Group, sizes: Sizes, accepts: Accepts) -> list[Group]:
    """Split slots of one size into the smallest groups that can change. Others are left out."""
    found, rest, size = [], list(equal), sizes[equal[0]]
    while rest:
        for group in _subsets(rest):
            if any(accepts(changed(sizes, group, other)) for other in _others(size)):
                found.append(group)
                rest = [slot for slot in rest if slot not in group]
                break
        else:
            del rest[0]
    return found


def proportional(stuck: Sequence[Group], sizes: Sizes, accepts: Accepts) -> list[Group]:
    """Join sets of equal slots that cannot change alone, such as a width and its half."""
    found: list[Group] = []
    rest = sorted(stuck, key=lambda equal: sizes[equal[0]])
    for count in range(2, len(rest) + 1):
        for chosen in islice(combinations(rest, count), _SUBSETS_TRIED):
            group = tuple(chain(*chosen))
            size, taken = sizes[group[0]], set(chain(*found))
            fits = taken.isdisjoint(group) and all(sizes[slot] % size == 0 for slot in group)
            if fits and accepts(changed(sizes, group, 2 * size)):
                found.append(group)
    return found


def is_multiple(group: Group, of: Group, sizes: Sizes, accepts: Accepts) -> bool:
    """Whether one group can be any multiple of another and nothing else, as grouped heads can."""

    def valid(pair: tuple[int, int]) -> bool:
        return accepts({**sizes, **dict.fromkeys(group, pair[0]), **dict.fromkeys(of, pair[1])})

    return not any(map(valid, _NOT_MULTIPLES)) and all(map(valid, _MULTIPLES))


def _others(size: int) -> Iterator[int]:
    """Doubling keeps divisibility. A size with an upper limit, such as a table's, can be halved."""
    yield 2 * size
    if size > _SMALL[0]:
        yield size // 2


def _subsets(slots: Sequence[Slot]) -> Iterator[Group]:
    """Subsets that hold the first slot, smallest first, and then the likeliest of the larger."""
    first, *rest = slots
    every = (subset for count in range(len(slots)) for subset in combinations(rest, count))
    same_axis = tuple(slot for slot in rest if slot[1] == first[1])
    for others in chain(islice(every, _SUBSETS_TRIED), [same_axis, tuple(rest)]):
        yield (first, *others)


def admitted(group: Group, sizes: Sizes, example: int, accepts: Accepts) -> Sequence[int]:
    """The sizes that a group can take while the others stay: a range, or else a few."""
    base = sizes[group[0]]

    def valid(size: int) -> bool:
        return accepts(changed(sizes, group, size))

    divisors = (n for n in range(1, base + 1) if base % n == 0)
    steps = sorted({*range(1, _LARGEST_ODD_STEP + 1), *divisors})
    step = next((s for s in steps if all(valid(base + n * s) for n in (1, 2, 3))), None)
    if step is None:
        doubled = (base << shift for shift in range(1, 13))
        return tuple(sorted({base, *filter(valid, {example, *doubled})}))
    below = _last(lambda n: valid(base - n * step), (base - 1) // step)
    if valid(base + _FAR * step):
        return range(base - below * step, UNBOUNDED, step)
    above = _last(lambda n: valid(base + n * step), _FAR)
    return range(base - below * step, base + above * step + 1, step)


def _last(holds: Callable[[int], bool], most: int) -> int:
    """The largest number up to `most` for which a test holds. It holds from 0 to there."""
    low, high = 0, 1
    while high <= most and holds(high):
        low, high = high, 2 * high
    high = min(high, most + 1)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
