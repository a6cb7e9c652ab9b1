"""All that is learnt about the calls that a reference takes, from one example."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import astuple, replace
from fractions import Fraction
from functools import cached_property
from itertools import permutations

import torch
from torch import Tensor

from ..calls import Call, Scalar, Sizes, Tensors, axis_name, is_real
from ..choices import SizeMode
from ..memory import identical, is_out_of_memory, within_free_memory
from ..oracle import aten
from ..reference import Reference
from . import integers
from .guard import Cost, Guard, TooLargeError, guarded
from .reals import DOMAINS, Reals
from .sizes import SMALL, Group, Search, Space
from .sparing import MOST_ALLOCATED, Sparing

# A probe may always cost this much, or this many times what the example at half a size does.
_PROBE = Cost(elements=1 << 24, work=1 << 28, steps=1 << 15, seconds=20.0)
_TIMES_EXAMPLE = 5
_UNLIMITED = Cost(math.inf, math.inf, math.inf, math.inf)
# A larger tensor of a probe is constant, since drawing it would take longer than the reference.
_MOST_DRAWN = 1 << 18
_AXIS_NAMES = ("dim", "axis", "dim0", "dim1", "axis0", "axis1")
# Counts that kernels specialise on, such as the k of a top-k.
_USUAL_COUNTS = (8, 1, 2)
# A real scalar below this is an epsilon, which only shows when it is as large as the second.
_EPSILON, _LARGE_EPSILON = 1e-3, 0.125


class Signature:
    """`frozen` are sizes that must stay as they are, and `written` the reference's outputs."""

    def __init__(
        self,
        reference: Reference,
        example: Call,
        mode: SizeMode = "varied",
        frozen: frozenset[str] = frozenset(),
        written: Sequence[str] = (),
    ) -> None:
        self.reference, self.example, self.written = reference, example, written
        self.is_spared = any(each.is_meta for each in example.tensors.values())
        self.built = {k for k in example.tensors if k in example.paths and reference.weights}
        values = {name: self._values(name) for name in example.tensors}
        self.reals = {name: Reals.of(x) for name, x in values.items() if is_real(x)}
        self.integers = {
            name: integers.from_example(name, x.cpu(), example.tensors)
            for name, x in values.items()
            if name not in self.reals
        }
        shifted = (axis_name(name, 0) for name, each in self.integers.items() if each.cumulative)
        self.space = Space(example.sizes, example.sizes, frozenset(shifted))
        self.axes = [k for k in example.sizes if k not in example.scalars and not self._is_built(k)]
        self._probes: dict[object, Guard | bool | None] = {}
        self.results: dict[object, Tensors] = {}  # Their shapes, by a call's sizes and scalars.
        self._costs: dict[object, bool | None] = {}
        self._ranks: list[int] | None = None
        self._is_neutral, self._most = True, _PROBE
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
            self._learn_domains(self.seen)

    def _values(self, name: str) -> Tensor:
        tensor = self.example.tensors[name]
        if not tensor.is_meta:
            return tensor.detach()
        drawn = torch.randn(SMALL, SMALL, generator=torch.Generator().manual_seed(0))
        usual = drawn if is_real(tensor) else torch.arange(SMALL).view(1, -1).to(tensor.dtype)
        return self.reference.samples.get(name, usual).reshape(1, -1)

    def _is_built(self, size: str) -> bool:
        return size.rpartition("_")[0] in self.built

    def shape(self, name: str, sizes: Sizes) -> list[int]:
        return [sizes[axis_name(name, at)] for at in range(self.example.tensors[name].ndim)]

    def scalars(self, sizes: Sizes) -> dict[str, Scalar]:
        return {name: sizes.get(name, value) for name, value in self.example.scalars.items()}

    def weights(self, sizes: Sizes, spared: bool = False) -> Tensors:
        """Those of a module that is built for these sizes."""
        return self.reference.weights(self.scalars(sizes), spared) if self.reference.weights else {}

    def placed(self, name: str, values: Tensor) -> Tensor:
        """Values in a tensor's dtype and on its device. fp8 would make NaN of those too large."""
        like = self.example.tensors[name]
        if like.is_floating_point() and like.element_size() == 1 < values.element_size():
            values = values.clamp(torch.finfo(like.dtype).min, torch.finfo(like.dtype).max)
        device = self.example.device if like.is_meta else like.device
        return values.to(values.device if values.is_meta else device, like.dtype)

    def _plain_call(self, sizes: Sizes, is_meta: bool) -> Call:
        generator, tensors = (
            torch.Generator().manual_seed(0),
            {k: self.placed(k, x) for k, x in self.weights(sizes, is_meta).items()},
        )
        tensors |= self.reference.draw(sizes, 0) if self.reference.draw and not is_meta else {}
        for name in (name for name in self.example.tensors if name not in tensors):
            shape = self.shape(name, sizes)
            if is_meta and name in self.reals:
                values = torch.empty(shape, device="meta")
            elif name in self.integers and self._is_neutral:
                values = self.integers[name].neutral(shape, sizes)
            elif name in self.integers:
                own = self._values(name).flatten().cpu()
                values = own[torch.arange(math.prod(shape)) % len(own)].view(shape)
            elif math.prod(shape) > _MOST_DRAWN:
                values = self.placed(name, self.reals[name].pool[:1]).expand(shape).contiguous()
            else:
                values = self.reals[name].resampled(shape, generator)
                if self.reals[name].is_constant and not self.reals[name].span[0]:
                    values = torch.rand(shape, generator=generator)
            tensors[name] = self.placed(name, values)
        tensors = {
            k: tensors[k].clone() if k in self.built else tensors[k] for k in self.example.tensors
        }
        return replace(self.example.forward_only(), tensors=tensors, scalars=self.scalars(sizes))

    def probe(self, sizes: Sizes) -> Guard | bool | None:
        """What the reference does at these sizes. None if it refuses, and True if it costs much."""
        if (key := tuple(sizes.values())) not in self._probes:
            self._probes[key] = seen = self._probed(sizes)
            if isinstance(seen, Guard):  # Large results would add up.
                small = {k: x for k, x in seen.results.items() if x.numel() <= _MOST_DRAWN}
                seen.results = {k: small.get(k, x.to("meta")) for k, x in seen.results.items()}
        return self._probes[key]

    def _probed(self, sizes: Sizes) -> Guard | bool | None:
        inputs = (name for name in self.example.tensors if name not in self.built)
        largest = max((math.prod(self.shape(name, sizes)) for name in inputs), default=0)
        is_within = all(size <= self.space.given[name] for name, size in sizes.items())
        # The example has run, so a call within its sizes may cost what it likes.
        most = _UNLIMITED if is_within and not self.is_spared else self._most
        try:
            weights = self.weights(sizes, True).values() if self.is_spared else ()
            if largest <= min(most.elements, MOST_ALLOCATED if self.is_spared else math.inf):
                limited = within_free_memory() if largest > _MOST_DRAWN else nullcontext()
                with suppress(TooLargeError), limited:
                    if not any(each.is_meta for each in weights):
                        seen = self._ran(self._plain_call(sizes, False), most)
                        self._most = _grown(self._most, seen) if seen and is_within else self._most
                        return seen
            if not self.is_spared:
                return True
            call = self._plain_call(sizes, True)
            with Sparing():
                return self._ran(call, self._most)
        except Exception as error:
            return isinstance(error, TooLargeError) or is_out_of_memory(error) or None

    def _ran(self, call: Call, most: Cost) -> Guard | None:
        is_meta = any(each.is_meta for each in call.tensors.values())
        if not (is_meta or self.reference.admits(call)):
            return None
        seen = guarded(
            self.reference.program, call, most, call.elements <= _MOST_DRAWN and not is_meta
        )
        seen.results |= {name: call.tensors[name] for name in self.written}
        return seen if self.is_like_example(seen.results) else None

    def is_like_example(self, results: Tensors) -> bool:
        """A size at which a result is empty, or at which `squeeze` drops an axis, is left out."""
        ranks = [each.ndim for name, each in results.items() if name not in self.written]
        self._ranks = ranks if self._ranks is None else self._ranks
        return ranks == self._ranks and any(map(torch.numel, results.values()))

    def _varied(
        self, sizes: Sizes, tensors: Tensors | None = None, **scalars: Scalar
    ) -> Guard | None:
        """The reference on the plain call of these sizes, with some of its values changed."""
        try:
            call = self._plain_call(sizes, False)
            changes = {name: self.placed(name, each) for name, each in (tensors or {}).items()}
            return self._ran(
                replace(call.with_tensors(changes), scalars={**call.scalars, **scalars}), self._most
            )
        except Exception:
            return None

    def _learn_sizes(self, mode: SizeMode, frozen: frozenset[str]) -> None:
        space = self.space
        names = [name for name in space.given if not self._is_built(name)]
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
        return _same(self.probe(sizes), doubled and self.probe(doubled))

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
            probes: dict[int, Guard | None] = {}

            def probe(
                value: int, name: str = name, probes: dict[int, Guard | None] = probes
            ) -> Guard | None:
                if value not in probes:
                    filled = self.integers[name].neutral(self.shape(name, sizes), sizes, value)
                    probes[value] = self._varied(sizes, {name: filled})
                return probes[value]

            example = self._values(name).cpu()
            self.integers[name] = integers.with_limit(
                name, known, example, sizes, space.given, probe
            )

    def _learn_domains(self, seen: Guard) -> None:
        base, generator = self.space.base, torch.Generator().manual_seed(0)
        free = [name for name, each in self.reals.items() if not each.fixed]
        if self.example.elements > _MOST_DRAWN and base == self.space.given:
            self.reals |= {name: replace(self.reals[name], fixed=True) for name in free}
            return
        drawn = {k: 2 * torch.randn(self.shape(k, base), generator=generator) for k in free}
        for each in drawn.values():  # A tensor of a few elements must have both signs too.
            each.view(-1)[:2] = torch.tensor([-3.0, 3.0])[: each.numel()]

        def stays_finite(changes: Tensors) -> bool:
            now = self._varied(base, changes)
            return now is not None and _not_finite(now) <= _not_finite(seen)

        for name in free if not stays_finite(drawn) else ():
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
            now = self._varied(base, {name: masked})
            if not now or (now.hidden or 0) <= (seen.hidden or 0) or name in self.example.paths:
                continue
            has_nan = any(each.double().isnan().any() for each in now.results.values())
            if not has_nan and ("_log_softmax" in names or not _not_finite(now)):
                self.reals[name] = replace(self.reals[name], maskable=True)

    def affords(self, sizes: Sizes, most: Cost) -> bool | None:
        """Whether a call of these sizes costs at most this. None if the reference refuses it."""
        if (key := (most, *sizes.values())) not in self._costs:
            self._costs[key] = self._affords(sizes, most)
        return self._costs[key]

    def _affords(self, sizes: Sizes, most: Cost) -> bool | None:
        inputs = (name for name in self.example.tensors if name not in self.built)
        if any(math.prod(self.shape(name, sizes)) > most.elements for name in inputs):
            return False
        try:
            if any(x.numel() > most.elements for x in self.weights(sizes, True).values()):
                return False
            return self._ran(self._plain_call(sizes, False), most) and True
        except Exception as error:
            return False if isinstance(error, TooLargeError) or is_out_of_memory(error) else None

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
        """Pairs of lengths, such as queries' and keys', of which the first never exceeds the other."""
        lengths = {
            name: each.pool
            for name, each in self.integers.items()
            if each.role in ("segments", "length") or each.cumulative
        }
        pairs = permutations(lengths.items(), 2)
        return [(a, b) for (a, x), (b, y) in pairs if x.shape == y.shape and (x <= y).all()]

    @cached_property
    def settings(self) -> dict[str, list[Scalar]]:
        """For each scalar that is no size, other values that change the result."""
        example, space, found = self.example, self.space, {}
        roomy = space.base
        for dimension in space.dimensions:  # So that there are enough experts for a top 8.
            larger = space.resized(roomy, dimension, min(space.given[dimension.name], SMALL))
            grows = larger[dimension.name] > roomy[dimension.name]
            roomy = larger if grows and isinstance(self.probe(larger), Guard) else roomy
        for name, value in example.scalars.items() if self.seen else ():
            if name in example.paths or name in self.longest or space.dimension_of(name):
                continue
            rank = max(each.ndim for each in example.tensors.values())
            is_fixed = name in self.reference.fixed
            others = () if is_fixed else dict.fromkeys(_alternatives(name, value, rank))
            if own := [each for each in others if self._matters(roomy, {name: each})]:
                found[name] = own
        return found

    def _matters(self, sizes: Sizes, scalars: Mapping[str, Scalar]) -> bool:
        usual, first = self.probe(sizes), self._varied(sizes, None, **scalars)
        if not (first and isinstance(usual, Guard)) or _same(usual, first):
            return False
        is_random = not _same(first, self._varied(sizes, None, **scalars)) and first.random_at
        return not is_random and _not_finite(first) <= _not_finite(usual)


