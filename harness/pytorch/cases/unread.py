"""The elements that a reference never reads, such as a cache past the end of a sequence.

Each element's shadow holds its own number in place of its value. Views and copies carry the
numbers along, and those that reach any other step, or a result, were read.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..calls import Call, Program, is_dense, named_results
from ..memory import Copies, bits
from ..oracle import aten
from ..oracle.aten import Kind, tensors_in
from ..oracle.decisions import Decisions
from ..oracle.shadow import Shadow

# Numbers start here, far from any value that a copy may mix in, such as its padding.
_FIRST = 2.0**50


class _Reading(Shadow):
    def __init__(self, tensors: Sequence[Tensor]) -> None:
        super().__init__(frozenset(), Decisions({}))
        sizes = [each.numel() for each in tensors]
        self.read = tensors[0].new_zeros(sum(sizes), dtype=torch.bool)
        numbers = torch.arange(len(self.read), dtype=torch.float64, device=self.read.device)
        for tensor, own in zip(tensors, (numbers + _FIRST).split(sizes), strict=True):
            self._shadowed(tensor).copy_(own.view(tensor.shape))

    def mark(self, tensors: Sequence[Tensor]) -> None:
        for numbers in (self.wide(each) - _FIRST for each in tensors if self.is_rounded(each)):
            self.read[numbers[(numbers >= 0) & (numbers < len(self.read))].long()] = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        step, kwargs = aten.step_of(func), kwargs or {}
        operands = [each for each in tensors_in([*args, *kwargs.values()]) if is_dense(each)]
        returned = func(*args, **kwargs)
        if step.kind is Kind.VIEW and returned is not None:
            is_cast = step.name == "view" and returned.dtype != args[0].dtype
            self.mark(operands if is_cast else ())
        elif any(map(self.is_rounded, operands)) and not step.name.endswith("_like"):
            is_copy = step.name in aten.COPIES and not ("index_put" in step.name and any(args[3:4]))
            if not (is_copy and returned.is_floating_point() and returned.itemsize < 8):
                self.mark(operands if not step.name.startswith("new_") else ())
            else:
                shadow = self._shadowed(returned)
                wide = {name: self._widened(each) for name, each in kwargs.items()}
                shadow.copy_(func(*self._widened(args), **wide))
        return returned


def poisoned(program: Program, call: Call, names: Sequence[str]) -> Call:
    """The call with NaN in each element of these tensors that the reference does not read."""
    usable = (name for name in names if call.tensors[name].is_floating_point())
    names = [k for k in usable if call.tensors[k].itemsize < 8 and all(call.tensors[k].stride())]
    names = [name for name in names if call.tensors[name].device == call.device]
    if not names:
        return call
    copies = Copies(call.tensors).tensors
    reading = _Reading([copies[name] for name in names])
    with torch.no_grad(), reading:
        results = named_results(program(call.forward_only().with_tensors(copies)))
    reading.mark([*results.values(), *(x for name, x in copies.items() if name not in names)])
    parts = reading.read.split([copies[name].numel() for name in names])
    for name, read in zip(names, parts, strict=True):
        bits(call.tensors[name]).masked_fill_(~read.view(copies[name].shape), -1)
    return call
