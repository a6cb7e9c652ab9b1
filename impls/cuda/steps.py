"""What a kernel does with a row, and the loops that take one thread along it.

A *packet* is the neighbouring elements of one load: 128 bits in a packed kernel, and one element in
a strided one. A thread loads a *batch* of packets before it uses any, to keep many loads in flight.
What is left goes in smaller batches, so no element is tested against the row's end.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .backends import device, loader, mapped, reduced, storer
from .kernel import Function, Value
from .precision import Precision, all_to_double, all_to_single, nan_unless_finite
from .tiling import Stage


@dataclass(frozen=True)
class Fold:
    """A reduction, whose state is a float or nested tuples of floats.

    `term(args, row, values)` is one element's state, and `merge(args, a, b)` joins two. If
    `batched`, `term` takes the values of a whole batch.
    """

    identity: Value
    term: Function
    merge: Function
    batched: bool = False


@device
def _whole_row(args: Value, at: Value, length: int) -> Value:
    return np.int64(0), length


@device
def _no_conclusion(args: Value, row: Value, at: Value, state: Value) -> None:
    pass


_the_state = device(lambda args, at, state: state)


@dataclass(frozen=True)
class Steps:
    """Device functions, in the order of their calls. `at` is (outer, inner, place in the row).

    `start(args, at, length)` gives the row's context and its length. An element's values come from
    the fields of `args` that `reads` names, or else from `fetch(args, row, at)`. After the fold,
    one thread calls `conclude(args, row, at, state)`. Then all call `summarise(args, at, state)`,
    and `emit(args, summary, values)` gives each element's results, for the fields in `writes`. A
    name that ends in "?" is a tensor that may be absent, and then reads as 0.

    `batch` is a power of two, for steps that need too many registers for the dtype's own.
    `in_range` says that the summary and `emit` need no wide numbers, and so no second attempt.
    """

    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    fetch: Function | None = None
    start: Function = _whole_row
    fold: Fold | None = None
    conclude: Function = _no_conclusion
    summarise: Function = _the_state
    emit: Function | None = None
    batch: int | None = None
    in_range: bool = False


def summing(precision: Precision, term: Function) -> Fold:
    """The sum of terms that are wide numbers."""
    add = precision.add
    return Fold(precision.zero, term, device(lambda args, a, b: add(a, b)))


def summing_pairs(precision: Precision, term: Function) -> Fold:
    """Two sums at once, of terms that are pairs of wide numbers."""
    add, zero = precision.add, precision.zero
    return Fold((zero, zero), term, device(lambda args, a, b: (add(a[0], b[0]), add(a[1], b[1]))))


def scanner(wide: Steps, single: Steps | None, width: int, batch: int) -> Function:
    """`scan(stage, args, row, at, first, length)`: the state of one thread's share of a row."""
    if single is None:
        return _scanner(wide, width, batch)
    quick, careful = _scanner(single, width, batch), _scanner(wide, 1, 1, width)

    @device
    def scan(stage: Stage, args: Value, row: Value, at: Value, first: int, length: int) -> Value:
        narrowed = all_to_single(0, row)
        state = quick(stage, args, narrowed, at, first, length)
        if nan_unless_finite(0, (narrowed, state)) == 0:
            return all_to_double(0, state)
        return careful(stage, args, row, at, first, length)

    return scan


def sweeper(wide: Steps, single: Steps | None, width: int, batch: int) -> Function:
    """`sweep(stage, args, row, at, first, length, state)`: emit one thread's share of a row."""
    summarise = wide.summarise
    quick = _sweeper(single or wide, width, batch, checked=bool(single) and not wide.in_range)
    if single is None or wide.in_range:
        return device(
            lambda stage, args, row, at, first, length, state: quick(
                stage, args, summarise(args, at, state), at, first, length
            )
        )
    careful = _sweeper(wide, 1, 1, width)

    @device
    def sweep(
        stage: Stage, args: Value, row: Value, at: Value, first: int, length: int, state: Value
    ) -> None:
        summary = summarise(args, at, state)
        narrowed = all_to_single(0, summary)
        if nan_unless_finite(0, narrowed) + quick(stage, args, narrowed, at, first, length) != 0:
            careful(stage, args, summary, at, first, length)

    return sweep


