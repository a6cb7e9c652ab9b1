"""Whether a kernel does any work of its own, or only calls PyTorch."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..calls import is_dense
from ..memory import raw
from ..oracle import aten


class Origins(aten.Mode):
    """Keeps the bytes that PyTorch's operators last left in each storage.

    Other code has done some work if they change between operators, or if an operator gets a large
    tensor that none made. So has any operator that is not PyTorch's own.
    """

    def __init__(self, given: Iterable[Tensor]) -> None:
        super().__init__()
        self.is_foreign = False
        self._bytes: WeakKeyDictionary[Any, Tensor] = WeakKeyDictionary()
        self._keep(given)

    def _keep(self, tensors: Iterable[Tensor]) -> None:
        for storage in (each.untyped_storage() for each in tensors if is_dense(each)):
            self._bytes[storage] = raw(storage).clone()

    def check(self, tensors: Iterable[Tensor], are_results: bool = False) -> None:
        for storage in (each.untyped_storage() for each in tensors if is_dense(each)):
            known = self._bytes.get(storage)
            self.is_foreign |= (
                are_results if known is None else not torch.equal(known, raw(storage))
            )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operands = list(aten.tensors_in([*args, *(kwargs or {}).values()]))
        # A tensor that is made from an array may hold what another library computed.
        is_imported = aten.step_of(func).name == "lift_fresh" and operands[0].numel() > 1
        self.is_foreign |= func.namespace not in ("aten", "prim") or is_imported
        self.check(operands)
        returned = func(*args, **kwargs or {})
        self._keep(aten.tensors_in(returned))
        return returned


@contextmanager
def noting_launches(members: Mapping[str, Any], launched: set[object]) -> Iterator[list[str]]:
    """Gives the names of a module's Triton kernels.

    `launched` gains each kernel that launches, with its name and the names of those that it calls.
    """
    interface = getattr(sys.modules.get("triton.runtime.jit"), "KernelInterface", None)
    if interface is None:
        yield []
        return
    kernels = {name: each for name, each in members.items() if isinstance(each, interface)}
    original = interface.__getitem__

    def note(name: str) -> None:
        function = kernels[name]
        while hasattr(function, "fn"):
            function = function.fn
        launched.add(name)
        for called in kernels.keys() & set(function.__code__.co_names) - launched:
            note(called)

    def launching(self: Any, grid: Any) -> Any:
        launched.add(self)
        for name in (name for name, each in kernels.items() if each is self):
            note(name)
        return original(self, grid)

    interface.__getitem__ = launching
    try:
        yield list(kernels)
    finally:
        interface.__getitem__ = original
