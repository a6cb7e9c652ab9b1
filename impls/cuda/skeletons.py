"""The bodies of the streaming kernels, which take rows of any layout and length from memory.

No result depends on the order in which threads or blocks run: there are no atomics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numba import cuda

from .backends import WARP, barrier, device, leafwise, read, shared_array, shuffle, write
from .kernel import FLOATS, MAX_THREADS, Function, Kernel, Scratch, Value, Variant
from .precision import DOUBLE, SINGLE, Precision, wide
from .steps import Fold, Steps, scanner, sweeper
from .tensor import FLOAT64, DType
from .tiling import Stage

if TYPE_CHECKING:
    from .held.skeleton import HeldKernel


class Partials(NamedTuple):
    states: Scratch


class Count(NamedTuple):
    items: int


@dataclass(frozen=True)
class RowKernel:
    """A kernel over rows, with the steps that decide how it is launched.

    `held` takes its place for contiguous, aligned rows of float32 or less.
    """

    kernel: Kernel
    define: Callable[[Precision], Steps]
    held: "HeldKernel | None" = None

    def steps(self, dtype: DType) -> Steps:
        return self.define(wide(dtype))

    def state_size(self, dtype: DType) -> int:
        fold = self.steps(dtype).fold
        return state_size(fold.identity) if fold else 0


def over_rows(
    name: str,
    arguments: type,
    define: Callable[[Precision], Steps],
    dtypes: tuple[str, ...] = FLOATS,
    *,
    only_wide: bool = False,
    packs: tuple[str, ...] = FLOATS,
) -> RowKernel:
    """Declare a kernel by its steps in each precision. One that is `only_wide` is never packed."""
    steps = cache(define)

    def build(variant: Variant) -> Function:
        precision = wide(variant.dtype)
        own = steps(precision)
        single = None if only_wide or variant.dtype == FLOAT64 else steps(SINGLE)
        # Packets need few registers for addresses, which leaves room for more of a lone tensor.
        roomy = variant.packed and len(own.reads) == 1
        batch = (own.batch or precision.batch) * (2 if roomy else 1)
        return _row_kernel(own, single, variant.width, batch)

    packs = () if only_wide or steps(DOUBLE).fetch else packs
    return RowKernel(Kernel(name, (Stage, Partials, arguments), build, dtypes, packs), steps)


def over_items(
    name: str, arguments: type, body: Function, dtypes: tuple[str, ...] = FLOATS
) -> Kernel:
    """A kernel that calls `body(args, item)` once for each item."""

    def item_kernel(count: Count, args: Value) -> None:
        item = np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
        while item < count.items:
            body(args, item)
            item += np.int64(cuda.gridDim.x) * cuda.blockDim.x

    return Kernel(name, (Count, arguments), lambda variant: item_kernel, dtypes)


def state_size(state: Value) -> int:
    """How many floats a state holds."""
    return sum(map(state_size, state)) if isinstance(state, tuple) else 1


# Each takes (tensor, index of the first float) and a state. Loading uses only the state's shape.
load_state = leafwise(device(lambda place, i, x: read(place[0], place[1] + i)))


@device
def _store_float(place: Value, i: int, x: Value) -> Value:
    write(place[0], place[1] + i, x)
    return x


store_state = leafwise(_store_float)


def _row_kernel(steps: Steps, single: Steps | None, width: int, batch: int) -> Function:
    start, conclude = steps.start, steps.conclude
    sweep = sweeper(steps, single, width, batch) if steps.emit else _no_sweep
    if steps.fold is None:

        def map_kernel(stage: Stage, partials: Partials, args: Value) -> None:
            item = np.int64(cuda.blockIdx.x)
            while item < stage.groups * stage.splits:
                number, split, lane, at = _locate(stage, item, np.int64(cuda.threadIdx.x))
                if number < stage.rows:
                    row, length = start(args, at, stage.length)
                    sweep(stage, args, row, at, split * stage.lanes + lane, length, np.int64(0))
                item += cuda.gridDim.x

        return map_kernel

    identity, merge = steps.fold.identity, steps.fold.merge
    floats, scan = state_size(identity), scanner(steps, single, width, batch)
    merge_lanes = _lane_merger(steps.fold)
    allocate = shared_array(floats * MAX_THREADS, FLOAT64)

    def fold_kernel(stage: Stage, partials: Partials, args: Value) -> None:
        shared = allocate()
        thread, item = np.int64(cuda.threadIdx.x), np.int64(cuda.blockIdx.x)
        # Each barrier and shuffle depends on the stage and the block alone, so all reach it.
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
                    index = (stage.source + number * stage.pitch + part) * floats
                    state = merge(args, state, load_state((partials.states, index), state))
                    part += stage.lanes if stage.final else stage.lanes * stage.splits
            state = merge_lanes(stage, args, shared, thread, state)
            if live and stage.final:
                if first == 0:
                    conclude(args, row, at, state)
                sweep(stage, args, row, at, first, length, state)
            elif live and lane == 0:
                index = (stage.target + number * stage.splits + split) * floats
                store_state((partials.states, index), state)
            item += cuda.gridDim.x

    return fold_kernel


def _lane_merger(fold: Fold) -> Function:
    """Merge the states of a row's threads, and leave the same bits in every one of them."""
    merge = fold.merge

    @device
    def merge_lanes(stage: Stage, args: Value, shared: Value, thread: int, state: Value) -> Value:
        # A row's threads are `apart` from each other, and lie within `extent` threads.
        apart, extent = 1 << stage.lane_shift, stage.lanes << stage.lane_shift
        while apart < min(extent, WARP):
            other = shuffle(state, apart)
            lower, upper = (other, state) if thread & apart else (state, other)
            state = merge(args, lower, upper)
            apart <<= 1
        if apart < extent:
            _put((shared, thread), state)
            barrier()
            base, offset = thread & ~(extent - apart), apart
            state = _get((shared, base), state)
            while offset < extent:
                state = merge(args, state, _get((shared, base + offset), state))
                offset += apart
            barrier()  # The next tile's stores must wait until all have read.
        return state

    return merge_lanes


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
def _no_sweep(
    stage: Stage, args: Value, row: Value, at: Value, k: int, length: int, state: Value
) -> None:
    pass


def shared_states(slots: int) -> tuple[Function, Function]:
    """`put((array, slot), state)` and `get((array, slot), state)`, which uses only its shape.

    Each member of a state has `slots` neighbouring floats of its own, which avoids bank conflicts.
    """

    @device
    def put(place: Value, i: int, x: Value) -> Value:
        place[0][place[1] + i * slots] = x
        return x

    return leafwise(put), leafwise(device(lambda place, i, x: place[0][place[1] + i * slots]))


_put, _get = shared_states(MAX_THREADS)
