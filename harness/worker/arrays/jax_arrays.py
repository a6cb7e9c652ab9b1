"""JAX arrays, for ARRAYS = "jax". They are immutable and have no strides."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ...model.errors import UsageError
from .base import (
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
from .numpy_arrays import view


@contextmanager
def _following() -> Iterator[None]:
    """An error under autograd is the plug-in's only if it comes through a derivative of its own."""
    try:
        yield
    except (Inexpressible, MemoryError):
        raise
    except Exception as error:
        modules = (frame.f_globals.get("__name__") for frame in frames_of(error))
        if "jax._src.custom_derivatives" in modules:
            raise
        raise NoGradient(cause_of(error)) from error


class JaxArrays(Arrays):
    differentiates = True
    mutable = False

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
        self,
        forward: Callable[..., Any],
        arguments: Mapping[str, Any],
        wrt: Sequence[str],
        unused_is_zero: bool = False,
    ) -> Callable[..., tuple[Any, ...]]:
        def of_primals(*primals: Any) -> Any:
            return as_tuple(forward(**{**arguments, **dict(zip(wrt, primals, strict=True))}))

        with _following():
            outs, transposed = jax.vjp(of_primals, *(arguments[name] for name in wrt))
        self.wait(transposed)

        # The residuals are arguments, so that XLA cannot fold them into the program.
        def apply(transposed: Any, cotangents: Any) -> Any:
            return transposed(tuple(map(fitted, cotangents, outs)))

        # Jitting the pull-back saves some dispatch, at the price of compiling for every case.
        compiled = jax.jit(apply) if self.timed else apply

        def pull_back(*cotangents: Any) -> tuple[Any, ...]:
            with _following():
                return tuple(compiled(transposed, cotangents))

        return pull_back

    def versions(self) -> dict[str, str]:
        return {"jax": str(jax.__version__)}


def create(device: str | None) -> Arrays:
    jax.config.update("jax_enable_x64", True)  # Or float64 and int64 would be cut to 32 bits.
    jax.config.update("jax_traceback_filtering", "off")  # _following reads the frames.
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
