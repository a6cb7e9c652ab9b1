"""The cases for one example, with those that reveal most for their cost first.

A new shape may cost a compilation, so a few shapes get most kinds of value and layout. The first
is ragged in every dimension and crosses tiles in as many as it can afford.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, combinations, cycle, islice, permutations, product, zip_longest
from random import Random
from typing import Any

import torch

from ...model.domain import Domain
from ...model.options import Effort
from ..calls import Scalar, Sizes
from ..learning.integers import ARRANGEMENTS
from ..learning.signature import Signature
from . import layouts, values
from .draft import Draft

# Just past a tile or several, by the rank of a dimension's size in the example.
_RAGGED = (259, 131, 67, 35, 19, 5, 3)
_ALIGNED = (256, 128, 64, 32, 16, 4, 2)
_TINY = (2, 3, 5, 7)
# Sizes for one dimension at a time. They leave each remainder that a vector of 4 or 8 can.
_ALONG = (1, 129, 1030, 17, 4100, 2, 33, 636)
# The numbers of heads or experts that kernels have paths of their own for.
_SPECIALISED = (128, 64, 256)
# A CUDA grid has at most 65,535 blocks along its second and third axes.
PAST_GRID = 65_539
# A dimension that is at most this in the example, such as a batch, stays small where others grow.
_FEW = 8
_RANDOM_CASES: dict[Effort, int] = {"quick": 12, "standard": 300, "deep": 3000}
_PAIRS: dict[Effort, int] = {"quick": 24, "standard": 120, "deep": 1000}

SENTENCES = {name: each[2] for name, each in values.SCENARIOS.items()} | {
    "example": "The example, as it was given.",
    "like_example": "The example's sizes, with other values.",
    "asked_shape": "Sizes that the user asked for.",
    "stored": "A case that failed before.",
    "structure": "Segments are empty, single or whole, and indices are at their limits.",
    "unread_memory": "Memory that the reference never reads holds NaN.",
    "mask": "A long run of hidden keys fills whole tiles.",
    values.INFINITIES: "Infinities like the example's meet, or fill other places.",
    "layout": "Strides or an offset are ignored.",
    "upstream": "The gradient that is sent back has strides of its own, or none.",
    "gradient_subset": "Only some inputs require a gradient.",
    "setting": "A scalar argument is ignored, or has a path of its own.",
    "repeated": "Something is kept from one call to the next.",
    "configuration": "A configuration that the autotuner does not choose today is wrong.",
    "one_dimension": "One dimension is 1, ends inside a tile, or is long.",
    "specialised": "A path for one particular size is wrong.",
    "past_grid": "An axis is longer than a grid of blocks can be.",
    "past_int32": "An offset overflows 32 bits.",
    "random": "Sizes, values and layouts are drawn together.",
    "nan": "An input holds a NaN.",
    "infinity": "An input holds an infinity.",
    "invalid": "The reference refuses the call.",
}


@dataclass
class Planner:
    """`wrt` are owed gradients, and only the scalars in `settings` vary.

    The example is `cheap` if more cases of its size are worth their time.
    """

    signature: Signature
    domain: Domain
    wrt: tuple[str, ...]
    settings: Mapping[str, Sequence[Scalar]]
    effort: Effort
    seed: int
    cheap: bool

    def __post_init__(self) -> None:
        signature, space = self.signature, self.signature.space
        self.random, self.given = Random(self.seed), space.named(space.given)
        self.ranked = sorted(self.given, key=lambda name: -self.given[name])
        own = [name for name in signature.example.tensors if name not in signature.example.paths]
        self.inputs = [k for k in own if k in signature.reals and not signature.reals[k].fixed]
        self.movable = own
        self.masks = [k for k in own if k in signature.reals and signature.reals[k].maskable]

    def drafts(self) -> list[Draft]:
        at_example: dict[str, Any] = {"sizes": self.signature.space.given, "asked": False}
        if not self.given:
            found = [*self.like_example(**at_example), *self._variations(**at_example)]
        else:
            first, second, aligned = (
                self._shape(_RAGGED), self._shape(_RAGGED, turned=True), self._shape(_ALIGNED)
            )  # fmt: skip
            variations, shapes = list(self._variations(wanted=first)), list(self._shapes())
            for at, each in enumerate(variations):  # Those for tiles' edges are made twice.
                other = (second, self._tiny(), aligned)[at % 3]
                shapes.insert(2 * at + 3, replace(each, wanted=other, seed=self._seed()))
            found = [*variations[:4], *shapes[:4], *variations[4:], *shapes[4:]]
            found[4:4] = self.like_example(**at_example) if self.cheap else ()
        return [*found, *(self._drawn() for _ in range(_RANDOM_CASES[self.effort]))]

    def like_example(self, scenario: str = "like_example", **where: Any) -> list[Draft]:
        """What the example's sizes get, and so do those that the user asks for."""
        masked = dict.fromkeys(self.masks[:1], "masked_start")
        return [
            self._draft(scenario, upstream="expanded", **where),
            self._draft(
                scenario, "normal_values", wrt=(), poisoned=True, integers="tiles", **where
            ),
            self._draft(scenario, values=self._values("large_values") | masked, **where),
        ]

    def not_finite(self) -> list[Draft]:
        where = {"wanted": self._tiny()} if self.given else {"sizes": self.signature.space.given}
        return [
            self._draft(kind, values={name: kind}, wrt=(), **where)
            for kind in values.NOT_FINITE
            for name in self.inputs[:3]
        ]

    def configurations(self, count: int) -> list[Draft]:
        """Each configuration of an autotuner, on a ragged shape."""
        where = (
            {"wanted": self._shape(_RAGGED)}
            if self.given
            else {"sizes": self.signature.space.given}
        )
        return [self._draft("configuration", configuration=at, **where) for at in range(count)]

    def _seed(self) -> int:
        return self.random.getrandbits(31)

    def _values(self, scenario: str, lead: int = 0) -> dict[str, str]:
        return values.assigned(scenario, self.inputs, lead) if scenario and self.inputs else {}

    def _draft(self, scenario: str, kinds: str = "", **fields: Any) -> Draft:
        usual: dict[str, Any] = {
            "values": self._values(kinds),
            "wrt": self.wrt,
            "seed": self._seed(),
        }
        return Draft(scenario=scenario, **usual | fields)

    def _shape(self, sizes: Sequence[int], turned: bool = False) -> dict[str, int]:
        many = [name for name in self.ranked if self.given[name] > _FEW] or self.ranked
        order = many[::-1] if turned else many
        found = dict(zip(order, chain(sizes, cycle(sizes[-2:])), strict=False))
        few = (name for name in self.ranked if name not in found)
        return found | dict(zip(few, cycle(sizes[-2:][:: 1 if turned else -1])))

    def _tiny(self) -> dict[str, int]:
        return {name: self.random.choice(_TINY) for name in self.ranked}

    def _laid_out(self, layout: str, names: Sequence[str]) -> dict[str, str]:
        tensors, written = self.signature.example.tensors, self.signature.written
        fitting = (name for name in names if layouts.suits(layout, tensors[name]))
        return {name: layout for name in fitting if layout != "broadcast" or name not in written}

    def _variations(self, **where: Any) -> Iterator[Draft]:
        """All that can vary at one shape, a little of each kind in turn."""
        draft, allowed = self._draft, layouts.allowed(self.domain)
        plain = [draft(name, name, **where) for name in values.SCENARIOS if self.inputs]
        others = (
            draft(name, values=self._values(name, lead), **where)
            for lead in range(1, min(len(self.inputs), 3))
            for name in ("huge_values", "sparse_values")
        )
        structured = [draft("unread_memory", poisoned=True, wrt=(), **where)] + [
            draft("structure", integers=each, poisoned=not self.wrt, **where)
            for each in (ARRANGEMENTS[1:] if self.signature.integers else ())
        ]
        masked = [
            draft("mask", values={name: kind}, **where)
            for kind in islice(values.MASKS, 4)
            for name in self.masks[:2]
        ]
        if infinite := [name for name in self.inputs if self.signature.reals[name].infinities]:
            kinds = dict.fromkeys(infinite, values.INFINITIES)
            masked.insert(0, draft(values.INFINITIES, values=kinds, wrt=(), **where))
        arranged = [
            draft("layout", kinds, layouts=own, upstream=layout, **where)
            for layout, kinds in zip(allowed, cycle(("", "huge_values", "", "far_negative")))
            if (own := self._laid_out(layout, self.movable))
        ]
        # With one tensor alone, a kernel cannot take one's strides for another's.
        arranged += [
            draft("layout", layouts=own, **where)
            for name, layout in zip(self.movable[:6], cycle(("padded", "transposed")))
            if layout in allowed
            and len(self.movable) > 1
            and (own := self._laid_out(layout, [name]))
        ]
        settings = [
            draft("setting", "large_values" * (at % 2), scalars={name: each}, **where)
            for name, own in self.settings.items()
            for at, each in enumerate(own)
        ]
        if any(each.pool.dtype == torch.bool for each in self.signature.integers.values()):
            # A flag such as `causal` may hide all that a random mask leaves of a row.
            settings += [replace(each, integers="most", seed=self._seed()) for each in settings[:2]]
        subsets = self.wrt if len(self.wrt) > 1 else ()
        backward = [draft("upstream", upstream="expanded", **where)] * bool(self.wrt) + [
            draft("gradient_subset", wrt=(name,), **where) for name in subsets[:4]
        ]
        repeated = [draft("repeated", repeated=True, **where)]
        groups = [*plain, *others], structured, masked, arranged, settings, backward, repeated
        return (each for turn in zip_longest(*groups) for each in turn if each)

    def _mixed(self, scenario: str, wanted: Sizes, focus: Sequence[str], **fields: Any) -> Draft:
        """A case at new sizes, with values and settings drawn for it."""
        random = self.random
        kinds = random.choice(["", "normal_values", random.choice(list(values.SCENARIOS))])
        own = self._values(kinds)
        if self.masks and random.random() < 0.2:
            own[random.choice(self.masks)] = random.choice(list(values.MASKS))
        changed = [name for name in self.settings if random.random() < 0.25]
        usual: dict[str, Any] = {
            "values": own,
            "scalars": {name: random.choice(self.settings[name]) for name in changed},
            "integers": random.choice(("random", *ARRANGEMENTS)),
            "wrt": self.wrt if random.random() < 0.8 else (),
            "wanted": wanted,
            "focus": tuple(focus),
        }
        return self._draft(scenario, **usual | fields)

    def _shapes(self) -> Iterator[Draft]:
        given, draft = self.given, self._draft
        # Past a tile in every dimension at once, for the corner where their edges meet.
        many = tuple(name for name in self.ranked if given[name] > _FEW)
        cube = self._tiny() | {name: _RAGGED[1] + 2 * at for at, name in enumerate(many)}
        yield draft("one_dimension", "normal_values", wanted=cube, focus=many)
        for size, name in product(_ALONG, self.ranked):
            wanted = (self._shape(_RAGGED) if size < _FEW else self._tiny()) | {name: size}
            yield self._mixed("one_dimension", wanted, [name])
            where: dict[str, Any] = {"wanted": wanted, "focus": (name,)}
            if size == 1:
                yield self._mixed("one_dimension", given | {name: 1}, [name])
            elif size > _ALIGNED[0] * 2:
                # Few terms show one that is lost, and many of one sign a sum that drifts.
                yield draft("sparse_values", "sparse_values", **where)
                yield draft("positive_values", "positive_values", upstream="expanded", **where)
                yield draft("late_peak", "late_peak", **where)
                yield draft("sloping_values", "sloping_values", **where)
                for each in self.masks[:1]:
                    yield draft("mask", values={each: "masked_start"}, **where)
        for one, long in islice(permutations(many, 2), _PAIRS[self.effort]):  # As in decoding.
            yield self._mixed("one_dimension", self._tiny() | {one: 1, long: _ALONG[2]}, [long])
        for name, more in product(self.ranked, (1, -1)):
            if given[name] + more > 1:
                yield self._mixed("specialised", {**given, name: given[name] + more}, [name])
        counts = [(k, n) for k, own in self.settings.items() for n in own[:3] if type(n) is int]
        for size, (at, name) in product(_SPECIALISED, enumerate(self.ranked)):
            for scalars in [{k: n} for k, n in counts] or [{}]:
                beside = given if at % 2 else self._tiny()
                yield self._mixed("specialised", {**beside, name: size}, [name], scalars=scalars)
        pairs = list(product(combinations(self.ranked, 2), product((1, *_SPECIALISED), repeat=2)))
        for names, sizes in self.random.sample(pairs, min(len(pairs), _PAIRS[self.effort])):
            wanted = self._tiny() | dict(zip(names, sizes, strict=True))
            yield self._mixed("specialised", wanted, names)
        for name in self.ranked:
            wanted = dict.fromkeys(given, 2) | {name: PAST_GRID}
            yield draft("past_grid", "normal_values", wanted=wanted, focus=(name,), integers="most")

    def _drawn(self) -> Draft:
        random = self.random
        wanted = {name: round(2 ** random.uniform(0, 9)) for name in self.ranked}
        layout = random.choice(["", *layouts.allowed(self.domain)])
        names = [name for name in self.movable if layout and random.random() < 0.6]
        return self._mixed(
            "random",
            wanted,
            random.sample(self.ranked, min(len(self.ranked), 1)),
            layouts=self._laid_out(layout, names),
            **({} if self.given else {"sizes": self.signature.space.given}),
        )
