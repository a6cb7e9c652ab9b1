"""From wanted sizes to ones that the reference, the kernel and the cost of a case all allow."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ....reports.reasons import SizeRule
from ...model.domain import Domain
from ..calls import Sizes, axis_name
from ..learning.guard import Cost
from ..learning.signature import Signature
from ..learning.sizes import Dimension
from .draft import Draft

# What the reference may cost on an ordinary case, and on one that is about a long axis, or many.
ORDINARY = Cost(elements=1 << 18, work=1 << 21, steps=1500)
LONG = Cost(elements=1 << 21, work=1 << 24, steps=6000)
# An accelerator takes this many times the elements and the work in the same time.
_ACCELERATED = 16
# Constant axes can make even a small call cost more than those. A case may then cost this many
# times that call, which takes one dimension past 128.
_TIMES_SMALLEST = Cost(elements=8, work=40, steps=4)
_LONG_AXIS = 1000
_ATTEMPTS = 24


def cost_of(signature: Signature, most: Cost) -> Cost:
    times = _ACCELERATED if signature.example.device.type != "cpu" else 1
    elements, work, steps = most.elements * times, most.work, most.steps
    if signature.reference.fixed and (seen := signature.seen):
        elements = max(elements, _TIMES_SMALLEST.elements * seen.elements)
        work = max(work, _TIMES_SMALLEST.work * seen.work)
        steps = max(steps, _TIMES_SMALLEST.steps * seen.steps)
    return replace(most, elements=elements, work=work * times, steps=steps)


@dataclass
class Fitter:
    """`limits` are those that the kernel was seen to have. They may grow as cases are judged."""

    signature: Signature
    domain: Domain
    max_elements: int | None
    limits: list[SizeRule]
    _fitted: dict[object, Sizes | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        example, alignment = self.signature.example, self.domain.alignment
        self.space, self.rules = self.signature.space, list[SizeRule]()
        self.listed = {k: own for k, own in self.domain.accepts.items() if not isinstance(own, str)}
        for name, other in self.domain.accepts.items():
            self.rules += [SizeRule(name, "equal", other=other)] if isinstance(other, str) else []
        for name, tensor in example.tensors.items():  # Rows start on a multiple of the alignment.
            if tensor.ndim > 1 and (unit := alignment // tensor.itemsize) > 1:
                rule = SizeRule(axis_name(name, tensor.ndim - 1), "multiple", unit)
                self.rules += [rule] if rule.holds(example.sizes) else []
        # A workspace that the reference ignores may be just large enough for the example.
        self.has_workspace = any(map(self._is_workspace, self.signature.unread))
        if self.has_workspace:
            self.rules += [
                SizeRule(k, "at_most", n) for k, n in self.space.named(example.sizes).items()
            ]

    def _is_workspace(self, name: str) -> bool:
        tensor = self.signature.example.tensors[name]
        axes = [axis_name(name, at) for at, size in enumerate(tensor.shape) if size > 1]
        return bool(axes) and not any(map(self._follows_others, axes))

    def _follows_others(self, name: str) -> bool:
        dimension = self.space.dimension_of(name)
        tensors = {each.rpartition("_")[0] for each in dimension.members} if dimension else set()
        return bool(tensors - set(self.signature.unread))

    def accepts(self, sizes: Sizes) -> bool:
        """Whether the kernel takes these sizes, as far as is known."""
        is_listed = all(sizes[name] in own for name, own in self.listed.items() if name in sizes)
        return is_listed and all(rule.holds(sizes) for rule in (*self.rules, *self.limits))

    def exactly(self, sizes: Sizes, wanted: Sizes) -> Sizes | None:
        """These sizes with some changed, and those that go with them. None if that cannot be."""
        wanted = {k: size for k, size in wanted.items() if k in sizes}
        for dimension in self.space.dimensions:
            own = (k for k in wanted if self.space.dimension_of(k) is dimension)
            if name := next(own, None):
                size = wanted[name] * sizes[dimension.name] // sizes[name]
                sizes = self.space.resized(sizes, dimension, size)
        for name in (name for name in wanted if not self.space.dimension_of(name)):
            # A size of 1 in the example goes with the same axis of other tensors, if it can.
            alike = [
                k for k in self.signature.axes if sizes[k] == sizes[name] and k[-1] == name[-1]
            ]
            tried = ({**sizes, **dict.fromkeys([name, *x], wanted[name])} for x in (alike, ()))
            sizes = next((each for each in tried if self.signature.probe(each)), sizes)
        return sizes if all(sizes[name] == size for name, size in wanted.items()) else None

    def fitted(self, draft: Draft) -> Draft | None:
        if draft.sizes:
            return draft
        key = (*draft.wanted.items(), draft.focus, len(self.limits))
        if key not in self._fitted:
            self._fitted[key] = self._fit(dict(draft.wanted), draft.focus)
        sizes = self._fitted[key]
        return replace(draft, sizes=sizes) if sizes else None

    def is_small_enough(self, sizes: Sizes) -> bool:
        shapes = (self.signature.shape(name, sizes) for name in self.signature.example.tensors)
        return max(map(math.prod, shapes), default=0) <= (self.max_elements or math.inf)

    def _fit(self, wanted: dict[str, int], focus: Sequence[str]) -> Sizes | None:
        """Too costly, it halves the longest other dimension. Refused, it lengthens the shortest."""
        base = self.space.named(self.space.base)
        is_long = len(focus) > 2 or any(wanted[name] >= _LONG_AXIS for name in focus)
        most = cost_of(self.signature, LONG if is_long else ORDINARY)
        least = dict.fromkeys(wanted, 1)
        for _ in range(_ATTEMPTS * max(len(wanted), 1)):
            sizes = self.allowed(wanted)
            if sizes is None:
                return None
            fits = self.is_small_enough(sizes) and self.signature.affords(sizes, most)
            if fits:
                return sizes
            if fits is None:
                short = [name for name in wanted if sizes[name] < base[name] > least[name]]
                odd = [name for name in wanted if wanted[name] != base[name]]
                if not (
                    name := min(short or odd, key=lambda k: (k in focus, wanted[k]), default="")
                ):
                    return None
                wanted[name] = least[name] = (
                    min(2 * sizes[name], base[name]) if short else base[name]
                )
                continue
            spare = [name for name in wanted if wanted[name] > least[name]]
            if not (name := max(spare, key=lambda k: (k not in focus, wanted[k]), default="")):
                return None
            wanted[name] = max(
                wanted[name] // 2 | (wanted[name] > 3 and wanted[name] % 2), least[name]
            )
        return None

    def allowed(self, wanted: Mapping[str, int]) -> Sizes | None:
        space, sizes = self.space, self.space.base
        for dimension in space.dimensions:
            options = (
                space.resized(sizes, dimension, n) for n in self._near(sizes, dimension, wanted)
            )
            own = set(dimension.members)
            sizes = next((each for each in options if self._accepts_among(each, own)), sizes)
        for rule in (each for each in (*self.rules, *self.limits) if each.other in sizes):
            sizes = self.exactly(sizes, {rule.dimension: sizes[rule.other]}) or sizes
        sizes = self._with_room(sizes)
        return sizes if self.accepts(sizes) else None

    def _accepts_among(self, sizes: Sizes, names: set[str]) -> bool:
        return self.accepts({name: sizes[name] for name in names})

    def _near(self, sizes: Sizes, dimension: Dimension, wanted: Mapping[str, int]) -> Iterator[int]:
        """Sizes for a dimension: the one wanted, and then the nearest that each rule allows."""
        size = wanted.get(dimension.name, self.space.base[dimension.name])
        yield size
        for name in dimension.members:
            own = size * sizes[name] // sizes[dimension.name]
            rules = [each for each in (*self.rules, *self.limits) if each.dimension == name]
            for rule in sorted(rules, key=lambda each: each.relation != "at_most"):
                own = _nearest(
                    rule,
                    own,
                    min((r.size for r in rules if r.relation == "at_most"), default=math.inf),
                )
            if listed := self.listed.get(name):
                own = listed[min(bisect_left(listed, own), len(listed) - 1)]
            yield own * sizes[dimension.name] // sizes[name]
        yield self.space.given[dimension.name]

    def _with_room(self, sizes: Sizes) -> Sizes:
        """Enough keys for the queries, and enough places for indices that must be distinct."""
        for pair in self.signature.shorter:
            a, b = (self.signature.integers[name] for name in pair)
            if a.role == b.role == "segments" and a.bound(sizes) > b.bound(sizes):
                sizes = self.exactly(sizes, {a.limit[0]: b.bound(sizes)}) or sizes
        for name, known in self.signature.integers.items():
            growing = [each for k in known.limit if (each := self.space.dimension_of(k))]
            if known.role == "index" and growing:
                needed = known.needs(self.signature.shape(name, sizes))
                if (bound := known.bound(sizes)) < needed:
                    wanted = -(-sizes[growing[0].name] * needed // bound)
                    sizes = self.space.resized(sizes, growing[0], wanted)
        return sizes


def _nearest(rule: SizeRule, size: int, most: float) -> int:
    """The next size up that a rule allows, or the next down if that is past the most."""
    if rule.relation == "multiple":
        above = -(-size // rule.size) * rule.size
        return above if above <= most else above - rule.size
    if rule.relation == "power_of_two":
        above = 1 << (size - 1).bit_length()
        return above if above <= most else above // 2
    if rule.relation == "one_of":
        return next((each for each in rule.sizes if each >= size), rule.sizes[-1])
    return min(size, rule.size) if rule.relation == "at_most" else size
