"""Memory for results.

The system takes longer to hand out fresh pages than a kernel takes to fill them. So large results
are views of blocks, and a block is used again once nothing else refers to it. Setting
OPCONFORM_REUSE_RESULTS=0 before this module is imported gives every result its own memory.
"""

import itertools
import math
import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_SMALLEST_KEPT = 1 << 17
_MOST_BYTES_KEPT = 1 << 29
_MOST_BLOCKS_KEPT = 16
_PAGE = 4096
_REUSES = os.environ.get("OPCONFORM_REUSE_RESULTS") != "0"

_lock = threading.Lock()
_blocks: list[tuple[Array, int]] = []  # Each with its address, the most recently used first.

# Where in a page a result starts. NumPy's large arrays start just past a page boundary, and a
# result far from there keeps the processor from mistaking loads of one for reloads of the other. A
# call's two results take different places, as streaming to both at one place halves the speed.
_places = itertools.cycle((_PAGE // 2, 3 * _PAGE // 4))


def _references(entry: tuple[Array, int]) -> int:
    return sys.getrefcount(entry[0])


_UNUSED = _references((np.empty(0), 0))


def is_reused(size: int) -> bool:
    """Whether a result of this many bytes is a view of a block."""
    return _REUSES and _SMALLEST_KEPT <= size <= _MOST_BYTES_KEPT // 2


def allocator(
    shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...] | None = None
) -> Callable[[], Array]:
    """A function that returns a new, uninitialised array. The strides must leave no gaps."""
    size = math.prod(shape) * dtype.itemsize
    if is_reused(size):
        # Sizes are rounded up by at most a sixteenth, so that similar shapes share blocks.
        grain = 1 << (size.bit_length() - 5)
        return partial(_recycled, -(-size // grain) * grain + _PAGE, shape, dtype, strides)
    if size > _MOST_BYTES_KEPT // 2:
        return partial(_instead_of_blocks, shape, dtype, strides)
    if strides is None or len(shape) < 2 or not size:
        return partial(np.empty, shape, dtype)
    return lambda: np.ndarray(shape, dtype, None, 0, strides)


def _instead_of_blocks(
    shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...] | None
) -> Array:
    """An array too large to keep is a sign that memory is wanted, so the blocks are let go."""
    if _lock.acquire(blocking=False):
        _blocks.clear()
        _lock.release()
    return np.ndarray(shape, dtype, None, 0, strides)


def _recycled(
    size: int, shape: tuple[int, ...], dtype: np.dtype[Any], strides: tuple[int, ...] | None
) -> Array:
    # Never waiting makes this safe in signal handlers and after a fork.
    if not _lock.acquire(blocking=False):
        return np.ndarray(shape, dtype, None, 0, strides)
    try:
        for at, entry in enumerate(_blocks):
            if entry[0].size == size and _references(entry) == _UNUSED:
                del _blocks[at]
                break
        else:
            entry = _new_block(size)
        _blocks.insert(0, entry)
        return np.ndarray(shape, dtype, entry[0], (next(_places) - entry[1]) % _PAGE, strides)
    finally:
        _lock.release()


def _new_block(size: int) -> tuple[Array, int]:
    del _blocks[_MOST_BLOCKS_KEPT - 1 :]
    while size + sum(block.size for block, _ in _blocks) > _MOST_BYTES_KEPT + (1 << 20):
        _blocks.pop()
    block = np.empty(size, np.uint8)
    return block, block.ctypes.data
