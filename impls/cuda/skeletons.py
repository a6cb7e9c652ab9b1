"""The two kernel bodies. Every kernel is one of them around a few device functions.

No result depends on the order in which threads or blocks run: there are no atomics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import cuda

from .backends import device, read, write
from .kernel import FLOATS, MAX_THREADS, Function, Kernel, Scratch, Value
from .precision import Precision, precision
from .tensor import DType
from .tiling import BATCH, Stage


@dataclass(frozen=True)
class Fold:
    """A reduction. A state is a tuple of two or four float64.

    `term(args, row, values)` is one element's state and `merge(args, a, b)` joins two.
    """

    identity: tuple[np.float64, ...]
    term: Function
    merge: Function


@dataclass(frozen=True)
class Steps:
    """What a kernel does with a row. `at` is (outer, inner, place in the row).

    `start(args, at, length)` gives the row's context and its length. `fetch(args, row, at)` loads
    one element's values. After the fold, one thread calls `conclude(args, row, at, state)`. Then
    all call `summarise(args, at, state)`, and `emit(args, summary, at, values)` for each element.
    """

    fetch: Function
    start: Function | None = None
    fold: Fold | None = None
    conclude: Function | None = None
    summarise: Function | None = None
    emit: Function | None = None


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
    build = lambda dtype: _row_kernel(steps(dtype))  # noqa: E731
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


def _row_kernel(steps: Steps) -> Function:
    start, conclude = steps.start or _whole_row, steps.conclude or _no_conclusion
    sweep = _sweeper(steps) if steps.emit else _no_sweep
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
    width, scan = len(identity), _scanner(steps.fetch, steps.fold)
    get, put, load, store = _STATES[width]
    size = width * MAX_THREADS

    def fold_kernel(stage: Stage, partials: Partials, args: Value) -> None:
        shared = cuda.shared.array(size, np.float64)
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
def _locate(stage: Stage, item: int, thread: int) -> Value:
    """A thread's row, split and lane in a tile. Past the last row, `at` stays on the last."""
    split = item // stage.groups
    number = (item - split * stage.groups) * stage.across
    number += (thread >> stage.row_shift) & (stage.across - 1)
    valid = min(number, stage.rows - 1)
    outer = valid // stage.inner
    lane = (thread >> stage.lane_shift) & (stage.lanes - 1)
    return number, split, lane, (outer, valid - outer * stage.inner, np.int64(0))


def _scanner(fetch: Function, fold: Fold) -> Function:
    identity, term, merge = fold.identity, fold.term, fold.merge

    @device
    def scan(stage: Stage, args: Value, row: Value, at: Value, k: int, length: int) -> Value:
        """A thread's share of a row. Short runs join the total, so that no sum drifts."""
        outer, inner, step = at[0], at[1], stage.lanes * stage.splits
        total = identity
        while k < length:
            state, stop = identity, min(length, k + stage.run * BATCH * step)
            while k < stop:
                k1, k2, k3 = k + step, k + 2 * step, k + 3 * step
                # Past the end a thread loads its first element again, so no load waits on a branch.
                a = fetch(args, row, (outer, inner, k))
                b = fetch(args, row, (outer, inner, k1 if k1 < length else k))
                c = fetch(args, row, (outer, inner, k2 if k2 < length else k))
                d = fetch(args, row, (outer, inner, k3 if k3 < length else k))
                p, q = term(args, row, a), term(args, row, b)
                r, s = term(args, row, c), term(args, row, d)
                p = merge(args, p, q if k1 < length else identity)
                r = merge(args, r if k2 < length else identity, s if k3 < length else identity)
                state = merge(args, state, merge(args, p, r))
                k += BATCH * step
            total = merge(args, total, state)
        return total

    return scan


def _sweeper(steps: Steps) -> Function:
    fetch, summarise, emit = steps.fetch, steps.summarise or _no_summary, steps.emit
    assert emit is not None

    @device
    def sweep(
        stage: Stage, args: Value, row: Value, at: Value, k: int, length: int, state: Value
    ) -> None:
        outer, inner, step = at[0], at[1], stage.lanes * stage.splits
        summary = summarise(args, at, state)
        while k < length:
            k1, k2, k3 = k + step, k + 2 * step, k + 3 * step
            a = fetch(args, row, (outer, inner, k))
            b = fetch(args, row, (outer, inner, k1 if k1 < length else k))
            c = fetch(args, row, (outer, inner, k2 if k2 < length else k))
            d = fetch(args, row, (outer, inner, k3 if k3 < length else k))
            emit(args, summary, (outer, inner, k), a)
            if k1 < length:
                emit(args, summary, (outer, inner, k1), b)
            if k2 < length:
                emit(args, summary, (outer, inner, k2), c)
            if k3 < length:
                emit(args, summary, (outer, inner, k3), d)
            k += BATCH * step

    return sweep


@device
def _whole_row(args: Value, at: Value, length: int) -> Value:
    return np.int64(0), length


@device
def _no_conclusion(args: Value, row: Value, at: Value, state: Value) -> None:
    pass


@device
def _no_summary(args: Value, at: Value, state: Value) -> Value:
    return state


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
