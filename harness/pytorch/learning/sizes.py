"""Which sizes of an example can vary, and which must vary together, found by asking the reference.

A dimension is a set of sizes that can only be scaled together, such as the two inner axes of a
matrix product, or a width and its half. One size may be in two dimensions: heads times head size
is in both. A set counts only if the reference accepts it both halved and doubled, since a
reference that slices a table accepts any table that is too large.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from itertools import chain, combinations, islice

from ..calls import Sizes
from .guard import Guard

Group = tuple[str, ...]
# Groups that vary, each with the least share of its size by which it can. None if only by doubling.
Steps = dict[Group, Fraction | None]

# Sizes up to this are probed as they are. An integer this small may be a stride or an axis.
SMALL = 16
# Sizes to scale down to. None is so small that it broadcasts or makes a statistic degenerate.
_BASES = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
# An integer whose name has one of these equals a size only by chance.
TILING = ("block", "chunk", "tile", "window")
# Factors that make two sizes differ from each other and from the rest.
_APART = ((3, 5), (5, 3), (7, 5), (2, 4), (4, 2), (8, 4), (1, 2), (2, 1))
_SUBSETS_TRIED, _COMBINATIONS_TRIED, _MOST_COMBINED = 64, 400, 4


@dataclass(frozen=True)
class Dimension:
    """It is named after one of its `members`, whose size at the base is a multiple of `step`.

    One that is `doubling` takes only that size times a power of two.
    """

    name: str
    members: Group
    step: int
    doubling: bool = False


@dataclass
class Space:
    """The sizes that the reference accepts: those `given` in the example, and a small `base`.

    A tensor of offsets is one longer than its count of segments, so its size is `shifted`.
    `held` are the axes that could not vary.
    """

    given: Sizes
    base: Sizes
    shifted: frozenset[str] = frozenset()
    dimensions: list[Dimension] = field(default_factory=list)
    held: list[str] = field(default_factory=list)

    def net(self, sizes: Sizes, name: str) -> int:
        return sizes[name] - (name in self.shifted)

    def scaled(self, sizes: Sizes, group: Iterable[str], factor: Fraction) -> Sizes | None:
        changed = {k: self.net(sizes, k) * factor + (k in self.shifted) for k in group}
        if factor <= 0 or any(size.denominator != 1 for size in changed.values()):
            return None
        return {**sizes, **{name: int(size) for name, size in changed.items()}}

    def step(self, sizes: Sizes, dimension: Dimension) -> int:
        """Query heads step by the number of key heads, whatever that is now."""
        step = Fraction(dimension.step)
        for other in self.dimensions:
            if other is not dimension and dimension.name in other.members:
                step *= Fraction(self.net(sizes, other.name), self.net(self.base, other.name))
        return max(int(step), 1)

    def resized(self, sizes: Sizes, dimension: Dimension, wanted: int) -> Sizes:
        """The sizes with a dimension at `wanted`, or at the next size above that it can take."""
        step, now = self.step(sizes, dimension), self.net(sizes, dimension.name)
        count = max(-(-(wanted - (dimension.name in self.shifted)) // step), 1)
        count = 1 << (count - 1).bit_length() if dimension.doubling else count
        return self.scaled(sizes, dimension.members, Fraction(count * step, now)) or sizes

    def named(self, sizes: Sizes) -> dict[str, int]:
        return {each.name: sizes[each.name] for each in self.dimensions}

    def dimension_of(self, name: str) -> Dimension | None:
        holding = [each for each in self.dimensions if name in each.members]
        return min(holding, key=lambda each: (each.name != name, len(each.members)), default=None)


@dataclass
class Search:
    """`probe` runs the reference: it gives None for a refusal, and True for a call too large.

    `axes` are the sizes that are axes of tensors, and the others are integers. `widens` says
    whether doubling some integers only widens a module's weights, and `ignores` whether it changes
    no result. With `tied`, sizes that are equal in the example stay equal. Those in each of `equal`
    always do.
    """

    space: Space
    probe: Callable[[Sizes], Guard | bool | None]
    axes: Sequence[str]
    widens: Callable[[Sizes, Group], bool]
    ignores: Callable[[Sizes, Group], bool]
    tied: bool = False
    equal: Sequence[Sequence[str]] = ()

    def run(self, names: Iterable[str]) -> None:
        """Fill in the space, for the sizes of these names."""
        space, classes = self.space, dict[int, Group]()
        for name in names:
            if (size := space.net(space.given, name)) > 1:
                classes[size] = (*classes.get(size, ()), name)
        ordered = [classes[size] for size in sorted(classes, reverse=True)]
        loose = [each for each in ordered if not self._is_size(each)]
        sized = [each for each in ordered if each not in loose]
        whole = [each for each in sized if self._varies(each) and self._shrink(each)]
        free, stuck = list[Group](), list[Group]()
        for equals in sized:
            groups, rest = self._split(equals, equals in whole)
            free, stuck = free + groups, stuck + [rest] * bool(rest)
        steps = self._joined_unless_they_meet({x: self._step(x) for x in free if self._shrink(x)})
        found: Steps = {group: step for group, step in steps.items() if step}
        stuck += [group for group in steps if group not in found]
        if stuck:
            loose = [
                x for x in loose if space.given[x[0]] > 4 and not self._accepts(x, Fraction(2))
            ]
            found |= self._combined([*stuck, *loose], [*found])
        for group in (each for each in stuck if set(each).isdisjoint(chain(*found))):
            if self._is_size(group) and self._is_one_sided(group) and self._shrink(group):
                found[group] = self._step(group)
            else:
                space.held += [name for name in group if name in self.axes]
        self._name(self._joined_unless_they_meet(found))

    def _is_size(self, group: Group) -> bool:
        return any(name in self.axes for name in group) or self.widens(self.space.base, group)

    def _count(self, group: Group) -> int:
        return math.gcd(*(self.space.net(self.space.base, name) for name in group))

    def _probe(self, group: Group, factor: Fraction) -> Guard | bool | None:
        sizes = self.space.scaled(self.space.base, group, factor)
        return self.probe(sizes) if sizes else None

    def _accepts(self, group: Group, factor: Fraction) -> bool:
        return bool(self._probe(group, factor))

    def _lessens(self, group: Group) -> bool:
        count = self._count(group)
        return self._accepts(group, Fraction(count - 1, count) if count % 2 else Fraction(1, 2))

    def _varies(self, group: Group) -> bool:
        return self._lessens(group) and self._accepts(group, Fraction(2))

    def _is_one_sided(self, group: Group) -> bool:
        """Whether the example has the most that is valid, or the least with no table left over."""
        if self._lessens(group):
            return True
        before, after = (self._probe(group, Fraction(n)) for n in (1, 2))
        if not (isinstance(before, Guard) and isinstance(after, Guard)):
            return False
        return any(after.results[k].numel() > each.numel() for k, each in before.results.items())

    def _shrink(self, group: Group) -> bool:
        """Scale a group down, so that later probes are cheap. Always true."""
        count = self._count(group)
        if max(self.space.base[name] for name in group) > SMALL:
            halves = (count >> shift for shift in range(1, count.bit_length()))
            for smaller in sorted(n for n in {*_BASES, *halves} if _BASES[0] <= n < count):
                if self._accepts(group, factor := Fraction(smaller, count)):
                    self.space.base = self.space.scaled(self.space.base, group, factor) or {}
                    break
        return True

    def _step(self, group: Group) -> Fraction | None:
        """The least share of its size by which a group can grow again and again."""
        count = self._count(group)
        divisors = (n for n in range(1, min(count, 1 << 12) + 1) if count % n == 0)
        for step in (Fraction(n, count) for n in divisors):
            if all(self._accepts(group, 1 + n * step) for n in (1, 2, 3)):
                return step
        return None

    def _split(self, equals: Group, is_whole: bool) -> tuple[list[Group], Group]:
        """The groups among sizes that the example has equal, and those left that cannot vary."""
        if is_whole and self.tied:
            return [equals], ()
        found: list[Group] = []
        rest, stuck = list(equals), list[str]()
        while rest:
            subsets = (x for x in _subsets(rest) if self._keeps_equal(x))
            if group := next(filter(self._varies, subsets), None):
                found.append(group)
                rest = [name for name in rest if name not in group]
            else:
                stuck.append(rest.pop(0))
        if is_whole and stuck and not found:
            return [equals], ()
        groups = [group for group in found if self._is_size(group)]
        # An integer that equals a size without having to may be that size to a kernel.
        followers = [
            group
            for group in found
            if group not in groups
            and not any(word in group[0].lower() for word in TILING)
            and (self.space.given[group[0]] > SMALL or self.ignores(self.space.base, group))
        ]
        if groups and followers and not stuck:
            return [tuple(name for name in equals if name in chain(*groups, *followers))], ()
        return groups, tuple(stuck)

    def _keeps_equal(self, group: Group) -> bool:
        return all(set(each) <= set(group) or set(each).isdisjoint(group) for each in self.equal)

    def _joined_unless_they_meet(self, found: Steps) -> Steps:
        """Sizes that the example has equal vary apart only if some tensor has an axis of each.

        Scores have one of queries and one of keys. Otherwise the reference only happens to let the
        two differ, and a kernel reads just one of them.
        """
        joined: Steps = {}
        for group, step in found.items():
            other = next((each for each in joined if self._must_stay_equal(group, each)), None)
            if other is None:
                joined[group] = step
                continue
            a, b = self._equal_pair(group, other) or ("", "")
            factor = Fraction(
                self.space.net(self.space.base, b), self.space.net(self.space.base, a)
            )
            self.space.base = self.space.scaled(self.space.base, group, factor) or self.space.base
            del joined[other]
            joined[*other, *group] = self._step((*other, *group))
        return joined

    def _equal_pair(self, a: Group, b: Group) -> tuple[str, str] | None:
        size = partial(self.space.net, self.space.given)
        return next(((x, y) for x in a for y in b if size(x) == size(y)), None)

    def _must_stay_equal(self, a: Group, b: Group) -> bool:
        space, pair = self.space, self._equal_pair(a, b)
        tensors = [{k.rpartition("_")[0] for k in group if k in self.axes} for group in (a, b)]
        # A spec that names its axes has said which are equal.
        if pair is None or tensors[0] & tensors[1] or set(a) & set(b) or self.equal:
            return False
        for first, second in _APART:
            sizes = space.scaled(space.base, a, Fraction(first))
            if sizes := sizes and space.scaled(sizes, b, Fraction(second)):
                wanted = {space.net(sizes, name) for name in pair}
                others = {size for name, size in sizes.items() if name not in (*a, *b)}
                seen = len(wanted - others) == 2 and self.probe(sizes)
                if isinstance(seen, Guard):
                    return not any(wanted <= set(shape) for shape in seen.shapes)
        return True

    def _combined(self, stuck: Sequence[Group], free: Sequence[Group]) -> Steps:
        """Sets of unequal sizes that vary in proportion, smallest first."""
        found: Steps = {}
        sets = (combinations([*stuck, *free], n) for n in range(2, _MOST_COMBINED + 1))
        for chosen in islice(chain(*sets), _COMBINATIONS_TRIED):
            group, taken = tuple(chain(*chosen)), set(chain(*found))
            is_new = any(each in stuck and taken.isdisjoint(each) for each in chosen)
            if is_new and self._is_size(group) and self._varies(group):
                before = self.space.base
                if self._shrink(group) and (step := self._step(group)):
                    found[group] = step
                else:
                    self.space.base = before
        return found

    def _name(self, found: Steps) -> None:
        """Those that others depend on come first, so that sizes can be set in this order."""
        space, order = self.space, list(self.space.given)
        for group, share in found.items():
            others = set(chain(*(each for each in found if each != group)))
            name = min(group, key=lambda k: (k in others, k not in self.axes, order.index(k)))
            size = space.net(space.base, name)
            # An integer such as a group size, which no axis equals, keeps to powers of two.
            sizes = {space.given[each] for each in group if each in self.axes}
            is_setting = bool(sizes) and space.given[name] not in sizes
            step = size * share if share and not is_setting else size // (size & -size)
            space.dimensions.append(Dimension(name, group, int(step), not share or is_setting))
        names = [each.name for each in space.dimensions]
        space.dimensions.sort(
            key=lambda d: (-sum(name in d.members for name in names), order.index(d.name))
        )


def _subsets(names: Sequence[str]) -> Iterator[Group]:
    """Subsets that hold the first, smallest first, and then the likeliest of the larger."""
    first, *rest = names
    every = (subset for count in range(len(names)) for subset in combinations(rest, count))
    same_axis = tuple(name for name in rest if name[-1] == first[-1])
    for others in dict.fromkeys(chain(islice(every, _SUBSETS_TRIED), [same_axis, tuple(rest)])):
        yield (first, *others)
