"""What the worker needs from a framework in order to hand its tensors to a plug-in."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Inexpressible(Exception):
    """The framework cannot express this layout, dtype or step. The case is not exercised."""


class Geometry(NamedTuple):
    """A tensor's place in a flat buffer, counted in elements. Strides may be negative or zero."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    readonly: bool = False


class Placed(NamedTuple):
    """A native tensor, and the flat native buffer (guard bands included) that it is a view of.

    `storage` is None where the framework's tensors own their memory and cannot be views.
    """

    tensor: Any
    storage: Any


class Arrays(ABC):
    """Moves NumPy data to and from one framework's tensors, on one device. It computes nothing."""

    device: str = "cpu"
    differentiates: bool = False
    timed: bool = False  # Set while calls are prepared for the benchmark.

    @abstractmethod
    def place(self, buffer: NDArray[Any], geometry: Geometry) -> Placed:
        """A tensor over a flat buffer, which it may share. Raises Inexpressible."""

    @abstractmethod
    def refill(self, placed: Placed, buffer: NDArray[Any]) -> None:
        """Write a new flat buffer over the same memory. Raises Inexpressible."""

    @abstractmethod
    def is_tensor(self, value: object) -> bool: ...

    @abstractmethod
    def read(self, tensor: Any) -> NDArray[Any]:
        """A tensor's values now, with its shape and dtype. May share the tensor's memory."""

    @abstractmethod
    def extent(self, tensor: Any) -> tuple[int, int] | None:
        """The addresses [start, stop) that a tensor spans. None if it is empty or immutable."""

    def wait(self, results: object) -> None:  # noqa: B027
        """Block until the work behind a plug-in's results is done, and raise if it faulted."""

    def is_lost(self) -> bool:
        """Whether a fault has left the device unusable, so that the worker must restart."""
        return False

    def differentiate(
        self, forward: Callable[..., Any], arguments: Mapping[str, Any], wrt: Sequence[str]
    ) -> Callable[[Any], tuple[Any, ...]]:
        """Run `forward(**arguments)`, which gives one tensor, under the framework's autograd.

        The function returned takes out_grad to the gradients of `wrt`, and can be called again.
        """
        raise Inexpressible("this kind of array has no autograd")

    def seconds(self, call: Callable[[], object], repeats: int) -> float:
        """The time that `repeats` calls take, with their asynchronous work."""
        start = time.perf_counter()
        for _ in range(repeats):
            self.wait(call())
        return time.perf_counter() - start

    def _between_events(
        self, start: Any, stop: Any, call: Callable[[], object], repeats: int
    ) -> float:
        """`seconds` on a CUDA device, given two of the framework's timing events."""
        self.wait(None)
        start.record()
        for _ in range(repeats):
            call()
        self.wait(None)  # An event alone would miss work on the plug-in's other streams.
        stop.record()
        stop.synchronize()
        return self._milliseconds(start, stop) / 1000

    def _milliseconds(self, start: Any, stop: Any) -> float:
        return float(start.elapsed_time(stop))

    def copy(self, target: Any, source: Any) -> None:
        """Copy one flat buffer over another, on the device."""
        target[...] = source

    def versions(self) -> dict[str, str]:
        return {}
