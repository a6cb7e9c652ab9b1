"""Running a user's code without its large allocations, or without the GPU that it asks for."""

import math
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from ..oracle.aten import Mode, tensors_in

# A tensor with more elements than this gets a shape and no memory.
MOST_ALLOCATED = 1 << 22
# The longest axis of a sample.
_SAMPLE_AXIS = 16
_FACTORIES = ("empty", "full", "ones", "rand", "randint", "randn", "zeros")


class Sparing(Mode):
    """Makes large tensors, and whatever is computed from them, on the meta device.

    Where it can, it also computes a small sample of each, which shows what values it would hold.
    """

    def __init__(self) -> None:
        super().__init__()
        self._samples: WeakKeyDictionary[Any, Tensor] = WeakKeyDictionary()

    def sample(self, tensor: Tensor) -> Tensor | None:
        return self._samples.get(tensor.untyped_storage()) if tensor.is_meta else tensor

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        is_factory = func.overloadpacket.__name__ in _FACTORIES
        if any(each.is_meta for each in tensors_in([*args, *kwargs.values()])):
            result = _on_meta(func, args, kwargs)
        elif is_factory:  # Their meta kernels are slow.
            shape = next(each for each in args if isinstance(each, list | tuple))
            if math.prod(shape) <= MOST_ALLOCATED:
                return func(*args, **kwargs)
            result = _on_meta(func, args, kwargs)
        else:
            result = None
            with suppress(RuntimeError):  # It has no meta kernel, or it reads values.
                result = None if func._schema.is_mutable else _on_meta(func, args, kwargs)
            if func.is_view or all(each.numel() <= MOST_ALLOCATED for each in tensors_in(result)):
                return func(*args, **kwargs)
        if isinstance(result, Tensor) and not func.is_view:
            with suppress(RuntimeError, TypeError, IndexError):  # The samples do not fit together.
                small = [
                    [min(n, _SAMPLE_AXIS) for n in each] if isinstance(each, list | tuple) else each
                    for each in args
                ] if is_factory else tree_map_only(Tensor, self._small, args)  # fmt: skip
                if is_factory or torch.Tag.pointwise in func.tags or func._schema.is_mutable:
                    self._samples[result.untyped_storage()] = func(*small, **kwargs)
        return result

    def _small(self, tensor: Tensor) -> Tensor:
        if (sample := self.sample(tensor)) is None:
            raise TypeError("it has no sample")
        return sample[(slice(_SAMPLE_AXIS),) * sample.ndim].clone()


def _on_meta(func: Any, args: Any, kwargs: Any) -> Any:
    args, kwargs = tree_map_only(Tensor, lambda each: each.to("meta"), (args, kwargs))
    return func(*args, **kwargs | ({"device": torch.device("meta")} if "device" in kwargs else {}))


class OnCpu(TorchFunctionMode):  # type: ignore[misc]
    """Ignores requests for a CUDA device."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def moved(value: Any) -> Any:
            is_cuda = isinstance(value, str | torch.device) and str(value).startswith("cuda")
            return "cpu" if is_cuda else value

        if func is Tensor.cuda:
            return args[0]
        return func(*map(moved, args), **{k: moved(each) for k, each in (kwargs or {}).items()})
