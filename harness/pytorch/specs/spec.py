"""A reference as it is read from a file, with what a plug-in's process must know of it."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch

from ...model.errors import UsageError
from ..calls import Call
from ..kernels.plugins import Brief
from ..reference import Reference


@dataclass(frozen=True)
class Spec:
    """With `prefers_gpu`, the example goes to a CUDA device wherever there is one."""

    reference: Reference
    brief: Brief
    prefers_gpu: bool = False

    def changed(self, **changes: Any) -> "Spec":
        return replace(self, reference=replace(self.reference, **changes))


def brief_of(reference: Reference) -> Brief:
    """For a plug-in with a function of the reference's name, which takes its arguments by name."""
    examples = reference.examples
    return Brief(
        name=reference.name,
        function=reference.name,
        parameters=list(examples[0].arguments),
        optional=list(reference.defaults),
        differentiable=(),
        tensors=list(dict.fromkeys(name for each in examples for name in each.tensors)),
        sizes=list(dict.fromkeys(name for each in examples for name in each.sizes)),
        aliases=reference.aliases,
    )


def on_device(reference: Reference, device: str | None) -> Reference:
    """The reference with its examples on a device. With none, they stay where they are."""
    if device is None:
        return reference
    try:
        target = torch.empty(1, device=device).device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(
            f"PyTorch cannot use the device {device!r}: {cause}. Name one that it has, such as cpu."
        ) from error

    # A definition's examples share their memory, and so must their copies.
    tensors = [x for each in reference.examples for x in each.tensors.values()]
    shared = [x for x in tensors if reference.synthetic and x.is_contiguous()]
    longest = {(x.data_ptr(), x.dtype): x for x in sorted(shared, key=torch.numel)}
    copy_of = cache(lambda start: longest[start].flatten().to(target))

    def copied(x: torch.Tensor) -> torch.Tensor:
        if not (reference.synthetic and x.is_contiguous()):
            return x.detach().to(target)
        return copy_of((x.data_ptr(), x.dtype))[: x.numel()].view(x.shape)

    def moved(call: Call) -> Call:
        own = {k: copied(x) for k, x in call.tensors.items() if not x.is_meta}
        return replace(call.with_tensors(own), home=target)

    is_there = all(each.device == target for each in reference.examples)
    return reference if is_there else replace(reference, examples=[*map(moved, reference.examples)])
