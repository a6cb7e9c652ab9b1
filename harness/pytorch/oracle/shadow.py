"""Running a reference in its own dtypes, with float64 beside it.

Each floating-point storage may have a shadow: a float64 copy that holds its values unrounded. A
tensor's shadow is a view of that copy with the tensor's own strides, so views and writes in place
need no code. Each operator runs again on the shadows, and that result is written back over the real
one, so that indices, comparisons and control flow follow the float64 values. A storage with no
shadow is exact.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor

from ..calls import is_continuous, is_dense, is_real
from ..memory import is_out_of_memory
from . import aten
from .aten import Kind, Step, tensors_in
from .decisions import Decisions, jitter

# A score below this stands for a masked key. Masks of -10,000, finfo.min and -inf are all in use.
MASKED = -9000.0


class Shadow(aten.Mode):
    """`dtypes` are those of the call's inputs, and `sums` records whether a step added many terms.

    With `open_rows`, a softmax of nothing but masked keys is NaN.
    """

    def __init__(
        self, dtypes: frozenset[torch.dtype], decisions: Decisions, open_rows: bool = False
    ) -> None:
        super().__init__()
        self.dtypes, self.decisions, self.open_rows = dtypes, decisions, open_rows
        self.is_backward = self.sums = False
        self._shadows: WeakKeyDictionary[Any, tuple[torch.dtype, Tensor]] = WeakKeyDictionary()
        self._narrowed: WeakSet[Any] = WeakSet()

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

    def nudged(self, tensor: Tensor, sign: int) -> Tensor:
        """A copy whose shadow is moved off any kink, to one side or the other."""
        copy = tensor.clone()
        wide = self._shadowed(copy)
        wide.add_(jitter(wide, 0), alpha=sign)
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
        for target in filter(torch.numel, targets):  # Writing to an empty slice changes nothing.
            self._shadows.pop(target.untyped_storage(), None)
        results = list(tensors_in(returned))
        if step.kind is Kind.UNINITIALISED:
            return returned.fill_(torch.nan) if is_real(returned) else returned
        if step.name == "_to_copy" and self._is_fake_quantisation(operands[0], returned):
            self.decisions.made(step.name, [returned])
            return returned
        if not all(map(is_dense, results)):
            return returned
        if self._is_exact(step, operands, results) and not _rounds_threshold(args, results):
            return returned
        try:
            if step.kind is Kind.OPAQUE or targets:
                raise NotImplementedError
            answer = self._evaluated(func, step, args, kwargs, operands, results)
        except (RuntimeError, TypeError) as error:  # It has no float64 kernel.
            if is_out_of_memory(error):
                raise
            answer, self.sums = [self._unevaluated(each) for each in results], True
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
            self._narrowed.add(result.untyped_storage())  # It stays as it was cast, with no noise.
        else:
            result.copy_(wide)
        if is_real(result) and 1 < result.dtype.to_real().itemsize < 8 and result.numel():
            storage = result.untyped_storage()
            is_alike = wide.stride() == result.stride() and not wide.storage_offset()
            if is_alike and storage.nbytes() == result.nbytes and not result.is_complex():
                self._shadows[storage] = result.dtype, wide.as_strided([wide.numel()], [1])
            else:
                self._shadowed(result, filled=False).copy_(wide)

    def _unevaluated(self, result: Tensor) -> Tensor:
        """What stands for the float64 result of an operator that has none."""
        return self.wide(result).clone()

    def _evaluated(
        self, func: Any, step: Step, args: Any, kwargs: Any, operands: Any, results: Any
    ) -> Any:
        reals = [each for each in operands if is_real(each)]
        self.sums |= step.kind in (Kind.SUM, Kind.PRODUCT) and bool(reals and results)
        answer, wides = self._computed(func, step, args, kwargs, reals, results)
        if self.open_rows and step.name in aten.SOFTMAXES and wides[0].numel():
            is_masked = self.wide(args[0]).amax(args[1], keepdim=True) < MASKED
            wides[0].masked_fill_(is_masked, torch.nan)
        return answer

    def _computed(
        self, func: Any, step: Step, args: Any, kwargs: Any, reals: Any, results: Any
    ) -> tuple[Any, list[Tensor]]:
        """What the operator returns in float64, and the tensors that hold its results."""
        args = self._widened(args)
        kwargs = {name: self._widened(value) for name, value in kwargs.items()}
        if step.name in ("_softmax", "_log_softmax"):
            args[2] = False  # Its result is float64 already.
        elif step.name == "_to_copy":
            kwargs.setdefault("dtype", args[0].dtype)
        if (at := aten.BRANCHING.get(step.name)) is not None and reals and not step.in_place:
            args[at] = args[at].clone()
            self.decisions.made(step.name, [args[at]])
        answer = func(*args, **kwargs)
        wides = [self.wide(each) for each in results] if step.in_place else [*tensors_in(answer)]
        has_indices = len(wides) > 1 or step.name.startswith("arg")
        if step.name in aten.RANKINGS and has_indices:
            self.decisions.ranked(func, step.name, args, kwargs, wides)
        elif reals:
            is_staircase = step.name in aten.STAIRCASES or kwargs.get("rounding_mode")
            pairs = zip(results, wides, strict=False)
            outcome = [wide for real, wide in pairs if is_staircase or not is_continuous(real)]
            self.decisions.made(step.name, outcome)
        return answer, wides


def _rounds_threshold(args: Any, results: Sequence[Tensor]) -> bool:
    """Whether this compares with a number, such as 0.1, that only PyTorch need round."""
    if len(args) != 2 or type(args[1]) is not float or any(map(is_real, results)):
        return False
    is_float = isinstance(args[0], Tensor) and args[0].is_floating_point()
    return is_float and float(torch.tensor(args[1], dtype=args[0].dtype)) != args[1]
