"""The allocations and launches of one call, which are done at once and recorded for a plan."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .backends import Stream
from .kernel import Geometry, Grid, Kernel, Variant
from .tensor import INT64, DType, Ints, Tensor, dense_strides

# A step takes the stream and the address of each buffer. It returns True to abandon a replay.
Step = Callable[[Stream, list[int]], bool | None]


class Queue:
    """A call's buffers are its device arrays, and then whatever it allocates."""

    def __init__(self, stream: Stream, addresses: list[int], owners: list[Any]) -> None:
        self.stream, self.addresses, self.owners = stream, addresses, owners
        self.allocations: list[tuple[Ints, DType]] = []
        self.steps: list[Step] = []
        self.repeatable = True  # False once the host has sent data, or has acted on some.

    def address(self, tensor: Tensor) -> int:
        return self.addresses[tensor.buffer] + tensor.offset

    def empty(self, shape: Ints, dtype: DType) -> Tensor:
        address, owner = self.stream.allocator(shape, dtype)(self.stream)
        self.addresses.append(address)
        self.owners.append(owner)
        self.allocations.append((shape, dtype))
        return Tensor(len(self.owners) - 1, 0, shape, dense_strides(shape), dtype)

    def upload(self, array: NDArray[Any]) -> Tensor:
        """A copy of a C-contiguous array, which the caller is then free to change."""
        self.repeatable = False
        tensor = self.empty(array.shape, array.dtype)
        if array.size:
            self.stream.upload(self.address(tensor), array)
        return tensor

    def download(self, tensor: Tensor) -> NDArray[Any]:
        """The values of a C-contiguous tensor."""
        self.repeatable = False
        array = np.empty(tensor.shape, tensor.dtype)
        if array.size:
            self.stream.download(self.address(tensor), array)
        return array

    def flag(self) -> Tensor:
        """One int64 that is 0 until a kernel finds an invalid value and sets it."""
        flag = self.empty((1,), INT64)
        self._do(lambda stream, addresses: stream.clear(addresses[flag.buffer], INT64.itemsize))
        return flag

    def is_set(self, flag: Tensor) -> bool:
        """Wait for a flag. A replay that finds it set gives way to the full call, which raises."""

        def read_flag(stream: Stream, addresses: list[int]) -> bool:
            word = np.empty(1, INT64)
            stream.download(addresses[flag.buffer], word)
            return bool(word[0])

        return bool(self._do(read_flag))

    def geometry(self, kernel: Kernel, variant: Variant) -> Geometry:
        return self.stream.geometry(kernel, variant)

    def launch(self, kernel: Kernel, variant: Variant, grid: Grid, *parameters: Any) -> None:
        self._do(self.stream.bind(kernel, variant, grid, parameters))

    def _do(self, step: Step) -> bool | None:
        self.steps.append(step)
        return step(self.stream, self.addresses)
