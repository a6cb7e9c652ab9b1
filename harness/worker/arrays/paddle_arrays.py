"""Paddle tensors, for ARRAYS = "paddle"."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import paddle
from numpy.typing import NDArray

from ...model.errors import UsageError
from .base import Arrays, Geometry, Inexpressible, Placed
from .strides import span


class PaddleArrays(Arrays):
    differentiates = True

    def __init__(self, device: str) -> None:
        self.device = device

    def _from_numpy(self, buffer: NDArray[Any]) -> Any:
        # Paddle reads NumPy's uint16 as bfloat16.
        bits = buffer.view(np.uint16) if buffer.dtype == ml_dtypes.bfloat16 else buffer
        return paddle.to_tensor(bits)

    def place(self, buffer: NDArray[Any], geometry: Geometry) -> Placed:
        storage = self._from_numpy(buffer)
        if 0 in geometry.shape:
            return Placed(paddle.empty(geometry.shape, storage.dtype), storage)
        offset = geometry.offset * buffer.itemsize  # Paddle counts it in bytes.
        return Placed(paddle.as_strided(storage, geometry.shape, geometry.strides, offset), storage)

    def refill(self, placed: Placed, buffer: NDArray[Any]) -> None:
        placed.storage.copy_(self._from_numpy(buffer), True)

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, paddle.Tensor)

    def read(self, tensor: Any) -> NDArray[Any]:
        if tensor.is_selected_rows():
            raise Inexpressible("Paddle's SelectedRows cannot be read as a dense tensor")
        values: NDArray[Any] = tensor.numpy()
        return values.view(ml_dtypes.bfloat16) if tensor.dtype == paddle.bfloat16 else values

    def extent(self, tensor: Any) -> tuple[int, int] | None:
        if not (tensor.is_dense() and tensor._is_initialized()):
            return None
        size = tensor.element_size()
        strides = [stride * size for stride in tensor.strides]
        return span(tensor.data_ptr(), tuple(tensor.shape), strides, size)

    def wait(self, results: object) -> None:
        if self.device != "cpu":
            paddle.device.synchronize()

    def is_lost(self) -> bool:
        try:
            self.wait(None)
        except (OSError, RuntimeError):
            return True
        return False

    def differentiate(
        self, forward: Callable[..., Any], arguments: Mapping[str, Any], wrt: Sequence[str]
    ) -> Callable[[Any], tuple[Any, ...]]:
        leaves = {name: arguments[name].detach() for name in wrt}
        for leaf in leaves.values():
            leaf.stop_gradient = False
        with paddle.enable_grad():
            out = forward(**{**arguments, **leaves})
        if getattr(out, "stop_gradient", True):
            raise Inexpressible("the result is not attached to Paddle's autograd graph")
        inputs = list(leaves.values())

        def pull_back(out_grad: Any) -> tuple[Any, ...]:
            if tuple(out.shape) == (1,) and out_grad.ndim == 0:
                out_grad = out_grad.reshape([1])
            gradients = paddle.grad([out], inputs, [out_grad], retain_graph=True, allow_unused=True)
            return tuple(
                paddle.zeros_like(input) if gradient is None else gradient
                for input, gradient in zip(inputs, gradients, strict=True)
            )

        return pull_back

    def seconds(self, call: Callable[[], object], repeats: int) -> float:
        if not self.device.startswith("gpu"):
            return super().seconds(call, repeats)
        start, stop = (paddle.device.Event(enable_timing=True) for _ in range(2))
        return self._between_events(start, stop, call, repeats)

    def versions(self) -> dict[str, str]:
        return {"paddle": str(paddle.__version__)}


def create(device: str | None) -> Arrays:
    try:
        paddle.set_device(str(device or "cpu").replace("cuda", "gpu"))
    except (ValueError, RuntimeError, OSError, AssertionError) as error:
        raise UsageError(
            f"Paddle cannot use DEVICE = {device!r}: {error}. Name a device that it has, "
            'such as "cpu" or "gpu:0".'
        ) from error
    return PaddleArrays(paddle.get_device())
