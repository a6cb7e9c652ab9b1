"""What the worker needs from a framework in order to hand its tensors to a plug-in."""

import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, NamedTuple

from numpy.typing import NDArray

# What is written over a result that its owner is done with. Every dtype can take it.
SCRIBBLE = 77


class Inexpressible(Exception):
    """The framework cannot express this layout, dtype or step. The case is not exercised."""


class NoGradient(Exception):
    """The forward function has no derivative that autograd can use. That is no fault."""


def cause_of(error: BaseException) -> str:
    """An error's type and the start of its message."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:120]}"


def frames_of(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def fitted(cotangent: Any, out: Any) -> Any:
    """A 0-d cotangent takes the shape [1] of a result that has it. That breaks its own clause."""
    return cotangent.reshape((1,)) if tuple(out.shape) == (1,) and not cotangent.ndim else cotangent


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
    mutable: bool = True
    simulated: bool = False
    overwritten: Sequence[str] = ()  # The arguments that the next forward call may write over.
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

    def scribble(self, tensor: Any) -> None:
        """Write over a result's own memory, as its owner may."""
        tensor[...] = SCRIBBLE

    def release(self) -> None:  # noqa: B027
        """Give cached device memory back, for the other workers."""

    def wait(self, results: object) -> None:  # noqa: B027
        """Block until the work behind a plug-in's results is done, and raise if it faulted."""

    def is_lost(self) -> bool:
        """Whether a fault has left the device unusable, so that the worker must restart."""
        return False

    def differentiate(
        self,
        forward: Callable[..., Any],
        arguments: Mapping[str, Any],
        wrt: Sequence[str],
        unused_is_zero: bool = False,
    ) -> Callable[..., tuple[Any, ...]]:
        """Run `forward(**arguments)`, which gives a tensor or a tuple of them, under autograd.

        The function returned takes a cotangent for each to the gradients of `wrt`. It can be called
        again only if `timed` is set. Both raise NoGradient unless the plug-in's own rule failed.
        An input that the graph does not reach went through a kernel that autograd cannot see,
        unless `unused_is_zero`.
        """
        raise NoGradient("this kind of array has no autograd")

    def differentiate_twice(
        self,
        forward: Callable[..., Any],
        arguments: Mapping[str, Any],
        wrt: Sequence[str],
        cotangents: Sequence[Any],
        directions: Mapping[str, Any],
    ) -> tuple[Any, ...]:
        """The gradients of the sum of the first gradients' dot products with the directions."""

        def gradients(**given: Any) -> tuple[Any, ...]:
            return self._traced_gradients(forward, given, list(directions), cotangents)

        every = list(dict.fromkeys([*wrt, *directions]))
        try:
            pull_back = self.differentiate(gradients, arguments, every, unused_is_zero=True)
            found = pull_back(*directions.values())
        except (Inexpressible, MemoryError):
            raise
        except Exception as error:  # A kernel owes no second derivative.
            raise NotImplementedError(f"it has no second derivative ({cause_of(error)})") from error
        return found[: len(wrt)]

    def _traced_gradients(
        self,
        forward: Callable[..., Any],
        arguments: Mapping[str, Any],
        wrt: Sequence[str],
        cotangents: Sequence[Any],
    ) -> tuple[Any, ...]:
        """First gradients that an enclosing `differentiate` can follow."""
        return self.differentiate(forward, arguments, wrt)(*cotangents)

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
