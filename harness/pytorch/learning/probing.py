"""Running the reference on plain calls like one example, at a capped cost."""

import math
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import astuple, replace
from functools import cached_property

import torch
from torch import Tensor

from ..calls import Call, Scalar, Sizes, Tensors, axis_name, is_real
from ..memory import identical, is_out_of_memory, within_free_memory
from ..reference import Reference
from . import integers
from .guard import Cost, Guard, TooLargeError, guarded
from .reals import Reals
from .sizes import SMALL, Space
from .sparing import MOST_ALLOCATED, Sparing

# A probe may always cost this much, or this many times what the example at half a size does.
_PROBE = Cost(elements=1 << 24, work=1 << 28, steps=1 << 15, seconds=20.0)
_TIMES_EXAMPLE = 5
_ROOMY = Cost(elements=1 << 18, work=1 << 22, steps=1 << 12)
_UNLIMITED = Cost(math.inf, math.inf, math.inf, math.inf)
# A larger tensor of a probe repeats a run of values, since drawing it would take longer than the
# reference. The run's length is a prime, so that neighbouring rows differ.
MOST_DRAWN, _PERIOD = 1 << 18, 4099


class Prober:
    """`written` are the arguments that the reference writes, and `built` a constructed module's.

    An example that `is_spared` has meta tensors, and so do large probes of it.
    """

    def __init__(self, reference: Reference, example: Call, written: Sequence[str]) -> None:
        self.reference, self.example, self.written = reference, example, written
        self.is_spared = any(each.is_meta for each in example.tensors.values())
        self.built = {k for k in example.tensors if k in example.paths and reference.weights}
        values = {name: self.example_values(name) for name in example.tensors}
        self.reals = {name: Reals.of(x) for name, x in values.items() if is_real(x)}
        self.drawn: set[str] = set()  # The spec draws these itself, so their values are not ours.
        with suppress(ValueError):
            self.drawn.update(reference.draw(example.sizes, 0) if reference.draw else ())
        self.reals |= {k: replace(x, fixed=True) for k, x in self.reals.items() if k in self.drawn}
        self.integers = {
            name: integers.from_example(name, x.cpu(), example.tensors)
            for name, x in values.items()
            if name not in self.reals
        }
        shifted = (axis_name(name, 0) for name, each in self.integers.items() if each.cumulative)
        self.space = Space(example.sizes, example.sizes, frozenset(shifted))
        self.axes = [k for k in example.sizes if k not in example.scalars and not self.is_built(k)]
        self._probes: dict[object, Guard | bool | None] = {}
        self.results: dict[object, Tensors] = {}  # Their shapes, by a call's sizes and scalars.
        self._costs: dict[object, bool | None] = {}
        self._ranks: list[int] | None = None
        self._is_neutral, self._most = True, _PROBE

    def example_values(self, name: str) -> Tensor:
        tensor = self.example.tensors[name]
        if not tensor.is_meta:
            return tensor.detach()
        drawn = torch.randn(SMALL, SMALL, generator=torch.Generator().manual_seed(0))
        usual = drawn if is_real(tensor) else torch.arange(SMALL).view(1, -1).to(tensor.dtype)
        return self.reference.samples.get(name, usual).reshape(1, -1)

    def is_built(self, size: str) -> bool:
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
        generator = torch.Generator().manual_seed(0)
        tensors = {k: self.placed(k, x) for k, x in self.weights(sizes, is_meta).items()}
        if self.reference.draw and not is_meta:
            tensors |= {k: self.placed(k, x) for k, x in self.reference.draw(sizes, 0).items()}
        for name in (name for name in self.example.tensors if name not in tensors):
            shape = self.shape(name, sizes)
            if is_meta and (name in self.reals or math.prod(shape) > MOST_ALLOCATED):
                values = torch.empty(shape, device="meta")
            elif name in self.integers and self._is_neutral:
                values = self.integers[name].neutral(shape, sizes)
            elif name in self.integers:
                own = self.example_values(name).flatten().cpu()
                values = own[torch.arange(math.prod(shape)) % len(own)].view(shape)
            elif math.prod(shape) > MOST_DRAWN:
                count, run = math.prod(shape), self.reals[name].resampled([_PERIOD], generator)
                values = self.placed(name, run).repeat(count // _PERIOD + 1)[:count].view(shape)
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
                small = {k: x for k, x in seen.results.items() if x.numel() <= MOST_DRAWN}
                seen.results = {k: small.get(k, x.to("meta")) for k, x in seen.results.items()}
        return self._probes[key]

    @cached_property
    def roomy(self) -> Sizes:
        """Small sizes, but with enough experts for a top 8, and steps for a recurrence to grow."""
        space, sizes = self.space, self.space.base
        for dimension in space.dimensions:
            larger = space.resized(sizes, dimension, min(space.given[dimension.name], SMALL))
            grows = larger[dimension.name] > sizes[dimension.name]
            sizes = larger if grows and self.affords(larger, _ROOMY) else sizes
        return sizes

    def _probed(self, sizes: Sizes) -> Guard | bool | None:
        inputs = (name for name in self.example.tensors if name not in self.built)
        largest = max((math.prod(self.shape(name, sizes)) for name in inputs), default=0)
        is_within = all(size <= self.space.given[name] for name, size in sizes.items())
        # The example has run, so a call within its sizes may cost what it likes.
        most = _UNLIMITED if is_within and not self.is_spared else self._most
        try:
            weights = self.weights(sizes, True).values() if self.is_spared else ()
            if largest <= min(most.elements, MOST_ALLOCATED if self.is_spared else math.inf):
                limited = within_free_memory() if largest > MOST_DRAWN else nullcontext()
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
            self.reference.eager, call, most, call.elements <= MOST_DRAWN and not is_meta
        )
        seen.results |= {name: call.tensors[name] for name in self.written}
        return seen if self.is_like_example(seen.results) else None

    def is_like_example(self, results: Tensors) -> bool:
        """A size at which a result is empty, or at which `squeeze` drops an axis, is left out."""
        ranks = [each.ndim for name, each in results.items() if name not in self.written]
        self._ranks = ranks if self._ranks is None else self._ranks
        return ranks == self._ranks and any(map(torch.numel, results.values()))

    def varied(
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


def _grown(most: Cost, seen: Guard) -> Cost:
    own = (seen.elements, seen.work, seen.steps, 0.0)
    return Cost(*(max(a, _TIMES_EXAMPLE * b) for a, b in zip(astuple(most), own, strict=True)))


def same(a: object, b: object) -> bool:
    if not (isinstance(a, Guard) and isinstance(b, Guard)):
        return False
    pairs = zip(a.results.values(), b.results.values(), strict=False)
    return all(x.shape == y.shape if x.is_meta or y.is_meta else identical(x, y) for x, y in pairs)


def not_finite(seen: Guard) -> bool:
    reals = (x for x in seen.results.values() if is_real(x) and not x.is_meta)
    return any(not x.to(torch.complex128).isfinite().all() for x in reals)


def largest(seen: Guard) -> float:
    """The greatest magnitude in any result, and at least 1. A NaN counts as infinite."""
    reals = (x for x in seen.results.values() if is_real(x) and x.numel() and not x.is_meta)
    sizes = (x.to(torch.complex128).abs().nan_to_num(math.inf, math.inf).max() for x in reals)
    return max([1.0, *map(float, sizes)])
