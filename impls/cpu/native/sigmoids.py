"""The arithmetic of hsigmoid_loss, in float64 whatever the dtype."""

import math
from collections.abc import Callable

from .compiling import inline
from .formats import FLOAT64, itemsize, load, store
from .pointers import call, prefetch, reals, words
from .powers import exp2, log2, two_to
from .trees import (
    BIAS,
    BIAS_GRAD,
    OUT,
    OUT_GRAD,
    PRE_OUT,
    SPARSE_ROWS,
    W_GRAD,
    WORK,
    X_GRAD,
    Job,
    Tree,
    W,
    X,
    as_job,
    as_tree,
)
from .vectors import (
    LANES,
    Vector,
    any_lane,
    at_least,
    at_most,
    fma,
    get,
    lane_numbers,
    lane_sum,
    magnitude,
    negated,
    put,
    splat,
    where,
)

_RUN = 64  # The vectors summed in sequence before they join a total.
_SHRINK = 2.0**-520  # Applied to both factors of every product in a sum that has overflowed.
_LOG2_E, _LN_2 = 1 / math.log(2), math.log(2)


@inline
def _row(tree: Tree, source: int, step: int, buffer: int, size: int) -> int:
    """The address of a row of features that is contiguous and at least one vector long."""
    if step == size and tree.features >= LANES:
        return source
    call(tree.copy, buffer, 0, size, source, 0, step, 1, tree.features)
    return buffer


@inline
def _number(tree: Tree, source: int, buffer: int, format: int) -> float:
    """One element, through a buffer of two vectors."""
    if format == FLOAT64:
        return float(reals(source)[0])
    call(tree.copy, buffer, 0, 0, source, 0, 0, 1, 1)
    put(buffer + 8 * LANES, load(buffer, format, 0.0))
    return float(reals(buffer + 8 * LANES)[0])


@inline
def _write(tree: Tree, target: int, source: int, count: int, buffer: int, format: int) -> None:
    """Round `count` float64 numbers into a contiguous row."""
    size = itemsize(format)
    if count >= LANES:
        for start in range(0, count, LANES):
            at = min(start, count - LANES)
            store(target + at * size, get(source + 8 * at), format, False)
    else:
        store(buffer, get(source), format, False)
        call(tree.copy, target, 0, size, buffer, 0, size, 1, count)


@inline
def _dot(wide: int, row: int, features: int, format: int, shrink: float) -> float:
    """A float64 row times a row of the dtype."""
    size, whole = itemsize(format), features - features % LANES
    total, error = splat(0.0), splat(0.0)
    at = 0
    while at < whole:
        stop = min(at + _RUN * LANES, whole)
        run = error
        while at < stop:
            run = fma(get(wide + 8 * at) * shrink, load(row + at * size, format, 0.0) * shrink, run)
            at += LANES
        if at < whole:
            error = run - ((total + run) - total)
            error = where(magnitude(error) < math.inf, error, 0.0)
        total = total + run
    if whole < features:
        at = max(features - LANES, 0)
        product = get(wide + 8 * at) * shrink * (load(row + at * size, format, 0.0) * shrink)
        product = where(lane_numbers() >= whole - at, product, 0.0)
        total = total + where(lane_numbers() < features - at, product, 0.0)
    return float(lane_sum(total))


