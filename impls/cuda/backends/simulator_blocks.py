"""Runs the threads of a cluster of blocks for Numba's simulator.

Numba's own scheduler spins while it waits for them, which takes most of a launch's time, and far
more on a busy machine. It also lets a thread skip a barrier, which a GPU does not, and runs one
block at a time.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cuda.simulator.kernelapi import Dim3

from .simulator_threads import WARP


class _Group:
    """The threads of a warp, a block or a cluster, where they wait for each other."""

    def __init__(self, size: int) -> None:
        self.arrays: dict[Any, Any] = {}  # A block's shared memory.
        self.ended: list[int] = []
        self._size, self._changed = size, threading.Condition()
        self._offers: dict[int, Any] = {}

    def exchange(self, value: Any) -> list[Any]:
        """Wait for all, and give each one's value in the order of their numbers."""
        thread: Any = threading.current_thread()
        with self._changed:
            offers = self._offers
            offers[thread.number] = value
            if len(offers) == self._size:
                self._offers = {}
                self._changed.notify_all()
            self._changed.wait_for(lambda: len(offers) == self._size or self.ended)
            if len(offers) < self._size:
                raise RuntimeError(f"thread {self.ended[0]} ended while others wait at a barrier")
        return [offers[number] for number in sorted(offers)]

    def leave(self, number: int) -> None:
        with self._changed:
            self.ended.append(number)
            self._changed.notify_all()


class Cluster:
    """Stands in for Numba's BlockManager, in a grid of one dimension that counts clusters."""

    def __init__(
        self, blocks: int, function: Callable[..., None], grid: Any, block: Any, debug: bool
    ) -> None:
        self._function, self._size = function, block[0]
        self.blocks = [_Group(self._size) for _ in range(blocks)]
        self._warps = [_Group(WARP) for _ in range(blocks * self._size // WARP)]
        self._whole = _Group(blocks * self._size)
        self._errors: list[Exception] = []

    def rare(self) -> None:
        """A thread has left the common path."""

    def run(self, place: tuple[int, int, int], *arguments: Any) -> None:
        threads = [
            threading.Thread(target=self._run_thread, args=(place, number, arguments), daemon=True)
            for number in range(len(self.blocks) * self._size)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if self._errors:
            raise self._errors[0]  # Any later ones are of the threads that waited for this one.

    def _run_thread(self, place: tuple[int, int, int], number: int, arguments: Any) -> None:
        thread: Any = threading.current_thread()  # The simulator's `cuda` module looks here.
        rank, own = divmod(number, self._size)
        thread.blockIdx = Dim3(place[0] * len(self.blocks) + rank, 0, 0)
        thread.threadIdx, thread.number, thread.launch = Dim3(own, 0, 0), number, self
        groups = self._warps[number // WARP], self.blocks[rank], self._whole
        thread.warp, thread.block, thread.cluster = groups
        try:
            with np.errstate(all="ignore"):  # A GPU does not warn of overflow.
                self._function(*arguments)
        except Exception as error:
            self._errors.append(error)
        for group in groups:
            group.leave(number)
