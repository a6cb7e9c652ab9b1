"""Running a reference in its own dtypes, with float64 beside it.

Each floating-point storage may have a shadow: a float64 copy that holds its values unrounded. A
tensor's shadow is a view of that copy with the tensor's own strides, so views and writes in place
need no code. Each operator runs again on the shadows, and that result is written back over the real
one, so that indices, comparisons and control flow follow the float64 values. A storage with no
shadow is exact.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..calls import is_continuous, is_dense, is_real
from ..memory import is_out_of_memory
from . import aten
from .aten import Kind, Step, tensors_in
from .noise import Noise

# A score below this stands for a masked key. Masks of -10,000, finfo.min and -inf are all in use.
_MASKED = -9000.0
# Breaks an exact tie, and is far under any rounding error.
JITTER = 1e-13
_NORMS = ("native_group_norm", "native_layer_norm")
_VARIANCES = ("var", "var_mean", "std", "std_mean")

# An operator's name, and the tensors that say which way it went.
Decision = tuple[str, list[Tensor]]


@dataclass(frozen=True)
class Ranking:
    """A sort, a top-k or an argmax: the `indices` that it chose among `keys`, along `axis`."""

    keys: Tensor
    indices: Tensor
    axis: int
    is_ordered: bool


class Shadow(aten.Mode):
    """Without `noise`, this gives the expected values.

    `dtypes` are those of the call's inputs. `forced` has the indices that a ranking must give, by
    its place in `rankings`. With `open_rows`, a softmax of nothing but masked keys is NaN.
    `sums` and `decides` record whether any step added many terms, or could jump. With enlarged
    noise, a run keeps its `decisions`, and a run that is given them to `follow` makes the same.
    """

    def __init__(
        self,
        dtypes: frozenset[torch.dtype],
        noise: Noise | None = None,
        forced: Mapping[int, Tensor] | None = None,
        open_rows: bool = False,
        follow: Sequence[Decision] = (),
    ) -> None:
        super().__init__()
        self.decisions: list[Decision] = []
        self._follow = list(follow)[::-1]
        self.dtypes, self.noise, self.forced = dtypes, noise, forced or {}
        self.open_rows, self.is_backward = open_rows, False
        self.rankings: list[Ranking] = []
        self.sums = self.decides = False
        self._shadows: WeakKeyDictionary[Any, tuple[torch.dtype, Tensor]] = WeakKeyDictionary()
        self._narrowed: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()
        # For a mean, a deviation from it and the square of that: which it is, and the mean.
        self._centres: WeakKeyDictionary[Any, tuple[str, Tensor]] = WeakKeyDictionary()

    def turn(self) -> None:
        self.is_backward = True

    def is_rounded(self, tensor: Tensor) -> bool:
        """Whether a tensor has a shadow. One that reads another dtype's bits has none."""
        entry = self._shadows.get(tensor.untyped_storage())
        return entry is not None and is_real(tensor) and entry[0] == tensor.dtype.to_real()

    def wide(self, tensor: Tensor) -> Tensor:
        if not is_real(tensor):
            return tensor
        if not self.is_rounded(tensor):
            return tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)
        flat = self._shadows[tensor.untyped_storage()][1]
        flat = flat.view(torch.complex128) if tensor.is_complex() else flat
        view = flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return view.conj().resolve_conj() if tensor.is_conj() else view

    def _shadowed(self, tensor: Tensor, filled: bool = True) -> Tensor:
        """A tensor's shadow, which is made now if it has none."""
        if is_real(tensor) and not self.is_rounded(tensor) and tensor.dtype.to_real().itemsize < 8:
            dtype, storage = tensor.dtype.to_real(), tensor.untyped_storage()
            flat = tensor.new_empty(0, dtype=dtype).set_(storage)
            wide = flat.double() if filled else torch.empty_like(flat, dtype=torch.float64)
            self._shadows[storage] = dtype, wide
        return self.wide(tensor)

    def nudged(self, tensor: Tensor, jitter: float) -> Tensor:
        """A copy whose shadow is moved a very little, and differently at each element."""
        copy = tensor.clone()
        wide = self._shadowed(copy)
        generator = torch.Generator(copy.device).manual_seed(0)
        shares = torch.empty_like(wide).uniform_(-1, 1, generator=generator)
        wide.add_((wide.abs().nan_to_num(0, 0) + JITTER) * shares * jitter)
        return copy

    def _widened(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.wide(value)
        if isinstance(value, list | tuple):
            return [self._widened(each) for each in value]
        if isinstance(value, torch.dtype) and value.is_floating_point:
            return torch.float64
        return value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        step, kwargs = aten.step_of(func), kwargs or {}
        if step.kind is Kind.VIEW:
            return func(*args, **kwargs)
        operands = list(tensors_in([*args, *kwargs.values()]))
        if not all(map(is_dense, operands)):
            return func(*args, **kwargs)
        targets = step.targets(args, kwargs)
        if step.in_place and step.kind is not Kind.OPAQUE and all(map(torch.numel, targets)):
            return self._in_place(func, step, args, kwargs, operands, targets)
        returned = func(*args, **kwargs)
        for target in targets:
            self._shadows.pop(target.untyped_storage(), None)
        results = list(tensors_in(returned))
        if step.kind is Kind.UNINITIALISED:
            return returned.fill_(torch.nan) if is_real(returned) else returned
        if step.name == "_to_copy" and self._is_fake_quantisation(operands[0], returned):
            self._decide(step, [returned])
            return returned
        if not all(map(is_dense, results)) or self._is_exact(step, operands, results):
            return returned
        try:
            if step.kind is Kind.OPAQUE or targets:
                raise NotImplementedError
            answer = self._evaluated(func, step, args, kwargs, operands, results)
        except (RuntimeError, TypeError) as error:  # It has no float64 kernel.
            if is_out_of_memory(error):
                raise
            answer, self.sums = [self.wide(each).clone() for each in results], True
            for result, wide in zip(results, answer, strict=True):
                if self.noise and is_continuous(result):
                    self.noise.add(wide, self.noise.stored(result.dtype))
        for result, wide in zip(results, tensors_in(answer), strict=False):
            self._store(step, result, wide)
        return returned if results else answer

    def _is_fake_quantisation(self, operand: Tensor, result: Tensor) -> bool:
        """A cast down and up again, through a dtype that no input has, is meant to round."""
        is_foreign = operand.dtype not in self.dtypes and not self.is_backward
        is_widened = is_real(result) and result.element_size() > operand.element_size()
        return is_foreign and is_widened and operand.untyped_storage() in self._narrowed

    def _is_exact(self, step: Step, operands: Sequence[Tensor], results: Sequence[Tensor]) -> bool:
        """Whether the real result needs no float64 beside it."""
        is_rounded = any(map(self.is_rounded, operands))
        if step.name in aten.RANKINGS or any(t.dtype == torch.float64 for t in operands):
            return False
        if step.name in aten.BRANCHING or step.name in aten.STAIRCASES or "max_pool" in step.name:
            is_rounded |= self.is_backward or "max_pool" in step.name  # Inputs may sit on a kink.
        if not any(map(is_real, results)):
            return not (is_rounded or (self.is_backward and any(map(is_real, operands))))
        if step.name == "_to_copy" and results[0].element_size() > operands[0].element_size():
            return not is_rounded
        changes_dtype = any(is_real(t) and t.dtype != results[0].dtype for t in operands)
        return step.kind is Kind.MOVE and not (is_rounded or changes_dtype)

    def _in_place(
        self, func: Any, step: Step, args: Any, kwargs: Any, operands: Any, targets: Any
    ) -> Any:
        if self._is_exact(step, operands, targets):
            returned = func(*args, **kwargs)
            for target in targets:  # An integer view may have rewritten a float's bits.
                self._shadows.pop(target.untyped_storage(), None)
            return returned
        shadows = [self._shadowed(target) for target in targets]
        self._evaluated(func, step, args, kwargs, operands, targets)
        for target, shadow in zip(targets, shadows, strict=True):
            if shadow is not target and shadow.dtype != target.dtype:
                target.copy_(shadow)
                if target.element_size() == 1:
                    shadow.copy_(target)
        count = len(func._schema.returns)
        return tuple(targets) if count > 1 else targets[0] if count else None

    def _store(self, step: Step, result: Tensor, wide: Tensor) -> None:
        if result.shape != wide.shape:  # Its shape depends on values, as that of `nonzero` does.
            result.resize_(wide.shape)
        if step.name == "_to_copy" and result.element_size() == 2 and is_real(result):
            self._narrowed[result.untyped_storage()] = (
                True  # It stays as it was cast, with no noise.
            )
        else:
            result.copy_(wide)
        if is_real(result) and 1 < result.dtype.to_real().itemsize < 8 and result.numel():
            storage = result.untyped_storage()
            is_alike = wide.stride() == result.stride() and not wide.storage_offset()
            if is_alike and storage.nbytes() == result.nbytes and not result.is_complex():
                self._shadows[storage] = result.dtype, wide.as_strided([wide.numel()], [1])
            else:
                self._shadowed(result, filled=False).copy_(wide)

    def _evaluated(
        self, func: Any, step: Step, args: Any, kwargs: Any, operands: Any, results: Any
    ) -> Any:
        """The operator's float64 result, with its noise."""
        noise, reals = self.noise, [each for each in operands if is_real(each)]
        wide_args = self._widened(args)
        wide_kwargs = {name: self._widened(value) for name, value in kwargs.items()}
        if step.name in ("_softmax", "_log_softmax"):
            wide_args[2] = False  # Its result is float64 already.
        elif step.name == "_to_copy":
            wide_kwargs.setdefault("dtype", wide_args[0].dtype)
        is_sum = step.kind in (Kind.SUM, Kind.PRODUCT) and bool(reals and results)
        self.sums |= is_sum
        if noise and is_sum:
            return self._noisy_sum(noise, func, step, args, wide_args, wide_kwargs, reals, results)
        first = wide_args[0] if reals and reals[0] is args[0] else None
        before = first.clone() if noise and step.in_place and first is not None else first
        if (at := aten.BRANCHING.get(step.name)) is not None and reals and not step.in_place:
            wide_args[at] = wide_args[at].clone()
            self._decide(step, [wide_args[at]])
        answer = func(*wide_args, **wide_kwargs)
        wides = [self.wide(each) for each in results] if step.in_place else [*tensors_in(answer)]
        if step.name in aten.RANKINGS and wides and not is_real(wides[-1]):
            self._rank(func, step, wide_args, wide_kwargs, wides)
        elif reals:
            is_staircase = step.name in aten.STAIRCASES or kwargs.get("rounding_mode")
            pairs = zip(results, wides, strict=False)
            self._decide(step, [w for x, w in pairs if is_staircase or not is_continuous(x)])
        if self.open_rows and step.name in aten.SOFTMAXES and answer.numel():
            answer.masked_fill_(wide_args[0].amax(args[1], keepdim=True) < _MASKED, torch.nan)
        for result, wide in zip(results, wides, strict=False):
            if noise and is_continuous(result):
                self._round(noise, step, args, reals, before, result, wide)
        return answer

    def _decide(self, step: Step, outcome: list[Tensor]) -> None:
        """Keep a decision, or write the one to follow over it."""
        if not outcome:
            return
        self.decides = True
        if self.noise and self.noise.gain > 1:
            self.decisions.append((step.name, [each.clone() for each in outcome]))
        elif self._follow:
            name, taken = self._follow.pop()
            if name == step.name and [t.shape for t in taken] == [t.shape for t in outcome]:
                for own, theirs in zip(outcome, taken, strict=True):
                    own.copy_(theirs)
            else:  # The two runs have parted, on a decision that Python made.
                self._follow.clear()

    def _round(
        self, noise: Noise, step: Step, args: Any, reals: Any, x: Any, result: Tensor, wide: Tensor
    ) -> None:
        """Add the noise of a step that is no sum."""
        self._follow_centre(step, args, reals, result)
        if step.kind is Kind.MOVE:
            if any(each.element_size() > result.element_size() for each in reals):
                noise.add(wide, noise.stored(result.dtype), unless_exact=True)
            return
        if x is not None:
            noise.function(step, x, wide, result.dtype)
        # A quotient is often taken as a product with a reciprocal, but not one of integers.
        is_exact = step.kind is Kind.ARITHMETIC or not reals
        noise.add(wide, noise.stored(result.dtype), unless_exact=is_exact)

    def _noisy_sum(
        self, noise: Noise, func: Any, step: Step, args: Any, wide_args: Any, wide_kwargs: Any,
        reals: Any, results: Any,
    ) -> Any:  # fmt: skip
        depth = aten.depth(step, reals, results)
        summed = noise.summed(step, depth, reals)
        if step.name in ("sum", "cumsum") and _is_count(wide_args[0], depth):
            summed = []
        targets = results if step.in_place else ()
        for at, real in enumerate(args):
            if isinstance(real, Tensor) and is_real(real) and not any(real is t for t in targets):
                wide_args[at] = wide = wide_args[at].clone()
                for roundings in (
                    *noise.narrowed(step, real.dtype, not self.is_rounded(real)),
                    *summed,
                ):
                    noise.add(wide, roundings)
        answer = func(*wide_args, **wide_kwargs)
        wides = [self.wide(each) for each in results] if step.in_place else [*tensors_in(answer)]
        self._one_pass(noise, step, args, wide_args, wide_kwargs, depth, results, wides)
        for result, wide in zip(results, wides, strict=False):
            if is_continuous(result):
                for roundings in *noise.narrowed(step, result.dtype, True), *summed:
                    noise.add(wide, roundings, unless_exact=step.in_place or not summed)
        return answer

    def _follow_centre(self, step: Step, args: Any, reals: Any, result: Tensor) -> None:
        """Notice a variance that the reference spells out, on its way from the mean."""
        known = [self._centres.get(each.untyped_storage()) for each in reals]
        if not known or not known[-1]:
            return
        role, mean = known[-1]
        is_square = step.name == "pow" or (step.name == "mul" and args[0] is args[1])
        if step.name == "sub" and role == "mean":
            self._centres[result.untyped_storage()] = "deviation", mean
        elif is_square and role == "deviation":
            self._centres[result.untyped_storage()] = "square", mean
        elif step.name == "_to_copy":
            self._centres[result.untyped_storage()] = role, mean

    def _one_pass(
        self, noise: Noise, step: Step, args: Any, wide_args: Any, wide_kwargs: Any, depth: int,
        results: Any, wides: Any,
    ) -> None:  # fmt: skip
        """A kernel may take a variance in one pass, which cancels where the mean is large."""
        if results[0].dtype == torch.float64:
            return
        if step.name in _NORMS:
            out, mean, inverse = wides
            change = noise.one_pass((mean * inverse).square(), depth) / 2
            inverse.mul_(1 + change)
            if out.is_contiguous() and out.numel():
                out.view(change.numel(), -1).mul_(1 + change.view(-1, 1))
        elif step.name in _VARIANCES:
            mean = wide_args[0].mean(*wide_args[1:2], keepdim=True).view(wides[0].shape)
            variance = wides[0] if step.name.startswith("var") else wides[0].square_()
            variance.add_(noise.one_pass(mean.square(), depth)).clamp_(min=0)
            variance.pow_(1 if step.name.startswith("var") else 0.5)
        elif step.name == "mean":
            role, mean = self._centres.get(args[0].untyped_storage(), ("", wides[0]))
            if role == "square" and mean.numel() == wides[0].numel():
                wides[0].add_(noise.one_pass(mean.square(), depth).view(wides[0].shape)).abs_()
            else:
                self._centres[results[0].untyped_storage()] = "mean", wides[0]

    def _rank(self, func: Any, step: Step, args: Any, kwargs: Any, wides: list[Tensor]) -> None:
        """Record a ranking, and put other indices in its place if they are forced or tied."""
        names = (each.name for each in func._schema.arguments)
        given, keys, indices = dict(zip(names, args, strict=False)) | kwargs, args[0], wides[-1]
        axis = given.get("dim", None if step.name.startswith("arg") else -1)
        keys, axis = (keys.flatten(), 0) if axis is None or not keys.ndim else (keys, axis)
        is_ordered, place = given.get("sorted", True), len(self.rankings)
        if not keys.numel():
            return
        shape = list(keys.shape)
        shape[axis] = -1
        forced = self.forced.get(place)
        if forced is not None and forced.numel() == indices.numel():
            indices.copy_(forced.view(indices.shape))
        elif self.noise and self.noise.gain > 1 and is_real(keys) and not given.get("stable"):
            generator = torch.Generator(keys.device).manual_seed(self.noise.random.getrandbits(32))
            jitter = torch.empty_like(args[0]).uniform_(-JITTER, JITTER, generator=generator)
            jittered = args[0] + (args[0].abs().nan_to_num(0, 0) + JITTER) * jitter
            chosen = [*tensors_in(func(jittered, *args[1:], **kwargs))][-1]
            indices.copy_(chosen if is_ordered else chosen.flip(axis))
        self._decide(step, [indices] if is_real(keys) else [])
        if len(wides) > 1:
            wides[0].copy_(keys.gather(axis, indices.reshape(shape)).view(wides[0].shape))
        is_stable = bool(given.get("stable")) and not is_real(keys)
        keys = keys.new_empty(0) if is_stable else keys.clone()
        self.rankings.append(Ranking(keys, indices.reshape(shape).clone(), axis, is_ordered))


def _is_count(terms: Tensor, depth: int) -> bool:
    """Whether these are integers whose sum float32 holds in any order."""
    if terms.is_complex() or not terms.numel():
        return False
    return torch.equal(terms, terms.round()) and float(terms.abs().max()) * depth < 1 << 24