def folder(steps: Steps, width: int, count: int) -> Function:
    """`take(args, row, state, at, step)`: the state after `count` more packets."""
    assert steps.fold is not None
    merge, combine, load = steps.fold.merge, steps.fold.term, _loader(steps, width, count)
    if not steps.fold.batched:
        terms, tree = mapped(steps.fold.term), reduced(merge)
        combine = device(lambda args, row, items: tree(args, terms(args, row, items)))
    return device(
        lambda args, row, state, at, step: merge(
            args, state, combine(args, row, load(args, row, at, step))
        )
    )


def emitter(steps: Steps, width: int, count: int, *, checked: bool = False) -> Function:
    """`take(args, summary, flaw, at, step)`: store the results of `count` packets.

    It gives NaN if it is `checked` and a result is not finite, and otherwise `flaw`.
    """
    assert steps.emit is not None
    emit = mapped(steps.emit)
    check = nan_unless_finite if checked else device(lambda context, results: np.float32(0))
    load, store = _loader(steps, width, count), storer(steps.writes, width)

    @device
    def take(args: Value, summary: Value, flaw: Value, at: Value, step: int) -> Value:
        results = emit(args, summary, load(args, summary, at, step))
        store(args, at, step, results)
        return flaw + check(0, results)

    return take


def _scanner(steps: Steps, width: int, batch: int, packet: int = 1) -> Function:
    assert steps.fold is not None
    identity, merge, taker = steps.fold.identity, steps.fold.merge, partial(folder, steps)
    walk, reach = _walker(taker, width, batch, packet), max(width, packet)
    span = max(batch, reach)

    @device
    def scan(stage: Stage, args: Value, row: Value, at: Value, first: int, length: int) -> Value:
        # Short runs join the total, so that no sum is long enough to drift.
        threads = stage.lanes * stage.splits
        total, begin = identity, np.int64(0)
        while begin < length:
            end: Value = min(length, begin + stage.run * span * threads)
            run = walk(args, row, identity, at, begin + first * reach, threads * reach, end)
            total, begin = merge(args, total, run), end
        return total

    return scan


def _sweeper(
    steps: Steps, width: int, batch: int, packet: int = 1, *, checked: bool = False
) -> Function:
    """The sweep gives NaN if it is `checked` and a result is not finite, and otherwise 0."""
    taker = partial(emitter, steps, checked=checked)
    walk, reach = _walker(taker, width, batch, packet), max(width, packet)

    @device
    def sweep(stage: Stage, args: Value, summary: Value, at: Value, first: int, end: int) -> Value:
        step = stage.lanes * stage.splits * reach
        return walk(args, summary, np.float32(0), at, first * reach, step, end)

    return sweep


def _walker(taker: Function, width: int, batch: int, packet: int) -> Function:
    """`walk(args, row, carried, at, k, step, end)`: take the packets at k, k + step and so on.

    With a `width` of 1, the elements of each `packet` are taken one at a time. That covers the same
    elements as a packed walk does, in little code.
    """
    one, reach = taker(1, 1), max(width, packet)

    @device
    def singly(
        args: Value, row: Value, carried: Value, at: Value, k: int, step: int, end: int
    ) -> Value:
        while k < end:
            carried = one(args, row, carried, (at[0], at[1], k), step)
            k += 1 if (k + 1) & (reach - 1) else step - (reach - 1)
        return carried

    def before(rest: Function, count: int) -> Function:
        take = taker(width, count)

        @device
        def walk(
            args: Value, row: Value, carried: Value, at: Value, k: int, step: int, end: int
        ) -> Value:
            while k + (count - 1) * step + width <= end:
                carried = take(args, row, carried, (at[0], at[1], k), step)
                k += count * step
            return rest(args, row, carried, at, k, step, end)

        return walk

    # Full batches come first. Then come whole packets, or in a strided kernel pairs of elements.
    walk = singly
    for count in sorted({max(batch // width, 1), 1 if width > 1 else min(batch, 2)}):
        walk = before(walk, count) if width * count > 1 else walk
    return walk


def _loader(steps: Steps, width: int, count: int) -> Function:
    if steps.fetch is None:
        return loader(steps.reads, width, count)
    fetch, numbers = mapped(steps.fetch), tuple(map(np.int64, range(count)))
    return device(lambda args, row, at, step: fetch(args, row, _places(at, step, numbers)))


_places = mapped(device(lambda at, step, number: (at[0], at[1], at[2] + number * step)))
