"""JAX arrays, for ARRAYS = "jax". They are immutable and have no strides."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ...model.errors import UsageError
from .base import Arrays, Geometry, Inexpressible, Placed
from .numpy_arrays import view


class JaxArrays(Arrays):
    differentiates = True

    def __init__(self, target: Any) -> None:
        self.target = target
        self.device = "cpu" if target.platform == "cpu" else str(target)

    def place(self, buffer: NDArray[Any], geometry: Geometry) -> Placed:
        array = view(buffer, geometry)
        if not array.flags.c_contiguous:
            raise Inexpressible("JAX arrays have no strides")
        # JAX may adopt the memory that it is given, and takes that never to change.
        return Placed(jax.device_put(array.copy(), self.target).block_until_ready(), None)

    def refill(self, placed: Placed, buffer: NDArray[Any]) -> None:
        raise Inexpressible("JAX arrays are immutable")

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def read(self, tensor: Any) -> NDArray[Any]:
        return np.asarray(tensor)

    def extent(self, tensor: Any) -> tuple[int, int] | None:
        return None

    def wait(self, results: object) -> None:
        jax.block_until_ready(results)

    def is_lost(self) -> bool:
        try:
            np.asarray(jax.device_put(np.zeros(1, np.float32), self.target))
        except RuntimeError:
            return True
        return False

    def differentiate(
        self, forward: Callable[..., Any], arguments: Mapping[str, Any], wrt: Sequence[str]
    ) -> Callable[[Any], tuple[Any, ...]]:
        def of_primals(*primals: Any) -> Any:
            return forward(**{**arguments, **dict(zip(wrt, primals, strict=True))})

        try:
            out, transposed = jax.vjp(of_primals, *(arguments[name] for name in wrt))
        except jax.errors.TracerArrayConversionError as error:
            raise Inexpressible("autograd cannot follow a function that leaves JAX") from error
        self.wait(transposed)

        # The residuals are arguments, so that XLA cannot fold them into the program.
        def apply(transposed: Any, out_grad: Any) -> Any:
            lifted = out.shape == (1,) and out_grad.ndim == 0
            return transposed(out_grad.reshape(1) if lifted else out_grad)

        # Jitting the pull-back saves some dispatch, at the price of compiling for every case.
        compiled = jax.jit(apply) if self.timed else apply
        return lambda out_grad: tuple(compiled(transposed, out_grad))

    def versions(self) -> dict[str, str]:
        return {"jax": str(jax.__version__)}


def create(device: str | None) -> Arrays:
    jax.config.update("jax_enable_x64", True)  # Or float64 and int64 would be cut to 32 bits.
    platform, _, index = str(device or "cpu").partition(":")
    try:
        target = jax.devices(platform)[int(index or 0)]
    except (RuntimeError, IndexError, ValueError) as error:
        raise UsageError(
            f"JAX cannot use DEVICE = {device!r}: {error}. Name a device that it has, "
            'such as "cpu" or "cuda:0".'
        ) from error
    jax.config.update("jax_default_device", target)
    return JaxArrays(target)