@inline
def _combine(
    tree: Tree, terms: int, count: int, step: int, target: int, scratch: int, format: int
) -> None:
    """Write Σ row · weight · slope, for terms that are an address, a weight and a slope each.

    The weight is out_grad and the slope is at most 1. In that order a product underflows only if
    it is negligible, and a sum that overflows is taken again with smaller factors.
    """
    size, features = itemsize(format), tree.features
    last = max(features - LANES, 0)
    for start in range(0, features, LANES):
        at = min(start, last)
        shrink, result = 1.0, splat(0.0)
        while True:
            total = error = splat(0.0)
            for begin in range(0, count, _RUN):
                run = error
                for k in range(terms + 24 * begin, terms + 24 * min(begin + _RUN, count), 24):
                    source = words(k)[0] + at * step
                    if step != size or features < LANES:
                        call(tree.copy, scratch, 0, size, source, 0, step, 1, min(features, LANES))
                        source = scratch
                    row = load(source, format, 0.0)
                    if format != FLOAT64:
                        run = fma(row, reals(k)[1] * reals(k)[2], run)
                    elif shrink == 1.0:
                        run = fma(row * reals(k)[1], reals(k)[2], run)
                    else:
                        run = fma(row * shrink * (reals(k)[1] * shrink), reals(k)[2], run)
                if format == FLOAT64:
                    error = run - ((total + run) - total)
                    error = where(magnitude(error) < math.inf, error, 0.0)
                total = total + run
            if shrink != 1.0:
                result = where(result * 0.0 == 0.0, result, total / _SHRINK / _SHRINK)
                break
            result, shrink = total, _SHRINK
            if format != FLOAT64 or not any_lane(total * 0.0 != 0.0):
                break
        if features >= LANES:
            store(target + at * size, result, format, False)
        else:
            store(scratch, result, format, False)
            call(tree.copy, target, 0, size, scratch, 0, size, 1, features)


@inline
def _log1p(t: Vector) -> Vector:
    """log(1 + t) for t in [0, 1], with the part of t that the sum rounds away put back."""
    total = t + 1.0
    whole, rest = log2(total)
    return fma(whole + rest, _LN_2, (t - (total - 1.0)) / total)


