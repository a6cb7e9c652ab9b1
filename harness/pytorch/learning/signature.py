"""All that is learnt about the calls that a reference takes, from one example."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, cached_property, partial
from itertools import permutations

import torch

from ..calls import Call, Scalar, Sizes, Tensors, axis_name
from ..choices import SizeMode
from ..oracle import aten
from ..reference import Reference
from . import integers, scalars
from .guard import Guard
from .probing import MOST_DRAWN, Prober, largest, not_finite, same
from .reals import DOMAINS, FRACTION, NEGATIVE, POSITIVE
from .sizes import SMALL, Group, Search, Space

# An input of this size that makes a result this many times larger is no term or factor of it.
_LARGE_INPUT, _EXPLOSION = 32.0, 2.0**24


class Signature(Prober):
    """`frozen` are sizes that must stay as they are. `seen` is what a small call showed."""

    def __init__(
        self,
        reference: Reference,
        example: Call,
        mode: SizeMode = "varied",
        frozen: frozenset[str] = frozenset(),
        written: Sequence[str] = (),
    ) -> None:
        super().__init__(reference, example, written)
        if mode != "given":
            self._learn_sizes(mode, frozen | reference.fixed)
        if self._is_neutral and self.integers and not self.probe(self.space.base):
            self._is_neutral, self._probes = False, {}  # It checks its integers, as by asserting.
            self.space = Space(example.sizes, example.sizes, frozenset(self.space.shifted))
            if mode != "given":
                self._learn_sizes(mode, frozen | reference.fixed)
        seen = self.probe(self.space.base)
        self.seen = seen if isinstance(seen, Guard) else None
        if self.seen:
            self._learn_limits()
            self._learn_gates(self.seen)
            self._learn_domains(self.seen)

    def _learn_sizes(self, mode: SizeMode, frozen: frozenset[str]) -> None:
        space = self.space
        names = [name for name in space.given if not self.is_built(name)]
        search = Search(
            space, self.probe, self.axes, self._widens, self._ignores, mode == "tied",
            self.reference.equal,
        )  # fmt: skip
        search.run(name for name in names if name not in frozen)
        if self.built:
            self._name_weights()

    def _weight_sizes(self, sizes: Sizes | None) -> Sizes:
        try:
            tensors = self.weights(sizes or {}, self.is_spared)
        except Exception:
            return {}
        return {axis_name(k, at): n for k, x in tensors.items() for at, n in enumerate(x.shape)}

    def _widens(self, sizes: Sizes, group: Group) -> bool:
        """A count of channels does. A window grows later axes, and a count of groups narrows."""
        if not self.built:
            return False
        before = self._weight_sizes(sizes)
        after = self._weight_sizes(self.space.scaled(sizes, group, Fraction(2)))
        moved = [name for name in after if after[name] != before.get(name)]
        is_window = self.space.given[group[0]] <= SMALL and any(int(k[-1]) > 1 for k in moved)
        return bool(moved) and not is_window and all(after[k] > before.get(k, 0) for k in moved)

    def _ignores(self, sizes: Sizes, group: Group) -> bool:
        doubled = self.space.scaled(sizes, group, Fraction(2))
        return same(self.probe(sizes), doubled and self.probe(doubled))

    def _name_weights(self) -> None:
        """A dimension of a built module may be called after the axis of a weight."""
        space = self.space
        space.base = {**space.base, **(before := self._weight_sizes(space.base))}
        for at, each in enumerate(space.dimensions):
            after = self._weight_sizes(space.scaled(space.base, each.members, Fraction(2)))
            own = [name for name in after if after[name] == 2 * before[name]]
            equal = (name for name in own if before[name] == space.base[each.name])
            name = each.name if each.name in self.axes else next(equal, each.name)
            space.dimensions[at] = replace(each, name=name, members=(*each.members, *own))

    def _learn_limits(self) -> None:
        space, sizes = self.space, self.space.base
        if not self._is_neutral or not self.integers:
            return
        for dimension in space.dimensions:  # With distinct sizes, a limit fits only one.
            for more in range(SMALL):
                larger = space.resized(sizes, dimension, sizes[dimension.name] + more)
                others = {n for k, n in larger.items() if k not in dimension.members}
                if {larger[dimension.name] + n for n in (-1, 0, 1)}.isdisjoint(others):
                    sizes = larger if isinstance(self.probe(larger), Guard) else sizes
                    break
        for name, known in self.integers.items():
            probe = cache(partial(self._filled, sizes, name))
            example = self.example_values(name).cpu()
            self.integers[name] = integers.with_limit(
                name, known, example, sizes, space.given, probe, bool(self.written)
            )

    def _filled(self, sizes: Sizes, name: str, value: int) -> Guard | None:
        filled = self.integers[name].neutral(self.shape(name, sizes), sizes, value)
        return self.varied(sizes, {name: filled})

    def _learn_gates(self, seen: Guard) -> None:
        """A decay, or its logarithm, keeps its range. Outside it, a recurrence grows endlessly."""
        usual = largest(seen)
        is_recurrent = bool(seen.operators & {"cumprod", "select", "unbind"})

        def explodes(name: str, sign: int) -> bool:
            sizes = self.roomy if is_recurrent else self.space.base
            filled = torch.full(self.shape(name, sizes), sign * _LARGE_INPUT)
            now = self.varied(sizes, {name: filled})
            return now is not None and largest(now) > _EXPLOSION * usual

        for name, known in self.reals.items() if usual < math.inf else ():
            low, high = known.span
            if known.fixed or known.is_constant or low < 0 < high or name in self.built:
                continue
            if high <= 0:
                domain = NEGATIVE if explodes(name, 1) else known.domain
            elif is_recurrent and high <= 1 and explodes(name, 1):
                domain = FRACTION
            else:
                domain = (
                    POSITIVE if "exp" in seen.operators and explodes(name, -1) else known.domain
                )
            self.reals[name] = replace(known, domain=domain)

    def _learn_domains(self, seen: Guard) -> None:
        base, generator = self.space.base, torch.Generator().manual_seed(0)
        free = [name for name, each in self.reals.items() if not each.fixed]
        if self.example.elements > MOST_DRAWN and base == self.space.given:
            self.reals |= {name: replace(self.reals[name], fixed=True) for name in free}
            return
        drawn = {k: 2 * torch.randn(self.shape(k, base), generator=generator) for k in free}
        for each in drawn.values():  # A tensor of a few elements must have both signs too.
            each.view(-1)[:2] = torch.tensor([-3.0, 3.0])[: each.numel()]

        def stays_finite(changes: Tensors) -> bool:
            now = self.varied(base, changes)
            return now is not None and not_finite(now) <= not_finite(seen)

        drawn = {name: self.reals[name].conformed(each) for name, each in drawn.items()}
        unbounded = [name for name in free if self.reals[name].domain == DOMAINS[0]]
        for name in unbounded if not stays_finite(drawn) else ():
            narrowed = (replace(self.reals[name], domain=domain) for domain in DOMAINS)
            fitting = (
                each for each in narrowed if stays_finite({name: each.conformed(drawn[name])})
            )
            self.reals[name] = next(fitting, replace(self.reals[name], fixed=True))
        names = seen.operators
        # An exponential alone may be a decay, which nobody masks.
        is_softmax = names & {*aten.SOFTMAXES, "logsumexp"} or {"exp"} < names & {
            "exp",
            "amax",
            "max",
        }
        for name in free if is_softmax or any("attention" in each for each in names) else ():
            masked = drawn[name].masked_fill(integers.hidden_run(drawn[name].shape, 0), -math.inf)
            now = self.varied(base, {name: masked})
            if not now or (now.hidden or 0) <= (seen.hidden or 0) or name in self.example.paths:
                continue
            has_nan = any(each.double().isnan().any() for each in now.results.values())
            if not has_nan and ("_log_softmax" in names or not not_finite(now)):
                self.reals[name] = replace(self.reals[name], maskable=True)

    @cached_property
    def unread(self) -> list[str]:
        """The floating-point tensors that the reference never looks at."""
        return [name for name in self.reals if self.seen and name not in self.seen.read]

    @cached_property
    def longest(self) -> dict[str, str]:
        """Integer scalars, such as `max_seqlen`, and the tensor whose longest length each is."""
        found = {}
        for scalar in (k for k in self.space.given if k in self.example.scalars):
            alike = [
                name
                for name, each in self.integers.items()
                if (each.role != "data" or each.cumulative) and each.role != "index"
                and int(each.pool.max()) == self.space.given[scalar] > 1
            ]  # fmt: skip
            if alike and not self.space.dimension_of(scalar):
                found[scalar] = max(alike, key=lambda name: name[-2:] == scalar[-2:])
        return found

    @cached_property
    def shorter(self) -> list[tuple[str, str]]:
        """Pairs of lengths, such as queries' and keys', where the first is never the longer."""
        lengths = {
            name: each.pool
            for name, each in self.integers.items()
            if each.role in ("segments", "length") or each.cumulative
        }
        pairs = permutations(lengths.items(), 2)
        return [(a, b) for (a, x), (b, y) in pairs if x.shape == y.shape and (x <= y).all()]

    @cached_property
    def settings(self) -> dict[str, list[Scalar]]:
        """The scalars that vary by themselves, each with its other values."""
        taken = {*self.example.paths, *self.longest, *self.reference.fixed}
        free = [
            k for k in self.example.scalars if k not in taken and not self.space.dimension_of(k)
        ]
        return scalars.settings(self, free if self.seen else [])
