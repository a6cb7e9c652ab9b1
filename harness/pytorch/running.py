"""Running a reference or a kernel on one call, forward and backward."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..worker.arrays.torch_arrays import Alias
from .calls import Call, Program, Tensors, named_results, result_name


@dataclass(frozen=True)
class Ran:
    """`results` are detached, and `attached` names those that were in autograd's graph.

    An input that no gradient reached is absent from `gradients`. `custom_backward` says that the
    graph holds a backward function that a user wrote. The `absent` results were None.
    """

    results: dict[str, Tensor]
    gradients: dict[str, Tensor]
    attached: tuple[str, ...]
    custom_backward: bool
    absent: tuple[str, ...]


class BackwardError(RuntimeError):
    """The backward pass raised its `__cause__`."""

    @property
    def is_undefined(self) -> bool:
        """Whether the graph holds a step for which nobody wrote a derivative."""
        signs = ("not implemented", "no autograd formula", "must implement either the backward")
        said = str(self.__cause__).lower()
        return isinstance(self.__cause__, NotImplementedError) or any(s in said for s in signs)


def run(program: Program, call: Call, turning: Callable[[], None] = lambda: None) -> Ran:
    """The call's tensors are handed over as they are. `turning` is called between the passes."""
    leaves = {name: _requiring_grad(call.tensors[name]) for name in call.wrt}
    with torch.set_grad_enabled(torch.is_grad_enabled() or bool(call.cotangents)):
        given = {k: Alias.apply(x) if k in call.interior else x for k, x in leaves.items()}
        results = named_results(returned := program(call.with_tensors(given)))
    parts = returned if isinstance(returned, tuple | list) else ()
    attached = tuple(name for name, each in results.items() if each.requires_grad)
    ran = Ran(
        {name: each.detach() for name, each in results.items()},
        {},
        attached,
        any(map(_is_custom, _graph([results[name] for name in attached]))),
        tuple(result_name(at) for at, part in enumerate(parts) if part is None),
    )
    sent = {
        name: cotangent
        for name, cotangent in call.cotangents.items()
        if name in attached and results[name].shape == cotangent.shape
    }
    if not (sent and leaves):
        return ran
    # A backward pass may reuse the memory of a result.
    ran = replace(ran, results={name: each.clone() for name, each in ran.results.items()})
    turning()
    return replace(ran, gradients=_gradients([results[name] for name in sent], leaves, sent))


def _requiring_grad(tensor: Tensor) -> Tensor:
    leaf = tensor.detach().requires_grad_()
    vars(leaf).update(vars(tensor))
    return leaf


def _gradients(results: Sequence[Tensor], leaves: Tensors, sent: Tensors) -> dict[str, Tensor]:
    try:
        found = torch.autograd.grad(
            results, list(leaves.values()), list(sent.values()), allow_unused=True
        )
    except Exception as error:
        raise BackwardError(str(error)) from error
    pairs = zip(leaves, found, strict=True)
    return {name: each.detach().to_dense() for name, each in pairs if each is not None}


def _graph(results: Sequence[Tensor]) -> Iterator[Any]:
    waiting, seen = [each.grad_fn for each in results], {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            yield node
            waiting += [following for following, _ in node.next_functions]


def _is_custom(node: Any) -> bool:
    function = getattr(node, "_forward_cls", None)
    if function is None:
        return bool("CppNode" in node.name())
    is_generated = function is Alias or function.__module__.startswith("torch._functorch")
    return not is_generated and function.backward is not torch.autograd.Function.backward
