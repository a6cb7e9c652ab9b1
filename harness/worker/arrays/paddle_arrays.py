"""Paddle tensors, for ARRAYS = "paddle"."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import paddle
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


def _pulled(
    outs: Sequence[Any],
    inputs: Mapping[str, Any],
    cotangents: Any,
    unused_is_zero: bool,
    **options: bool,
) -> tuple[Any, ...]:
    pairs = [
        (o, fitted(c, o)) for o, c in zip(outs, cotangents, strict=True) if not o.stop_gradient
    ]
    attached, given = map(list, zip(*pairs, strict=True))
    found = paddle.grad(attached, list(inputs.values()), given, allow_unused=True, **options)
    gradients = dict(zip(inputs, found, strict=True))
    for name in [name for name, gradient in gradients.items() if gradient is None]:
        if not unused_is_zero:
            raise NoGradient(f"its result is not attached to {name}")
        gradients[name] = paddle.zeros_like(inputs[name])
    return tuple(gradients.values())


class PaddleArrays(Arrays):
    differentiates = True

    def __init__(self, device: str) -> None:
        self.device = device

    def _from_numpy(self, buffer: NDArray[Any]) -> Any:
        if (name := dtype_name(buffer.dtype)).startswith("float8"):
            return paddle.to_tensor(buffer.view(np.int8)).view(getattr(paddle, name))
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
        if (name := str(tensor.dtype).removeprefix("paddle.")).startswith("float8"):
            return values.view(numpy_dtype(name))
        return values.view(ml_dtypes.bfloat16) if tensor.dtype == paddle.bfloat16 else values

    def extent(self, tensor: Any) -> tuple[int, int] | None:
        if not (tensor.is_dense() and tensor._is_initialized()):
            return None
        size = tensor.element_size()
        strides = [stride * size for stride in tensor.strides]
        return span(tensor.data_ptr(), tuple(tensor.shape), strides, size)

    def scribble(self, tensor: Any) -> None:
        tensor.detach().copy_(paddle.full(tensor.shape, SCRIBBLE).astype(tensor.dtype), True)

    def release(self) -> None:
        if self.device.startswith("gpu"):
            paddle.device.cuda.empty_cache()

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
        self,
        forward: Callable[..., Any],
        arguments: Mapping[str, Any],
        wrt: Sequence[str],
        unused_is_zero: bool = False,
    ) -> Callable[..., tuple[Any, ...]]:
        leaves = {name: arguments[name].detach() for name in wrt}
        for leaf in leaves.values():
            leaf.stop_gradient = False
        try:
            with paddle.enable_grad():
                outs = as_tuple(forward(**{**arguments, **leaves}))
        except (Inexpressible, MemoryError):
            raise
        except Exception as error:
            # The same call has returned without autograd. Only a PyLayer claims to work with it.
            values = (value for frame in frames_of(error) for value in frame.f_locals.values())
            if any(isinstance(value, paddle.autograd.PyLayerContext) for value in values):
                raise
            raise NoGradient(cause_of(error)) from error
        if all(getattr(out, "stop_gradient", True) for out in outs):
            raise NoGradient("its result is not attached to the graph")
        again = self.timed
        return lambda *given: _pulled(outs, leaves, given, unused_is_zero, retain_graph=again)

    def _traced_gradients(
        self,
        forward: Callable[..., Any],
        arguments: Mapping[str, Any],
        wrt: Sequence[str],
        cotangents: Sequence[Any],
    ) -> tuple[Any, ...]:
        outs, inputs = as_tuple(forward(**arguments)), {name: arguments[name] for name in wrt}
        return _pulled(outs, inputs, cotangents, unused_is_zero=True, create_graph=True)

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
