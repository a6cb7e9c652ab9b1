"""How simulated threads meet. `gpu_threads.py` says what each function does."""

import threading
from typing import Any

import numpy as np

from ..kernel import Function, Value
from ..tensor import DType

WARP = 2
THREADS = 4


def fitted(threads: int, packets: int) -> tuple[int, int]:
    return THREADS, 2


def _thread() -> Any:
    return threading.current_thread()


def thread_index() -> Value:
    return np.int32(_thread().threadIdx.x)


def block_index() -> Value:
    return np.int32(_thread().blockIdx.x)


def barrier() -> None:
    _thread().block.exchange(None)


def cluster_barrier() -> None:
    _thread().cluster.exchange(None)


cluster_meeting = cluster_barrier


def shuffle(state: Value, mask: int) -> Value:
    """Only the warp meets, so a shuffle cannot stand in for a barrier that is missing."""
    if not 0 < mask < WARP:
        raise ValueError(f"a shuffle by {mask} leaves the warp")
    return _thread().warp.exchange(state)[(thread_index() ^ mask) % WARP]


def vote(condition: bool) -> bool:
    return any(_thread().block.exchange(condition))


def shared_array(size: int, dtype: DType) -> Function:
    def allocate() -> Value:
        return _thread().block.arrays.setdefault(allocate, np.full(size, np.nan, dtype))

    return allocate


def read_remote(array: Value, index: int, rank: int) -> Value:
    thread = _thread()
    other = thread.launch.blocks[rank]
    if other.ended:
        raise RuntimeError(f"block {rank} of the cluster ended before its shared memory was read")
    (key,) = (key for key, own in list(thread.block.arrays.items()) if own is array)
    return other.arrays[key][index]


def mark_rare() -> None:
    """Tests replace `Cluster.rare` to see which calls come here."""
    _thread().launch.rare()