def _grown(most: Cost, seen: Guard) -> Cost:
    own = (seen.elements, seen.work, seen.steps, 0.0)
    return Cost(*(max(a, _TIMES_EXAMPLE * b) for a, b in zip(astuple(most), own, strict=True)))


def _alternatives(name: str, value: Scalar, rank: int) -> Iterator[Scalar]:
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, float) and value and math.isfinite(value):
        yield from [_LARGE_EPSILON] if abs(value) < _EPSILON else (value * 0.625, value * 1.75)
    elif isinstance(value, int) and name in _AXIS_NAMES:
        yield from range(rank)
    elif (
        isinstance(value, int) and value >= SMALL and value.bit_count() == 1 and "wind" not in name
    ):
        yield from (value // 2, value * 2)
    elif isinstance(value, int) and value > 0:
        yield from (n for n in (*_USUAL_COUNTS, value + 1, value - 1) if 0 < n != value)


def _same(a: object, b: object) -> bool:
    if not (isinstance(a, Guard) and isinstance(b, Guard)):
        return False
    pairs = zip(a.results.values(), b.results.values(), strict=False)
    return all(x.shape == y.shape if x.is_meta or y.is_meta else identical(x, y) for x, y in pairs)


def _not_finite(seen: Guard) -> bool:
    reals = (x for x in seen.results.values() if is_real(x) and not x.is_meta)
    return any(not x.to(torch.complex128).isfinite().all() for x in reals)
