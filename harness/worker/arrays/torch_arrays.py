"""PyTorch tensors, for ARRAYS = "torch"."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from ...model.case import dtype_name, numpy_dtype
from ...model.errors import UsageError
from .base import (
    SCRIBBLE,
    Arrays,
    Geometry,
    Inexpressible,
    NoGradient,
    Placed,
    as_tuple,
    cause_of,
    fitted,
    frames_of,
)
from .strides import span

# The dtypes that NumPy lacks. They cross as integers of the same width.
_BY_BITS = {
    "bfloat16": torch.int16,
    "float8_e4m3fn": torch.int8,
    "float8_e5m2": torch.int8,
}
# The nodes that autograd puts in its graph for an operator with no derivative.
_NO_DERIVATIVE = ("NotImplemented", "WarnNotImplemented")


def _from_numpy(buffer: NDArray[Any]) -> Any:
    if (name := dtype_name(buffer.dtype)) in _BY_BITS:
        return torch.from_numpy(buffer.view(f"i{buffer.itemsize}")).view(getattr(torch, name))
    return torch.from_numpy(buffer)


class Alias(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """A leaf's memory as the result of a step, which unlike a leaf may be written over."""

    @staticmethod
    def forward(context: Any, leaf: Any) -> Any:
        return leaf.detach()

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return gradient


def _modules(error: BaseException) -> list[str]:
    return [frame.f_globals.get("__name__", "") for frame in frames_of(error)]


def _graph(outs: Sequence[Any]) -> set[Any]:
    """The nodes that a backward pass from these tensors would visit."""
    pending, seen = [out.grad_fn for out in outs], set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [following for following, _ in node.next_functions]
    return seen


def _pulled(outs: Sequence[Any], inputs: Sequence[Any], cotangents: Any, **options: bool) -> Any:
    pairs = [(o, fitted(c, o)) for o, c in zip(outs, cotangents, strict=True) if o.requires_grad]
    attached, given = zip(*pairs, strict=True)
    try:
        return torch.autograd.grad(attached, inputs, given, materialize_grads=True, **options)
    except RuntimeError as error:
        # torch.library's stand-in for a backward that was never registered raises it itself.
        innermost = frames_of(error)[-1]
        if _modules(error)[-1] == "torch._library.autograd" and not getattr(
            innermost.f_locals.get("info"), "_backward_fn", True
        ):
            raise NoGradient("its custom operator has no registered backward") from error
        raise


class TorchArrays(Arrays):
    differentiates = True

    def __init__(self, target: Any) -> None:
        self.target = target
        self.device = str(target)

    def place(self, buffer: NDArray[Any], geometry: Geometry) -> Placed:
        if any(s < 0 and n > 1 for n, s in zip(geometry.shape, geometry.strides, strict=True)):
            raise Inexpressible("PyTorch has no negative strides")
        try:
            storage = _from_numpy(buffer).to(self.target)
        except TypeError as error:
            raise Inexpressible(str(error)) from error
        strides = [abs(stride) for stride in geometry.strides]
        # Detached, the tensor is no view to autograd, as a user's own would not be.
        tensor = storage.as_strided(geometry.shape, strides, geometry.offset).detach()
        return Placed(tensor, storage)

    def refill(self, placed: Placed, buffer: NDArray[Any]) -> None:
        placed.storage.copy_(_from_numpy(buffer))

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def read(self, tensor: Any) -> NDArray[Any]:
        tensor = tensor.detach().to_dense().cpu().resolve_neg()
        if (name := str(tensor.dtype).removeprefix("torch.")) in _BY_BITS:
            return np.asarray(tensor.view(_BY_BITS[name]).numpy().view(numpy_dtype(name)))
        return np.asarray(tensor.numpy(force=True))

    def extent(self, tensor: Any) -> tuple[int, int] | None:
        if tensor.layout != torch.strided:
            return None
        size = tensor.element_size()
        return span(tensor.data_ptr(), tensor.shape, [s * size for s in tensor.stride()], size)

    def scribble(self, tensor: Any) -> None:
        with torch.inference_mode():  # In which tensors made in either mode can be written.
            tensor.detach().fill_(SCRIBBLE)

    def release(self) -> None:
        if self.target.type == "cuda":
            torch.cuda.empty_cache()

    def wait(self, results: object) -> None:
        if self.target.type != "cpu":
            torch.accelerator.synchronize(self.target)

    def is_lost(self) -> bool:
        try:
            self.wait(None)
        except RuntimeError:
            return True
        return False

    def differentiate(
        self,
        forward: Callable[..., Any],
        arguments: Mapping[str, Any],
        wrt: Sequence[str],
        unused_is_zero: bool = False,
    ) -> Callable[..., tuple[Any, ...]]:
        if self.timed and (compiled := sys.modules.get("torch._functorch.config")):
            cast(Any, compiled).donated_buffer = False  # Or a compiled backward runs only once.
        leaves = {name: arguments[name].detach().requires_grad_() for name in wrt}
        try:
            with torch.enable_grad():
                aliases = {
                    name: Alias.apply(leaves[name]) for name in wrt if name in self.overwritten
                }
                outs = as_tuple(forward(**{**arguments, **leaves, **aliases}))
        except (Inexpressible, MemoryError, torch.cuda.OutOfMemoryError):
            raise
        except Exception as error:
            # The same call has returned without autograd. Only a Function claims to work with it.
            if "torch.autograd.function" in _modules(error):
                raise
            raise NoGradient(cause_of(error)) from error
        if not any(getattr(out, "requires_grad", False) for out in outs):
            raise NoGradient("its result is not attached to the graph")
        nodes = _graph(outs)
        if any(node.name().rpartition("::")[2] in _NO_DERIVATIVE for node in nodes):
            raise NoGradient("it calls an operator that has no derivative")
        reached = {*map(id, outs), *(id(n.variable) for n in nodes if hasattr(n, "variable"))}
        for name, leaf in leaves.items():
            if id(leaf) not in reached and not unused_is_zero:
                raise NoGradient(f"its result is not attached to {name}")
        inputs, again = list(leaves.values()), self.timed
        return lambda *cotangents: tuple(_pulled(outs, inputs, cotangents, retain_graph=again))

    def _traced_gradients(
        self,
        forward: Callable[..., Any],
        arguments: Mapping[str, Any],
        wrt: Sequence[str],
        cotangents: Sequence[Any],
    ) -> tuple[Any, ...]:
        outs, inputs = as_tuple(forward(**arguments)), [arguments[name] for name in wrt]
        return tuple(_pulled(outs, inputs, cotangents, create_graph=True))

    def seconds(self, call: Callable[[], object], repeats: int) -> float:
        if self.target.type != "cuda":
            return super().seconds(call, repeats)
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        return self._between_events(start, stop, call, repeats)

    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__)}


def create(device: str | None) -> Arrays:
    try:
        target = torch.empty(1, device=device or "cpu").device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(
            f"PyTorch cannot use DEVICE = {device!r}: {cause}. Name a device that it has, "
            'such as "cpu".'
        ) from error
    if target.type == "meta":
        raise UsageError('Tensors on DEVICE = "meta" hold no values. Use "cpu" or an accelerator.')
    if target.type == "cuda":
        torch.cuda.set_device(target)
    return TorchArrays(target)
