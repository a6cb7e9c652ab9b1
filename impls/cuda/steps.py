"""What a kernel does with a row, and the loops that take one thread along it.

A thread loads a batch of elements before it uses any, to keep many loads in flight. A batch is a
binary tree of tuples, so it lives in registers. What is left after the last full batch goes in
batches of half the size, a quarter and so on, and no element is tested against the row's end.
"""

from dataclasses import dataclass

import numpy as np

from .backends import device
from .kernel import Function, Value
from .tiling import Stage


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
    """Device functions, in the order of their calls. `at` is (outer, inner, place in the row).

    `start(args, at, length)` gives the row's context and its length. `fetch(args, row, at)` loads
    one element's values. After the fold, one thread calls `conclude(args, row, at, state)`. Then
    all call `summarise(args, at, state)`, and `emit(args, summary, at, values)` for each element.

    `batch` is a power of two, for steps that need too many registers for the dtype's own.
    """

    fetch: Function
    start: Function | None = None
    fold: Fold | None = None
    conclude: Function | None = None
    summarise: Function | None = None
    emit: Function | None = None
    batch: int | None = None


def scanner(fetch: Function, fold: Fold, batch: int) -> Function:
    """`scan(stage, args, row, at, first, length)`: the state of one thread's share of a row."""
    identity, term, merge = fold.identity, fold.term, fold.merge

    def join(half: Function) -> Function:
        return device(
            lambda args, row, tree: merge(args, half(args, row, tree[0]), half(args, row, tree[1]))
        )

    def taker(load: Function, combine: Function) -> Function:
        @device
        def take(args: Value, row: Value, state: Value, at: Value, step: int) -> Value:
            return merge(args, state, combine(args, row, load(args, row, at, step)))

        return take

    combines = [term]
    while 1 << len(combines) <= batch:
        combines.append(join(combines[-1]))
    *smaller, take = map(taker, _loaders(fetch, batch), combines)
    take_rest = _remainder(smaller)

    @device
    def scan(stage: Stage, args: Value, row: Value, at: Value, k: int, length: int) -> Value:
        step = stage.lanes * stage.splits
        total, last = identity, length - (batch - 1) * step
        while k < last:
            # Short runs join the total, so that no sum is long enough to drift.
            state, stop = identity, min(last, k + stage.run * batch * step)
            while k < stop:
                state = take(args, row, state, (at[0], at[1], k), step)
                k += batch * step
            total = merge(args, total, state)
        return take_rest(args, row, total, (at[0], at[1], k), step, length)

    return scan


def sweeper(steps: Steps, batch: int) -> Function:
    """`sweep(stage, args, row, at, first, length, state)`: emit one thread's share of a row."""
    summarise, emit = steps.summarise or device(lambda args, at, state: state), steps.emit
    assert emit is not None

    def join(half: Function, size: int) -> Function:
        @device
        def store(args: Value, summary: Value, at: Value, step: int, tree: Value) -> None:
            half(args, summary, at, step, tree[0])
            half(args, summary, (at[0], at[1], at[2] + size * step), step, tree[1])

        return store

    def taker(load: Function, store: Function) -> Function:
        @device
        def take(args: Value, row: Value, summary: Value, at: Value, step: int) -> Value:
            store(args, summary, at, step, load(args, row, at, step))
            return summary

        return take

    stores = [device(lambda args, summary, at, step, values: emit(args, summary, at, values))]
    while 1 << len(stores) <= batch:
        stores.append(join(stores[-1], 1 << len(stores) - 1))
    *smaller, take = map(taker, _loaders(steps.fetch, batch), stores)
    take_rest = _remainder(smaller)

    @device
    def sweep(
        stage: Stage, args: Value, row: Value, at: Value, k: int, length: int, state: Value
    ) -> None:
        step, summary = stage.lanes * stage.splits, summarise(args, at, state)
        while k < length - (batch - 1) * step:
            take(args, row, summary, (at[0], at[1], k), step)
            k += batch * step
        take_rest(args, row, summary, (at[0], at[1], k), step, length)

    return sweep


def _loaders(fetch: Function, batch: int) -> list[Function]:
    """Functions that load 1, 2, 4 and up to `batch` elements, `step` apart."""

    def join(half: Function, size: int) -> Function:
        @device
        def load(args: Value, row: Value, at: Value, step: int) -> Value:
            later = (at[0], at[1], at[2] + size * step)
            return half(args, row, at, step), half(args, row, later, step)

        return load

    loaders = [device(lambda args, row, at, step: fetch(args, row, at))]
    while 1 << len(loaders) <= batch:
        loaders.append(join(loaders[-1], 1 << len(loaders) - 1))
    return loaders


def _remainder(takers: list[Function]) -> Function:
    """Take the last elements, with at most one call to each taker of 1, 2, 4 and so on."""
    if not takers:
        return device(lambda args, row, carried, at, step, length: carried)
    take, size, take_rest = takers[-1], 1 << len(takers) - 1, _remainder(takers[:-1])

    @device
    def take_last(
        args: Value, row: Value, carried: Value, at: Value, step: int, length: int
    ) -> Value:
        if at[2] + (size - 1) * step < length:
            carried = take(args, row, carried, at, step)
            at = (at[0], at[1], at[2] + size * step)
        return take_rest(args, row, carried, at, step, length)

    return take_last
