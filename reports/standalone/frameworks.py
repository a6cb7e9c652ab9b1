"""The tensors that a plug-in can ask for with ARRAYS: views of a flat buffer, where possible."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def strided(buffer: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
    size = buffer.itemsize
    steps = [stride * size for stride in strides]
    return np.ndarray(shape, buffer.dtype, buffer.view(np.uint8).data, offset * size, steps)


def dtype_of(name: str) -> Any:
    if name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


class NumpyTensors:
    def __init__(self, device: str | None) -> None:
        self.device = device

    def upload(self, buffer: Any) -> Any:
        return buffer

    def view(self, flat: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        return strided(flat, shape, strides, offset)

    def refill(self, flat: Any, buffer: Any) -> None:
        flat[:] = buffer

    def read(self, value: Any) -> Any:
        """A tensor's values in NumPy, and None for anything else."""
        return np.asarray(value) if isinstance(value, np.ndarray | np.generic) else None

    def address(self, value: Any) -> tuple[int, Sequence[int]] | None:
        """Where a tensor's first element is, and its strides in bytes."""
        return (value.ctypes.data, value.strides) if isinstance(value, np.ndarray) else None


class TorchTensors(NumpyTensors):
    def __init__(self, device: str | None) -> None:
        import torch

        self.torch, self.device = torch, device or "cpu"

    def upload(self, buffer: Any) -> Any:
        raw = self.torch.from_numpy(buffer.view(np.uint8))
        return raw.view(getattr(self.torch, buffer.dtype.name)).to(self.device)

    def view(self, flat: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        return flat.as_strided(shape, [abs(stride) for stride in strides], offset).detach()

    def refill(self, flat: Any, buffer: Any) -> None:
        flat.copy_(self.upload(buffer))

    def read(self, value: Any) -> Any:
        if not isinstance(value, self.torch.Tensor):
            return super().read(value)
        value = value.detach().to_dense().cpu().resolve_neg()
        if value.dtype == self.torch.bfloat16:
            return value.view(self.torch.int16).numpy().view(dtype_of("bfloat16"))
        return value.numpy(force=True)

    def address(self, value: Any) -> tuple[int, Sequence[int]] | None:
        if not isinstance(value, self.torch.Tensor) or value.layout != self.torch.strided:
            return None
        return value.data_ptr(), [stride * value.element_size() for stride in value.stride()]

    def gradients(self, forward: Callable[..., Any], inputs: Sequence[Any], out_grad: Any) -> Any:
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        with self.torch.enable_grad():
            out = forward(*leaves)
        out_grad = out_grad.reshape(1) if out.shape == (1,) and not out_grad.ndim else out_grad
        return self.torch.autograd.grad(out, leaves, out_grad, materialize_grads=True)


class JaxTensors(NumpyTensors):
    """JAX arrays are immutable and have no strides, so the buffer stays with NumPy."""

    def __init__(self, device: str | None) -> None:
        import jax

        platform, _, index = (device or "cpu").partition(":")
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_device", jax.devices(platform)[int(index or 0)])
        self.jax = jax

    def view(self, flat: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        return self.jax.device_put(strided(flat, shape, strides, offset).copy())

    def read(self, value: Any) -> Any:
        return np.asarray(value) if isinstance(value, self.jax.Array) else super().read(value)

    def gradients(self, forward: Callable[..., Any], inputs: Sequence[Any], out_grad: Any) -> Any:
        out, pull_back = self.jax.vjp(forward, *inputs)
        out_grad = out_grad.reshape(1) if out.shape == (1,) and not out_grad.ndim else out_grad
        return self.jax.jit(lambda pull, cotangent: pull(cotangent))(pull_back, out_grad)


class PaddleTensors(NumpyTensors):
    def __init__(self, device: str | None) -> None:
        import paddle

        paddle.set_device((device or "cpu").replace("cuda", "gpu"))
        self.paddle = paddle

    def upload(self, buffer: Any) -> Any:
        is_bfloat16 = buffer.dtype.name == "bfloat16"  # Paddle reads uint16 as that.
        return self.paddle.to_tensor(buffer.view(np.uint16) if is_bfloat16 else buffer)

    def view(self, flat: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        if 0 in shape:
            return self.paddle.empty(shape, flat.dtype)
        return self.paddle.as_strided(flat, shape, strides, offset * flat.element_size())

    def refill(self, flat: Any, buffer: Any) -> None:
        flat.copy_(self.upload(buffer), True)

    def read(self, value: Any) -> Any:
        if not isinstance(value, self.paddle.Tensor):
            return super().read(value)
        is_bfloat16 = value.dtype == self.paddle.bfloat16
        return value.numpy().view(dtype_of("bfloat16")) if is_bfloat16 else value.numpy()

    def address(self, value: Any) -> tuple[int, Sequence[int]] | None:
        if isinstance(value, self.paddle.Tensor) and value.is_dense() and value._is_initialized():
            return value.data_ptr(), [stride * value.element_size() for stride in value.strides]
        return None

    def gradients(self, forward: Callable[..., Any], inputs: Sequence[Any], out_grad: Any) -> Any:
        leaves = [tensor.detach() for tensor in inputs]
        for leaf in leaves:
            leaf.stop_gradient = False
        with self.paddle.enable_grad():
            out = forward(*leaves)
        if tuple(out.shape) == (1,) and not out_grad.ndim:
            out_grad = out_grad.reshape([1])
        found = self.paddle.grad([out], leaves, [out_grad], allow_unused=True)
        pairs = zip(leaves, found, strict=True)
        return [self.paddle.zeros_like(leaf) if each is None else each for leaf, each in pairs]


class CupyTensors(NumpyTensors):
    def __init__(self, device: str | None) -> None:
        import cupy

        cupy.cuda.Device(int((device or "").partition(":")[2] or 0)).use()
        self.cupy = cupy

    def upload(self, buffer: Any) -> Any:
        return self.cupy.array(buffer)

    def view(self, flat: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        steps = tuple(stride * flat.itemsize for stride in strides)
        return self.cupy.ndarray(shape, flat.dtype, flat.data + offset * flat.itemsize, steps)

    def refill(self, flat: Any, buffer: Any) -> None:
        flat.set(buffer)

    def read(self, value: Any) -> Any:
        self.cupy.cuda.Device().synchronize()
        return value.get() if isinstance(value, self.cupy.ndarray) else super().read(value)

    def address(self, value: Any) -> tuple[int, Sequence[int]] | None:
        return (value.data.ptr, value.strides) if isinstance(value, self.cupy.ndarray) else None


class NumbaTensors(NumpyTensors):
    """Numba's device arrays: on a GPU, or in its simulator, where they wrap NumPy's."""

    def __init__(self, device: str | None) -> None:
        from numba import config, cuda

        self.cuda: Any = cuda
        self.simulated = bool(getattr(config, "ENABLE_CUDASIM", False))
        if not self.simulated:
            self.cuda.select_device(int((device or "").partition(":")[2] or 0))

    def over(self, address: int, shape: Any, strides: Any, dtype: Any, owner: Any) -> Any:
        layout = {"shape": tuple(shape), "strides": strides, "typestr": dtype.str, "version": 3}
        return self.cuda.from_cuda_array_interface(layout | {"data": (address, False)}, owner)

    def upload(self, buffer: Any) -> Any:
        return buffer if self.simulated else self.cuda.to_device(buffer)

    def view(self, flat: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        if self.simulated:
            return self.cuda.devicearray.FakeCUDAArray(strided(flat, shape, strides, offset))
        self.cuda.synchronize()
        size, start = flat.dtype.itemsize, flat.__cuda_array_interface__["data"][0]
        steps = tuple(stride * size for stride in strides)
        return self.over(start + offset * size, shape, steps, flat.dtype, flat)

    def refill(self, flat: Any, buffer: Any) -> None:
        if self.simulated:
            flat[:] = buffer
        else:
            flat.copy_to_device(buffer)
            self.cuda.synchronize()

    def read(self, value: Any) -> Any:
        if not getattr(value, "__cuda_ndarray__", False):
            return super().read(value)
        if self.simulated:
            return np.asarray(value.copy_to_host())
        self.cuda.synchronize()
        if not (span := extent(self, value)):
            return np.empty(value.shape, value.dtype)
        # Numba's own copy refuses negative strides, so this copies the bytes that are spanned.
        length = len(span) - 1 + value.dtype.itemsize
        raw = self.over(span.start, [length], None, np.dtype(np.uint8), value).copy_to_host()
        first = value.__cuda_array_interface__["data"][0] - span.start
        return np.ndarray(value.shape, value.dtype, raw, first, value.strides)

    def address(self, value: Any) -> tuple[int, Sequence[int]] | None:
        if not getattr(value, "__cuda_ndarray__", False):
            return super().address(value)
        interface = value.__array_interface__ if self.simulated else value.__cuda_array_interface__
        return interface["data"][0], value.strides


def extent(tensors: NumpyTensors, value: Any) -> range:
    """The addresses from a tensor's lowest element to its highest. Empty if there are none."""
    placed = tensors.address(value)
    if placed is None or 0 in value.shape:
        return range(0)
    reaches = [(size - 1) * step for size, step in zip(value.shape, placed[1], strict=True)]
    start = placed[0] + sum(reach for reach in reaches if reach < 0)
    return range(start, start + sum(map(abs, reaches)) + 1)