@inline
def _samples(job: Job, index: int, scratch: int, format: int) -> None:
    tree, operands = as_tree(job.tree), words(job.operands)
    size, features, depth, work = itemsize(format), tree.features, tree.depth, operands[WORK]
    buffer = scratch + 16 * LANES
    wide = buffer + tree.row_bytes
    logits = wide + tree.row_bytes
    signs = logits + tree.path_bytes
    terms = signs + tree.path_bytes
    end = (index + 1) * tree.samples // tree.tasks
    for i in range(index * tree.samples // tree.tasks, end):
        steps = words(work + 8 * i * depth)
        row = _row(tree, operands[X] + i * tree.x_pitch, tree.x_step, buffer, size)
        for start in range(0, features, LANES):
            at = min(start, max(features - LANES, 0))
            put(wide + 8 * at, load(row + at * size, format, 0.0))
        length = 0
        for j in range(depth):
            logit = 0.0
            if i + 1 < end and steps[depth + j] >= 0 and tree.w_step == size:
                ahead = operands[W] + (steps[depth + j] >> 1) * tree.w_pitch
                for line in range(0, min(features * size, 2048), 64):
                    prefetch(ahead + line)
            if steps[j] >= 0:
                node, length = steps[j] >> 1, j + 1
                source = words(terms + 24 * j)[0] = operands[W] + node * tree.w_pitch
                row, bias = _row(tree, source, tree.w_step, buffer, size), 0.0
                if operands[BIAS]:
                    bias = _number(tree, operands[BIAS] + node * tree.bias_step, scratch, format)
                logit = _dot(wide, row, features, format, 1.0) + bias
                if format == FLOAT64 and not math.isfinite(logit):
                    again = _dot(wide, row, features, format, _SHRINK) + bias * _SHRINK * _SHRINK
                    logit = logit if math.isnan(again) else again / _SHRINK / _SHRINK
            reals(logits)[j] = logit
            reals(signs)[j] = -1.0 if steps[j] >= 0 and steps[j] & 1 else 1.0

        # With u = ±z by the bit, a node's loss is softplus(u) and its slope ±sigmoid(u).
        loss = error = splat(0.0)
        for at in range(0, depth, LANES):
            z = at_most(at_least(get(logits + 8 * at), -tree.limit), tree.limit)
            sign = get(signs + 8 * at)
            mantissa, power = exp2(splat(0.0), negated(magnitude(z)), _LOG2_E, 0.0)
            t = mantissa * two_to(power)
            if operands[OUT_GRAD]:
                put(logits + 8 * at, sign * where(z * sign >= 0.0, 1.0, t) / (t + 1.0))
            else:
                tail = _log1p(t)
                put(logits + 8 * at, at_least(z, 0.0) + tail)
                addend = where(lane_numbers() < depth - at, at_least(z * sign, 0.0) + tail, 0.0)
                addend = addend + error
                loss, error = loss + addend, addend - ((loss + addend) - loss)

        if not operands[OUT_GRAD]:
            _write(tree, operands[PRE_OUT] + i * depth * size, logits, depth, scratch, format)
            reals(logits)[0] = lane_sum(loss)
            _write(tree, operands[OUT] + i * size, logits, 1, scratch, format)
            continue
        weight = _number(tree, operands[OUT_GRAD] + i * tree.grad_step, scratch, format)
        reals(work + tree.weights_at)[i] = weight
        for j in range(length):
            slope = reals(work + tree.slopes_at)[i * depth + j] = reals(logits)[j]
            reals(terms + 24 * j)[1], reals(terms + 24 * j)[2] = weight, slope
        if operands[X_GRAD]:
            target = operands[X_GRAD] + i * features * size
            call(tree.combine, job.tree, terms, length, tree.w_step, target, scratch)


@inline
def _bias_sum(terms: int, count: int, shrink: float) -> float:
    total = error = 0.0
    for k in range(terms, terms + 24 * count, 24):
        addend = reals(k)[1] * shrink * reals(k)[2] + error
        total, error = total + addend, addend - ((total + addend) - total)
    return total


@inline
def _nodes(job: Job, index: int, scratch: int, format: int) -> None:
    """The nodes whose first steps lie in this task's share of the sorted steps."""
    tree, operands = as_tree(job.tree), words(job.operands)
    size, work = itemsize(format), operands[WORK]
    steps, order, starts = (
        words(work),
        words(work + tree.order_at),
        words(work + tree.starts_at + 8),
    )
    live = starts[job.groups]
    begin, end = index * live // tree.tasks, (index + 1) * live // tree.tasks
    number, above = 0, job.groups
    while number < above:
        middle = (number + above) >> 1
        number, above = (middle + 1, above) if starts[middle] < begin else (number, middle)
    while starts[number] < end:
        first, count = starts[number], starts[number + 1] - starts[number]
        node, terms = steps[order[first]] >> 1, work + tree.spare_at + 24 * first
        for k in range(count):
            step = order[first + k]
            i = step // tree.depth
            words(terms + 24 * k)[0] = operands[X] + i * tree.x_pitch
            reals(terms + 24 * k)[1] = reals(work + tree.weights_at)[i]
            reals(terms + 24 * k)[2] = reals(work + tree.slopes_at)[step]
        if operands[SPARSE_ROWS]:
            words(operands[SPARSE_ROWS])[number] = node
        if operands[W_GRAD]:
            row = number if operands[SPARSE_ROWS] else node
            target = operands[W_GRAD] + row * tree.features * size
            call(tree.combine, job.tree, terms, count, tree.x_step, target, scratch)
        if operands[BIAS_GRAD]:
            total = _bias_sum(terms, count, 1.0)
            if not math.isfinite(total):
                total = _bias_sum(terms, count, _SHRINK) / _SHRINK
            put(scratch + 8 * LANES, total)
            _write(tree, operands[BIAS_GRAD] + node * size, scratch + 8 * LANES, 1, scratch, format)
        number += 1


def specialised(format: int) -> tuple[Callable[..., int], ...]:
    """The three kernels that depend on the dtype."""

    def samples(home: int, index: int, seat: int) -> int:
        job = as_job(home)
        _samples(job, index, home + 128 + seat * as_tree(job.tree).seat_bytes, format)
        return 0

    def nodes(home: int, index: int, seat: int) -> int:
        job = as_job(home)
        _nodes(job, index, home + 128 + seat * as_tree(job.tree).seat_bytes, format)
        return 0

    def combine(tree: int, terms: int, count: int, step: int, target: int, scratch: int) -> int:
        _combine(as_tree(tree), terms, count, step, target, scratch, format)
        return 0

    return samples, nodes, combine
