"""The two kernel bodies. Every kernel is one of them around a few device functions.

No result depends on the order in which threads or blocks run: there are no atomics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import cuda

from .backends import SIMULATED, device, read, write
from .kernel import FLOATS, MAX_THREADS, Function, Kernel, Scratch, Value
from .precision import Precision, precision
from .steps import Steps, scanner, sweeper
from .tensor import FLOAT64, DType
from .tiling import Stage


class Partials(NamedTuple):
    states: Scratch


class Count(NamedTuple):
    items: int


@dataclass(frozen=True)
class RowKernel:
    """A kernel over rows, with the steps that decide how it is launched."""

    kernel: Kernel
    steps: Callable[[DType], Steps]


def over_rows(name: str, arguments: type, define: Callable[[Precision], Steps]) -> RowKernel:
    steps = cache(lambda dtype: define(precision(dtype)))
    build = lambda dtype: _row_kernel(steps(dtype), dtype)  # noqa: E731
    return RowKernel(Kernel(name, (Stage, Partials, arguments), build), steps)


def over_items(
    name: str, arguments: type, body: Function, dtypes: tuple[str, ...] = FLOATS
) -> Kernel:
    """A kernel that calls `body(args, item)` once for each item."""

    def item_kernel(count: Count, args: Value) -> None:
        item = np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        while item < count.items:
            body(args, item)
            item += np.int64(cuda.gridDim.x) * cuda.blockDim.x

    return Kernel(name, (Count, arguments), lambda dtype: item_kernel, dtypes)


def _row_kernel(steps: Steps, dtype: DType) -> Function:
    batch = steps.batch or precision(dtype).batch
    start, conclude = steps.start or _whole_row, steps.conclude or _no_conclusion
    sweep = sweeper(steps, batch) if steps.emit else _no_sweep
    if steps.fold is None:

        def map_kernel(stage: Stage, partials: Partials, args: Value) -> None:
            item = np.int64(cuda.blockIdx.x)
            while item < stage.groups * stage.splits:
                number, split, lane, at = _locate(stage, item, np.int64(cuda.threadIdx.x))
                if number < stage.rows:
                    row, length = start(args, at, stage.length)
                    sweep(stage, args, row, at, split * stage.lanes + lane, length, 0)
                item += cuda.gridDim.x

        return map_kernel

    identity, merge = steps.fold.identity, steps.fold.merge
    width, scan = len(identity), scanner(steps.fetch, steps.fold, batch)
    get, put, load, store = _STATES[width]
    # The simulator's threads race to allocate a static array, so it gets a dynamic one, of size 0.
    size = 0 if SIMULATED else width * MAX_THREADS

    def fold_kernel(stage: Stage, partials: Partials, args: Value) -> None:
        shared = cuda.shared.array(size, FLOAT64)
        thread, item = np.int64(cuda.threadIdx.x), np.int64(cuda.blockIdx.x)
        # Each barrier depends on the stage and the block alone, so all of a block reach it.
        while item < stage.groups * stage.splits:
            number, split, lane, at = _locate(stage, item, thread)
            live, first = number < stage.rows, split * stage.lanes + lane
            row, length = start(args, at, stage.length)
            state = identity
            if live and stage.parts == 0:
                state = scan(stage, args, row, at, first, length)
            elif live:
                part = lane if stage.final else first
                while part < stage.parts:
                    other = load(partials.states, stage.source + number * stage.pitch + part)
                    state = merge(args, state, other)
                    part += stage.lanes if stage.final else stage.lanes * stage.splits
            if stage.lanes > 1:
                put(shared, thread, state)
                cuda.syncthreads()
                half = stage.lanes >> 1
                while half > 0:
                    if lane < half:
                        state = merge(args, state, get(shared, thread + (half << stage.lane_shift)))
                        put(shared, thread, state)
                    cuda.syncthreads()
                    half >>= 1
                # The next tile's first store to this slot must wait until all have read it.
                state = get(shared, thread - (lane << stage.lane_shift))
                cuda.syncthreads()
            if live and stage.final:
                if first == 0:
                    conclude(args, row, at, state)
                sweep(stage, args, row, at, first, length, state)
            elif live and lane == 0:
                store(partials.states, stage.target + number * stage.splits + split, state)
            item += cuda.gridDim.x

    return fold_kernel


@device
def _quotient(a: int, b: int) -> int:
    """a // b. A GPU divides in software, and most launches need no division at all."""
    return a if b == 1 else 0 if a < b else a // b


@device
def _locate(stage: Stage, item: int, thread: int) -> Value:
    """A thread's row, split and lane in a tile. Past the last row, `at` stays on the last."""
    split = _quotient(item, stage.groups)
    number = (item - split * stage.groups) * stage.across
    number += (thread >> stage.row_shift) & (stage.across - 1)
    valid = min(number, stage.rows - 1)
    outer = _quotient(valid, stage.inner)
    lane = (thread >> stage.lane_shift) & (stage.lanes - 1)
    return number, split, lane, (outer, valid - outer * stage.inner, np.int64(0))


@device
def _whole_row(args: Value, at: Value, length: int) -> Value:
    return np.int64(0), length


@device
def _no_conclusion(args: Value, row: Value, at: Value, state: Value) -> None:
    pass


@device
def _no_sweep(
    stage: Stage, args: Value, row: Value, at: Value, k: int, length: int, state: Value
) -> None:
    pass


# In shared memory each member of a state has an array of its own, which avoids bank conflicts.
# Unsigned indices spare Numba's test for negative ones.


@device
def _get_two(shared: Value, slot: int) -> Value:
    return shared[np.uint32(slot)], shared[np.uint32(slot + MAX_THREADS)]


@device
def _put_two(shared: Value, slot: int, state: Value) -> None:
    shared[np.uint32(slot)], shared[np.uint32(slot + MAX_THREADS)] = state


@device
def _load_two(states: Value, index: int) -> Value:
    return read(states, 2 * index), read(states, 2 * index + 1)


@device
def _store_two(states: Value, index: int, state: Value) -> None:
    write(states, 2 * index, state[0])
    write(states, 2 * index + 1, state[1])


@device
def _get_four(shared: Value, slot: int) -> Value:
    return _get_two(shared, slot) + _get_two(shared, slot + 2 * MAX_THREADS)


@device
def _put_four(shared: Value, slot: int, state: Value) -> None:
    _put_two(shared, slot, state[:2])
    _put_two(shared, slot + 2 * MAX_THREADS, state[2:])


@device
def _load_four(states: Value, index: int) -> Value:
    return _load_two(states, 2 * index) + _load_two(states, 2 * index + 1)


@device
def _store_four(states: Value, index: int, state: Value) -> None:
    _store_two(states, 2 * index, state[:2])
    _store_two(states, 2 * index + 1, state[2:])


_STATES = {
    2: (_get_two, _put_two, _load_two, _store_two),
    4: (_get_four, _put_four, _load_four, _store_four),
}
