"""The gradients of hsigmoid_loss, each row of which is a weighted sum of rows of x or of w."""

import math
from collections.abc import Callable

from .compiling import inline
from .formats import FLOAT64, itemsize, load, load_first, load_one, store, store_one
from .pointers import call, reals, words
from .trees import (
    BIAS_GRAD,
    CHUNK,
    OUT_GRAD,
    SPARSE_ROWS,
    W_GRAD,
    WORK,
    Job,
    Tree,
    X,
    as_job,
    as_tree,
)
from .vectors import LANES, any_lane, fma, get, magnitude, put, splat, where

RUN = 64  # The vectors summed in sequence before they join a total.
SHRINK = 2.0**-520  # Applied to both factors of every product in a sum that has overflowed.

# A long sum is taken in chunks, with its totals kept in scratch space between them.
RESUMED, SUSPENDED, SHRUNK = 1, 2, 4


@inline
def write(target: int, source: int, count: int, format: int) -> None:
    """Round `count` float64 numbers into a contiguous row."""
    size, whole = itemsize(format), count - count % LANES
    for at in range(0, whole, LANES):
        store(target + at * size, get(source + 8 * at), format, False)
    for at in range(whole, count):
        store_one(target + at * size, reals(source)[at], format)


@inline
def _combine(
    tree: Tree, terms: int, count: int, step: int, target: int, scratch: int, mode: int, format: int
) -> int:
    """Write Σ row · weight · slope, for terms that are an address, a weight and a slope each.

    The weight is out_grad and the slope is at most 1. In that order a product underflows only if
    it is negligible. Returns 1 if the sum overflowed, and should be taken again as SHRUNK.
    """
    size, features = itemsize(format), tree.features
    width, overflowed = min(features, LANES), False
    for start in range(0, features, LANES):
        at, kept = min(start, features - width), scratch + 8 * LANES + 8 * start
        total = error = splat(0.0)
        if mode & RESUMED:
            total, error = get(kept), get(kept + tree.row_bytes)
        for begin in range(0, count, RUN):
            run = error
            for k in range(terms + 24 * begin, terms + 24 * min(begin + RUN, count), 24):
                source = words(k)[0] + at * step
                if step != size:
                    call(tree.copy, scratch, 0, size, source, 0, step, 1, width)
                    source = scratch
                whole = width == LANES
                row = load(source, format, 0.0) if whole else load_first(source, width, format)
                if format != FLOAT64:
                    run = fma(row, reals(k)[1] * reals(k)[2], run)
                elif mode & SHRUNK:
                    run = fma(row * SHRINK * (reals(k)[1] * SHRINK), reals(k)[2], run)
                else:
                    run = fma(row * reals(k)[1], reals(k)[2], run)
            if format == FLOAT64:
                error = run - ((total + run) - total)
                error = where(magnitude(error) < math.inf, error, 0.0)
            total = total + run
        if mode & SUSPENDED:
            put(kept, total)
            put(kept + tree.row_bytes, error)
            continue
        if format == FLOAT64:
            overflowed |= any_lane(total * 0.0 != 0.0)
            if mode & SHRUNK:
                plain = load_first(target + at * size, width, format)
                total = where(plain * 0.0 == 0.0, plain, total / SHRINK / SHRINK)
        if width == LANES:
            store(target + at * size, total, format, False)
        else:
            put(scratch, total)
            write(target, scratch, width, format)
    return 1 if overflowed else 0


@inline
def _node(job: Job, number: int, scratch: int, mode: int, format: int) -> int:
    """One node's row of w's gradient, and its bias's. Returns 1 as `_combine` does."""
    tree, operands = as_tree(job.tree), words(job.operands)
    size, work = itemsize(format), operands[WORK]
    order, starts = words(work + tree.order_at), words(work + tree.starts_at + 8)
    first, end = starts[number], starts[number + 1]
    node, terms = words(work)[order[first]] >> 1, scratch + tree.terms_at
    if operands[SPARSE_ROWS]:
        words(operands[SPARSE_ROWS])[number] = node
    target = operands[W_GRAD] + (number if operands[SPARSE_ROWS] else node) * tree.features * size
    shrink, total, error, overflowed = SHRINK if mode else 1.0, 0.0, 0.0, 0
    for begin in range(first, end, CHUNK):
        count = min(end - begin, CHUNK)
        for k in range(count):
            step = order[begin + k]
            i = step // tree.depth
            weight = load_one(operands[OUT_GRAD] + i * tree.grad_step, format)
            slope = reals(work + tree.slopes_at)[step]
            words(terms + 24 * k)[0] = operands[X] + i * tree.x_pitch
            reals(terms + 24 * k)[1], reals(terms + 24 * k)[2] = weight, slope
            addend = weight * shrink * slope + error
            total, error = total + addend, addend - ((total + addend) - total)
        if operands[W_GRAD]:
            part = mode + RESUMED * (begin > first) + SUSPENDED * (begin + count < end)
            overflowed = call(
                tree.combine, job.tree, terms, count, tree.x_step, target, scratch, part
            )
    if not operands[BIAS_GRAD]:
        return overflowed
    target = operands[BIAS_GRAD] + node * size
    if not (mode and math.isfinite(load_one(target, format))):
        store_one(target, total / shrink, format)
    return overflowed if math.isfinite(total) else 1


@inline
def _nodes(job: Job, index: int, scratch: int, format: int) -> None:
    """The nodes whose first steps lie in this task's share of the sorted steps."""
    tree = as_tree(job.tree)
    starts = words(words(job.operands)[WORK] + tree.starts_at + 8)
    live = starts[job.groups]
    begin, end = index * live // tree.tasks, (index + 1) * live // tree.tasks
    number, above, mode = 0, job.groups, 0
    while number < above:
        middle = (number + above) >> 1
        number, above = (middle + 1, above) if starts[middle] < begin else (number, middle)
    while starts[number] < end:
        overflowed = _node(job, number, scratch, mode, format)
        mode = SHRUNK if overflowed and not mode and format == FLOAT64 else 0
        number += not mode


def specialised(format: int) -> tuple[Callable[..., int], ...]:
    """The two kernels for one dtype."""

    def nodes(home: int, index: int, seat: int) -> int:
        job = as_job(home)
        _nodes(job, index, home + 128 + seat * as_tree(job.tree).seat_bytes, format)
        return 0

    def combine(
        tree: int, terms: int, count: int, step: int, target: int, scratch: int, mode: int
    ) -> int:
        return _combine(as_tree(tree), terms, count, step, target, scratch, mode, format)

    return nodes, combine
