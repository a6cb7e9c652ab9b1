"""PyTorch tensors, for ARRAYS = "torch"."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

from ...model.errors import UsageError
from .base import Arrays, Geometry, Inexpressible, Placed
from .strides import span

# What PyTorch says of a forward function that its autograd cannot follow.
_NO_AUTOGRAD = ("on Tensor that requires grad", "no autograd formula was registered")


def _from_numpy(buffer: NDArray[Any]) -> Any:
    if buffer.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(buffer.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(buffer)


def _under_autograd(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except RuntimeError as error:
        if any(phrase in str(error) for phrase in _NO_AUTOGRAD):
            raise Inexpressible(f"autograd cannot follow this function: {error}") from error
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
        if tensor.dtype == torch.bfloat16:
            return np.asarray(tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
        return np.asarray(tensor.numpy(force=True))

    def extent(self, tensor: Any) -> tuple[int, int] | None:
        if tensor.layout != torch.strided:
            return None
        size = tensor.element_size()
        return span(tensor.data_ptr(), tensor.shape, [s * size for s in tensor.stride()], size)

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
        self, forward: Callable[..., Any], arguments: Mapping[str, Any], wrt: Sequence[str]
    ) -> Callable[[Any], tuple[Any, ...]]:
        leaves = {name: arguments[name].detach().requires_grad_() for name in wrt}
        with torch.enable_grad():
            out = _under_autograd(lambda: forward(**{**arguments, **leaves}))
        if not getattr(out, "requires_grad", False):
            raise Inexpressible("the result is not attached to PyTorch's autograd graph")
        inputs = tuple(leaves.values())

        def pull_back(out_grad: Any) -> tuple[Any, ...]:
            if out.shape == (1,) and out_grad.ndim == 0:
                out_grad = out_grad.reshape(1)
            gradients = _under_autograd(
                lambda: torch.autograd.grad(
                    out, inputs, out_grad, retain_graph=True, materialize_grads=True
                )
            )
            return tuple(gradients)

        return pull_back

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
