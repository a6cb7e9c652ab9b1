"""The logits, losses and slopes of hsigmoid_loss, in float64 whatever the dtype.

Samples go in blocks, so that short paths still fill the vectors that take exponentials.
"""

import math
from collections.abc import Callable

from .compiling import inline
from .formats import FLOAT64, itemsize, load, load_first, load_one, store_one
from .pointers import call, prefetch, reals, words
from .powers import exp2, log2, two_to
from .row_sums import RUN, SHRINK, SHRUNK, write
from .trees import BIAS, OUT, OUT_GRAD, PRE_OUT, WORK, X_GRAD, Job, Tree, W, X, as_job, as_tree
from .vectors import (
    LANES,
    Vector,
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

_LOG2_E, _LN_2 = 1 / math.log(2), math.log(2)


@inline
def _row(tree: Tree, source: int, step: int, buffer: int, size: int) -> int:
    """The address of a contiguous row of features."""
    if step == size:
        return source
    call(tree.copy, buffer, 0, size, source, 0, step, 1, tree.features)
    return buffer


@inline
def _dot(wide: int, row: int, features: int, format: int, shrink: float) -> float:
    """A float64 row, padded with zeros, times a row of the dtype."""
    size, whole = itemsize(format), features - features % LANES
    total, error = splat(0.0), splat(0.0)
    at = 0
    while at < whole:
        stop = min(at + RUN * LANES, whole)
        run = error
        while at < stop:
            run = fma(get(wide + 8 * at) * shrink, load(row + at * size, format, 0.0) * shrink, run)
            at += LANES
        if at < whole:
            error = run - ((total + run) - total)
            error = where(magnitude(error) < math.inf, error, 0.0)
        total = total + run
    if whole < features:
        rest = load_first(row + whole * size, features - whole, format)
        total = fma(get(wide + 8 * whole) * shrink, rest * shrink, total)
    return float(lane_sum(total))


@inline
def _log1p(t: Vector) -> Vector:
    """log(1 + t) for t in [0, 1], with the part of t that the sum rounds away put back."""
    total = t + 1.0
    whole, rest = log2(total)
    return fma(whole + rest, _LN_2, (t - (total - 1.0)) / total)


@inline
def _logits(job: Job, i: int, more: bool, scratch: int, logits: int, format: int) -> None:
    """One sample's logits, and `block_bytes` later the sign that each one's bit gives it."""
    tree, operands = as_tree(job.tree), words(job.operands)
    size, features, depth = itemsize(format), tree.features, tree.depth
    steps, signs = words(operands[WORK] + 8 * i * depth), reals(logits + tree.block_bytes)
    buffer = scratch + 8 * LANES
    wide, whole = buffer + tree.row_bytes, features - features % LANES
    row = _row(tree, operands[X] + i * tree.x_pitch, tree.x_step, buffer, size)
    for at in range(0, whole, LANES):
        put(wide + 8 * at, load(row + at * size, format, 0.0))
    if whole < features:
        put(wide + 8 * whole, load_first(row + whole * size, features - whole, format))
    for j in range(depth):
        logit = 0.0
        if more and steps[depth + j] >= 0 and tree.w_step == size:
            ahead = operands[W] + (steps[depth + j] >> 1) * tree.w_pitch
            for line in range(0, min(features * size, 2048), 64):
                prefetch(ahead + line)
        if steps[j] >= 0:
            node, bias = steps[j] >> 1, 0.0
            row = _row(tree, operands[W] + node * tree.w_pitch, tree.w_step, buffer, size)
            if operands[BIAS]:
                bias = load_one(operands[BIAS] + node * tree.bias_step, format)
            logit = _dot(wide, row, features, format, 1.0) + bias
            if format == FLOAT64 and not math.isfinite(logit):
                again = _dot(wide, row, features, format, SHRINK) + bias * SHRINK * SHRINK
                logit = logit if math.isnan(again) else again / SHRINK / SHRINK
        reals(logits)[j] = logit
        signs[j] = -1.0 if steps[j] >= 0 and steps[j] & 1 else 1.0


@inline
def _sigmoids(tree: Tree, logits: int, count: int, backward: bool) -> None:
    """Turn logits into slopes; or into pre_out, and their signs into each node's loss.

    With u = ±z by the bit, a node's loss is softplus(u) and its slope ±sigmoid(u).
    """
    put(logits + 8 * count, 0.0)  # What lies past the end could be subnormal, and so slow.
    put(logits + tree.block_bytes + 8 * count, 0.0)
    for at in range(logits, logits + 8 * count, 8 * LANES):
        z, sign = at_most(at_least(get(at), -tree.limit), tree.limit), get(at + tree.block_bytes)
        mantissa, power = exp2(splat(0.0), negated(magnitude(z)), _LOG2_E, 0.0)
        t = mantissa * two_to(power)
        if backward:
            put(at, sign * where(z * sign >= 0.0, 1.0, t) / (t + 1.0))
        else:
            tail = _log1p(t)
            put(at, at_least(z, 0.0) + tail)
            put(at + tree.block_bytes, at_least(z * sign, 0.0) + tail)


@inline
def _loss(losses: int, depth: int) -> float:
    loss = error = splat(0.0)
    for at in range(0, depth, LANES):
        addend = where(lane_numbers() < depth - at, get(losses + 8 * at), 0.0) + error
        loss, error = loss + addend, addend - ((loss + addend) - loss)
    return float(lane_sum(loss))


@inline
def _x_grad(job: Job, i: int, slopes: int, scratch: int, format: int) -> None:
    tree, operands = as_tree(job.tree), words(job.operands)
    steps, terms = words(operands[WORK] + 8 * i * tree.depth), scratch + tree.terms_at
    weight, count = load_one(operands[OUT_GRAD] + i * tree.grad_step, format), 0
    while count < tree.depth and steps[count] >= 0:
        term = terms + 24 * count
        words(term)[0] = operands[W] + (steps[count] >> 1) * tree.w_pitch
        reals(term)[1], reals(term)[2] = weight, reals(slopes)[count]
        count += 1
    target = operands[X_GRAD] + i * tree.features * itemsize(format)
    if call(tree.combine, job.tree, terms, count, tree.w_step, target, scratch, 0):
        call(tree.combine, job.tree, terms, count, tree.w_step, target, scratch, SHRUNK)


@inline
def _samples(job: Job, index: int, scratch: int, format: int) -> None:
    tree, operands = as_tree(job.tree), words(job.operands)
    size, depth, backward = itemsize(format), tree.depth, operands[OUT_GRAD] != 0
    logits = scratch + 8 * LANES + 2 * tree.row_bytes
    end = (index + 1) * tree.samples // tree.tasks
    for first in range(index * tree.samples // tree.tasks, end, tree.block):
        count = min(end - first, tree.block)
        for k in range(count):
            _logits(job, first + k, first + k + 1 < end, scratch, logits + 8 * k * depth, format)
        _sigmoids(tree, logits, count * depth, backward)
        if backward:
            slopes = operands[WORK] + tree.slopes_at + 8 * first * depth
            write(slopes, logits, count * depth, FLOAT64)
            for k in range(count if operands[X_GRAD] else 0):
                _x_grad(job, first + k, logits + 8 * k * depth, scratch, format)
        else:
            write(operands[PRE_OUT] + first * depth * size, logits, count * depth, format)
            for k in range(count):
                loss = _loss(logits + tree.block_bytes + 8 * k * depth, depth)
                store_one(operands[OUT] + (first + k) * size, loss, format)


def specialised(format: int) -> Callable[..., int]:
    def samples(home: int, index: int, seat: int) -> int:
        job = as_job(home)
        _samples(job, index, home + 128 + seat * as_tree(job.tree).seat_bytes, format)
        return 0

    return samples
