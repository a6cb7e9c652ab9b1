"""A run of the reference in which each step also errs as a right kernel's may."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from ..calls import is_continuous, is_dense, is_real
from . import aten
from .aten import Kind, Step, tensors_in
from .decisions import Decisions
from .noise import Noise
from .shadow import Shadow

# These hide steps that cancel, so they get the noise of PyTorch's own decomposition of them.
_FUSED = {
    f"{name}{suffix}"
    for name in ("native_layer_norm", "native_group_norm", "native_batch_norm", "_fused_rms_norm")
    for suffix in ("", "_backward")
} | {"_softmax", "_log_softmax", "_softmax_backward_data", "_log_softmax_backward_data"}


class Noisy(Shadow):
    """With `unfused`, a float32 step on 16-bit data may be rounded to 16 bits as well.

    That is how an unfused kernel works. It is ruled out on the example, whose values show what
    precision a kernel has, and allowed on generated cases, some of which cancel far more.
    """

    def __init__(
        self, dtypes: frozenset[torch.dtype], decisions: Decisions, noise: Noise, unfused: bool
    ) -> None:
        super().__init__(dtypes, decisions, open_rows=unfused)
        self.noise, self.unfused = noise, unfused and noise.narrow_result
        self._depth = 0  # That of the deepest product so far.
        self._from_halves: WeakSet[Any] = WeakSet()
        # For a mean, a deviation from it and the square of that: which it is, and the mean.
        self._centres: WeakKeyDictionary[Any, tuple[str, Tensor]] = WeakKeyDictionary()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        returned = super().__torch_dispatch__(func, types, args, kwargs)
        if self.noise.half and any(map(self._is_from_half, tensors_in(args))):
            self._from_halves.update(
                x.untyped_storage() for x in tensors_in(returned) if is_dense(x)
            )
        return returned

    def _is_from_half(self, tensor: Tensor) -> bool:
        if not (is_dense(tensor) and tensor.is_floating_point()):
            return False
        return tensor.element_size() == 2 or tensor.untyped_storage() in self._from_halves

    def _kept_as(self, result: Tensor, reals: Sequence[Tensor]) -> torch.dtype:
        is_narrow = (
            self.unfused and result.element_size() == 4 and any(map(self._is_from_half, reals))
        )
        return (is_narrow and self.noise.half) or result.dtype

    def _unevaluated(self, result: Tensor) -> Tensor:
        wide = super()._unevaluated(result)
        if is_continuous(result):
            self.noise.add(wide, self.noise.stored(result.dtype))
        return wide

    def _computed(
        self, func: Any, step: Step, args: Any, kwargs: Any, reals: Any, results: Any
    ) -> tuple[Any, list[Tensor]]:
        if (
            step.name in _FUSED
            and not step.in_place
            and (fused := self._by_steps(func, args, kwargs, results))
        ):
            if step.name == "_softmax_backward_data" and self._depth:
                upstream, probabilities = (self.wide(x).movedim(args[2], -1) for x in args[:2])
                delta = self.noise.second_product(upstream, results[0].dtype, self._depth)
                fused[0].movedim(args[2], -1).add_(probabilities * delta)
            return fused, fused
        has_terms = reals and results and all(map(torch.numel, reals))
        if step.kind in (Kind.SUM, Kind.PRODUCT) and has_terms:
            return self._sum(func, step, args, kwargs, reals, results)
        is_function = step.kind is Kind.FUNCTION and reals and reals[0] is args[0]
        x = self.wide(args[0]).clone() if is_function and self.noise.has_own_error(step) else None
        answer, wides = super()._computed(func, step, args, kwargs, reals, results)
        for result, wide in zip(results, wides, strict=False):
            is_moved = step.kind is Kind.MOVE and all(
                each.itemsize <= result.itemsize for each in reals
            )
            self._follow_centre(step, args, reals, result)
            if is_moved or not is_continuous(result):
                continue
            dtype = self._kept_as(result, reals)
            if x is not None:
                self.noise.function(step, x, wide, dtype)
            # A quotient is often taken as a product with a reciprocal, but not one of integers.
            is_exact = step.kind is not Kind.FUNCTION or not reals
            self.noise.add(wide, self.noise.stored(dtype), unless_exact=is_exact)
        return answer, wides

    def _by_steps(self, func: Any, args: Any, kwargs: Any, results: Any) -> list[Tensor] | None:
        before = self.unfused, self.decisions
        self.unfused = self.unfused or args[0].element_size() == 2
        self.decisions = replace(self.decisions, random=None, taken=[], rankings=[])
        # Running statistics have been updated once already.
        args = [
            x.clone()
            if func is torch.ops.aten.native_batch_norm.default and at in (3, 4) and x is not None
            else x
            for at, x in enumerate(args)
        ]
        try:
            with self:
                steps = list(tensors_in(decomposition_table[func](*args, **kwargs)))
        finally:
            self.unfused, self.decisions = before
        if [each.numel() for each in steps] != [each.numel() for each in results]:
            return None
        return [
            self.wide(x).reshape(like.shape).clone() for x, like in zip(steps, results, strict=True)
        ]

    def _sum(
        self, func: Any, step: Step, args: Any, kwargs: Any, reals: Any, results: Any
    ) -> tuple[Any, list[Tensor]]:
        noise, depth = self.noise, aten.depth(step, reals, results)
        summed = noise.summed(step, depth, reals)
        self._depth = max(self._depth, depth * (step.kind is Kind.PRODUCT))
        if step.name in ("sum", "cumsum") and _is_count(self.wide(args[0]), depth):
            summed = []
        targets, given = results if step.in_place else (), list(args)
        for at, real in enumerate(args):
            if isinstance(real, Tensor) and is_real(real) and not any(real is t for t in targets):
                given[at] = wide = self.wide(real).clone()
                for roundings in (
                    *noise.narrowed(step, real.dtype, not self.is_rounded(real)),
                    *summed,
                ):
                    noise.add(wide, roundings)
        answer, wides = super()._computed(func, step, given, kwargs, reals, results)
        if results[0].dtype != torch.float64 and not results[0].is_complex():
            self._one_pass(step, args, depth, results[0], wides[0])
        for result, wide in zip(results, wides, strict=False):
            if is_continuous(result):
                for roundings in *noise.narrowed(step, self._kept_as(result, reals), True), *summed:
                    noise.add(wide, roundings, unless_exact=step.in_place or not summed)
        return answer, wides

    def _follow_centre(self, step: Step, args: Any, reals: Any, result: Tensor) -> None:
        """Notice a variance that the reference spells out, on its way from the mean."""
        if not (
            self._centres and reals and (known := self._centres.get(reals[-1].untyped_storage()))
        ):
            return
        role, mean = known
        is_square = step.name == "pow" or (step.name == "mul" and args[0] is args[1])
        if step.name == "sub" and role == "mean":
            self._centres[result.untyped_storage()] = "deviation", mean
        elif is_square and role == "deviation":
            self._centres[result.untyped_storage()] = "square", mean
        elif step.name == "_to_copy":
            self._centres[result.untyped_storage()] = role, mean

    def _one_pass(self, step: Step, args: Any, depth: int, result: Tensor, wide: Tensor) -> None:
        """A kernel may take a variance in one pass, which cancels where the mean is large."""
        if step.name in aten.VARIANCES:
            axes = args[1] if args[1:] and isinstance(args[1], list) else None
            mean, power = (
                self.wide(args[0]).mean(axes).view(wide.shape),
                1 + step.name.startswith("std"),
            )
            wide.pow_(power).add_(self.noise.one_pass(mean.square(), depth)).abs_().pow_(1 / power)
        elif step.name == "mean":
            role, mean = self._centres.get(args[0].untyped_storage(), ("", wide))
            if role == "square" and mean.numel() == wide.numel():
                wide.add_(self.noise.one_pass(mean.square(), depth).view(wide.shape)).abs_()
            else:
                self._centres[result.untyped_storage()] = "mean", wide


def _is_count(terms: Tensor, depth: int) -> bool:
    """Whether these are integers whose sum float32 holds in any order."""
    if terms.is_complex() or not terms.numel():
        return False
    return torch.equal(terms, terms.round()) and float(terms.abs().max()) * depth < 1 << 24
