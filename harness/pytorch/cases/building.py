"""From a draft to a call that the reference accepts, and that keeps the example's relations."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from random import Random

import torch
from torch import Tensor

from ...model.domain import Domain
from ...model.errors import UsageError
from ..calls import Call, Tensors, is_real
from ..learning.guard import Cost, guarded
from ..learning.integers import Arrangement
from ..learning.signature import Signature
from ..memory import Copies, identical
from . import layouts, values
from .draft import Draft
from .fitting import LONG, cost_of
from .unread import poisoned

# A kind of value: the example's own, cut to size, or a module's weights as they were built.
AS_GIVEN = "as_given"
# A case with long segments may cost this many times what the same sizes did with short ones.
_LEEWAY = 4


@dataclass(frozen=True)
class Builder:
    """`conform` applies the kernel's VALUES. The `kept` tensors always hold the example's values.

    The `zeroed` ones hold zeros, and a gradient is sent into each of the `differentiable` results.
    """

    signature: Signature
    domain: Domain
    conform: Callable[[Tensors], Tensors]
    kept: frozenset[str] = frozenset()
    zeroed: frozenset[str] = frozenset()
    differentiable: Sequence[str] = ()

    def built(self, draft: Draft) -> Call | None:
        """None if the draft gives no valid call."""
        most = _LEEWAY * cost_of(self.signature, LONG).elements
        shapes = (self.signature.shape(k, draft.sizes) for k in self.signature.example.tensors)
        if not draft.asked and any(math.prod(each) > most for each in shapes):
            return None
        for name, known in self.signature.integers.items():
            needed = known.needs(self.signature.shape(name, draft.sizes))
            if known.distinct == "all" and needed > known.bound(draft.sizes):
                return None
        for arrangement in dict.fromkeys((draft.integers, "random", "even")):
            try:
                if call := self._attempt(draft, arrangement):
                    return call
            except UsageError:
                raise
            except Exception:  # The reference refuses it.
                pass
            if not self.signature.integers:
                break
        return None

    def _attempt(self, draft: Draft, arrangement: Arrangement) -> Call | None:
        signature, example = self.signature, self.signature.example
        generator = torch.Generator().manual_seed(draft.seed)
        tensors = self._tensors(draft, arrangement, generator)
        tensors |= self._lengthened(tensors, draft, arrangement)
        lengths = {name: each.lengths(tensors[name]) for name, each in signature.integers.items()}
        if any((lengths[a] > lengths[b]).any() for a, b in signature.shorter):
            return None
        scalars = signature.scalars(draft.sizes) | dict(draft.scalars)
        scalars |= {name: int(lengths[of].max()) for name, of in signature.longest.items()}
        tensors = {name: signature.placed(name, tensors[name]) for name in example.tensors}
        tensors |= self.conform({k: x for k, x in tensors.items() if not self._is_given(draft, k)})
        orders = {name: layouts.order_of(each) for name, each in example.tensors.items()}
        tensors = layouts.arranged(tensors, draft.layouts, orders, self.domain.alignment)
        call = replace(example, tensors=tensors, scalars=scalars, wrt=draft.wrt)
        if not signature.reference.admits(call):
            return None
        if (results := self._results(call, draft.asked)) is None:
            return None
        if draft.poisoned:
            names = set(signature.reals) - {*signature.written, *signature.unread, *example.paths}
            call = poisoned(signature.reference.eager, call, sorted(names))
        sent = {
            name: results[name] for name in self.differentiable if draft.wrt and name in results
        }
        return replace(call, cotangents=cotangents(sent, draft.upstream, generator, self.domain))

    def _lengthened(self, tensors: Tensors, draft: Draft, arrangement: Arrangement) -> Tensors:
        """Segments of keys that are each as long as their queries, with the rest shared out."""
        found = {}
        for shorter, longer in self.signature.shorter:
            a, b = self.signature.integers[shorter], self.signature.integers[longer]
            rest = b.bound(draft.sizes) - a.bound(draft.sizes)
            is_alike = a.role == b.role == "segments" and a.cumulative == b.cumulative
            is_alike &= tensors[shorter].shape == tensors[longer].shape
            is_alike &= longer not in self.signature.drawn
            if (
                is_alike
                and rest >= 0
                and (a.lengths(tensors[shorter]) > b.lengths(tensors[longer])).any()
            ):
                sizes, random = {b.limit[0]: rest}, Random(draft.seed + 1)
                more = b.draw(tensors[longer].shape, sizes, arrangement, random)
                found[longer] = tensors[shorter].cpu() + more
        return found

    def _results(self, call: Call, is_asked: bool) -> Tensors | None:
        """Tensors like the reference's results, if it takes the call at a fair cost."""
        signature, key = self.signature, (*call.sizes.values(), *call.scalars.values())
        if key in signature.results:
            return signature.results[key]
        limits = (_LEEWAY * each for each in astuple(cost_of(signature, LONG)))
        most = Cost(*(torch.inf if is_asked else each for each in limits))
        copies = Copies({name: call.tensors[name] for name in signature.written}).tensors
        seen = guarded(signature.reference.eager, call.with_tensors(copies), most)
        if not signature.is_like_example(seen.results | copies):
            return None
        results = {name: x.new_empty(()).expand(x.shape) for name, x in seen.results.items()}
        # Otherwise whether a call is valid depends on its sizes alone.
        if not (seen.checks_values or signature.integers or "nonzero" in seen.operators):
            signature.results[key] = results
        return results

    def _is_given(self, draft: Draft, name: str) -> bool:
        return name in self.kept or draft.values.get(name) == AS_GIVEN

    def _tensors(
        self, draft: Draft, arrangement: Arrangement, generator: torch.Generator
    ) -> dict[str, Tensor]:
        signature, sizes, random = self.signature, draft.sizes, Random(draft.seed)
        example, draw = signature.example, signature.reference.draw
        found = dict(draw(sizes, draft.seed)) if draw else {}
        for name, weight in signature.weights(sizes).items():
            is_constant = weight.is_floating_point() and bool((weight == weight.flatten()[0]).all())
            normal = torch.randn(weight.shape, generator=generator).to(weight.device)
            is_varied = is_constant and not self._is_given(draft, name)
            found[name] = values.varied(weight, normal) if is_varied else weight.detach()
        for name, like in example.tensors.items():
            shape = signature.shape(name, sizes)
            if name in found:
                continue
            if self._is_given(draft, name) and (own := _cut(like, shape)) is not None:
                found[name] = own
            elif name in self.zeroed:
                found[name] = torch.zeros(shape)
            elif name in signature.reals:
                kind = draft.values.get(name, "")
                found[name] = values.drawn(
                    signature.reals[name], kind, shape, like.dtype, generator
                )
            elif twin := self._twin(name, found):
                found[name] = found[twin].clone()
            else:
                found[name] = signature.integers[name].draw(shape, sizes, arrangement, random)
        return found

    def _twin(self, name: str, earlier: Tensors) -> str | None:
        """An earlier integer tensor that the example has equal to this one."""
        given = self.signature.example.tensors
        alike = (k for k in earlier if not given[k].is_meta and identical(given[k], given[name]))
        return next(alike, None) if given[name].numel() > 1 and not given[name].is_meta else None


def _cut(tensor: Tensor, shape: Sequence[int]) -> Tensor | None:
    """The example's own values. Integers are only valid together, so they are never cut."""
    if tensor.is_meta or any(size > own for size, own in zip(shape, tensor.shape, strict=True)):
        return None
    is_whole = list(tensor.shape) == list(shape)
    return (
        tensor.detach()[tuple(map(slice, shape))].clone() if is_whole or is_real(tensor) else None
    )


def cotangents(
    results: Mapping[str, Tensor], layout: str, generator: torch.Generator, domain: Domain
) -> dict[str, Tensor]:
    """A random gradient for each result."""
    found = {}
    for name, result in results.items():
        wide = torch.promote_types(result.dtype, torch.float32)
        drawn = torch.randn(result.shape, generator=generator, dtype=wide)
        drawn = drawn.to(result.device, result.dtype)
        own = layout if layout == "expanded" or layouts.suits(layout, drawn) else ""
        found[name] = layouts.laid_out(drawn, own, range(drawn.ndim), domain.alignment)
    return found
