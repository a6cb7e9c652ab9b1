"""Runs a block's threads for Numba's simulator.

Numba's own scheduler spins while it waits for them, which takes most of a launch's time, and far
more on a busy machine. It also lets a thread skip a barrier, which a GPU does not.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cuda.simulator.kernelapi import Dim3


class Block:
    """Stands in for Numba's BlockManager, in launches of one dimension."""

    def __init__(self, function: Callable[..., None], grid: Any, block: Any, debug: bool) -> None:
        self._function, self._size = function, block[0]
        self._barrier = threading.Barrier(self._size, self._check_barrier)
        self._finished: list[int] = []
        self._errors: list[Exception] = []

    def run(self, place: tuple[int, int, int], *arguments: Any) -> None:
        threads = [
            threading.Thread(target=self._run_thread, args=(place, number, arguments), daemon=True)
            for number in range(self._size)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if self._errors:
            raise self._errors[0]

    def _run_thread(self, place: tuple[int, int, int], number: int, arguments: Any) -> None:
        thread: Any = threading.current_thread()  # The simulator's `cuda` module looks here.
        thread.blockIdx, thread.threadIdx = Dim3(*place), Dim3(number, 0, 0)
        thread.thread_id, thread.syncthreads = number, self._barrier.wait
        try:
            with np.errstate(all="ignore"):  # A GPU does not warn of overflow.
                self._function(*arguments)
            self._finished.append(number)
            self._barrier.wait()
        except threading.BrokenBarrierError:
            pass  # The thread that broke it has the cause.
        except Exception as error:
            self._errors.append(error)
            self._barrier.abort()

    def _check_barrier(self) -> None:
        if 0 < len(self._finished) < self._size:
            raise RuntimeError(f"thread {self._finished[0]} ended while others wait at a barrier")
