"""Ways to run a user's PyTorch code: on the CPU, without large allocations, or all in float64."""

import math
import sys
import sysconfig
import traceback
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from .program import TensorType, UntraceableError

# A tensor with more elements than this gets a shape and no memory.
MOST_ALLOCATED = 1 << 22

_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parent), "<")
_EXPORTS = (torch.Tensor.numpy, torch.Tensor.__array__, torch.Tensor.tolist)
_FACTORIES = ("empty", "zeros", "ones", "full", "rand", "randn")
_WIDENED = (torch.float16, torch.bfloat16, torch.float32)


def dtype_name(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.")


def type_of(tensor: Any) -> TensorType:
    return TensorType(tuple(tensor.shape), dtype_name(tensor.dtype))


def place_of(origin: FrameType | BaseException) -> str:
    """The innermost line of the user's own code, in a stack or in an error's traceback."""
    if isinstance(origin, BaseException):
        frames = list(traceback.walk_tb(origin.__traceback__))[::-1]
    else:
        frames = list(traceback.walk_stack(origin))
    for frame, line in frames:
        file = frame.f_code.co_filename
        if not file.startswith(_LIBRARIES) and str(Path(file).parent) != _STANDARD:
            return f"{file}, line {line}"
    return "in PyTorch's own code"


_STANDARD = sysconfig.get_path("stdlib")


class DispatchMode(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled in the tracer, so nothing needs hiding from the compiler."""
        return False


class OnCpu(TorchFunctionMode):  # type: ignore[misc]
    """Ignores requests for a device. A constant made beside a meta tensor keeps its values."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in _EXPORTS and args[0].is_meta:
            raise UntraceableError(
                f"{place_of(sys._getframe())}: Tensor.{func.__name__} takes values out of PyTorch, "
                "where no trace can follow them. Write that step with PyTorch's operators"
            )
        if func is torch.Tensor.cuda or func is torch.Tensor.cpu:
            return args[0]
        if func is torch.Tensor.new_tensor:
            return torch.tensor(args[1], dtype=kwargs.get("dtype") or args[0].dtype)
        if func is torch.Tensor.to:
            given = [*args[1:], *kwargs.values()]
            dtypes = [each.dtype if isinstance(each, torch.Tensor) else each for each in given]
            dtype = next((each for each in dtypes if isinstance(each, torch.dtype)), args[0].dtype)
            return func(args[0], dtype, copy=kwargs.get("copy", False))
        if kwargs.get("device") is not None:
            kwargs["device"] = "cpu"
        return func(*args, **kwargs)


class Sparing(DispatchMode):
    """Makes large tensors, and whatever is computed from them, on the meta device.

    Uninitialised tensors hold zeros, so that the same seed always builds the same module.
    """

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if any(getattr(leaf, "is_meta", False) for leaf in tree_leaves((args, kwargs))):
            return _on_meta(func, args, kwargs)
        if func.overloadpacket.__name__ in _FACTORIES:  # Their meta kernels are slow.
            if math.prod(args[0]) > MOST_ALLOCATED:
                return _on_meta(func, args, kwargs)
        elif not (func._schema.is_mutable or func.is_view):
            with suppress(RuntimeError):  # It has no meta kernel, or it reads values.
                result = _on_meta(func, args, kwargs)
                sizes = (leaf.numel() for leaf in tree_leaves(result) if torch.is_tensor(leaf))
                if max(sizes, default=0) > MOST_ALLOCATED:
                    return result
        result = func(*args, **kwargs)
        return result.zero_() if "empty" in func.overloadpacket.__name__ else result


def _on_meta(func: Any, args: Any, kwargs: Any) -> Any:
    args, kwargs = tree_map_only(torch.Tensor, lambda each: each.to("meta"), (args, kwargs))
    return func(*args, **kwargs | ({"device": torch.device("meta")} if "device" in kwargs else {}))


class Widening(TorchFunctionMode):  # type: ignore[misc]
    """Runs everything in float64, whatever floating-point dtype the code asks for."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16):
            func = torch.Tensor.double
        if getattr(func, "__name__", "") == "__get__":
            return func(*args)
        args, kwargs = tree_map_only((torch.Tensor, torch.dtype), _widened, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, _widened, func(*args, **kwargs))


def _widened(item: Any) -> Any:
    if isinstance(item, torch.dtype):
        return torch.float64 if item in _WIDENED else item
    return item.double() if item.dtype in _WIDENED else item
