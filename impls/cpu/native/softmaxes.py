"""What softmax and cross_entropy do with one tile of whole slices, for any dtype."""

import math

from .compiling import inline
from .formats import itemsize, lane_format, load, load_one, store, store_one
from .pointers import call, fence, half_words, memset, reals, words
from .powers import log2, split
from .records import (
    OTHER,
    OUT,
    OUT_GRAD,
    RESULT,
    TILE_OFFSET,
    RowPlan,
    Tile,
    X,
    Y,
    as_panel,
    as_row_plan,
    as_tile,
)
from .softmax_rows import (
    BOOST,
    CLASS,
    FACTOR,
    LARGEST_GRAD,
    OFFSET,
    SHRINK,
    SKIPPED,
    SPREAD,
    TOP,
    TOTAL,
    cache_of,
)
from .vectors import LANES, fma, get, lane_sum, put, splat, two_sum, where
from .wide import added, empty_sum, exp, minus, narrowed, read, times, total_over

# cross_entropy's operands with an element for each row, beside out_grad and the result. LOSSES is
# a float64 workspace: each row's loss times SHRINK, or in the backward pass only the divisor.
TARGET, LOSSES, LOSS = OUT, OUT + 1, OUT + 2
NONE, SUM, MEAN = range(3)
REDUCTIONS = {"none": NONE, "sum": SUM, "mean": MEAN}
BAD_INDEX = 1

_LN_2 = math.log(2)


@inline
def _slices(tile: Tile) -> int:
    return int(tile.columns if as_row_plan(tile.plan).by_column else tile.rows)


@inline
def _slice(tile: Tile, slot: int, number: int) -> tuple[int, int]:
    """The address of one slice of an operand, and the stride of its elements."""
    plan = as_row_plan(tile.plan)
    size, pitch = itemsize(plan.format), tile.pitches[slot]
    across, step = (size, pitch) if plan.by_column else (pitch, size)
    return tile.data[slot] + number * across, step


def softmax(address: int) -> int:
    """Forward or, if there is an out_grad, backward. Y is then the forward result, or absent."""
    tile = as_tile(address)
    plan, cache = as_row_plan(tile.plan), cache_of(address)
    if tile.data[Y] and not call(plan.project, address, 0):
        return 0
    arrays, span, end = tile.arrays, plan.span, tile.arrays + 8 * _slices(tile)
    for at in range(arrays, end, 8 * LANES):
        put(at + SKIPPED * span, 0.0)
    call(plan.exponentials, address, cache)
    for at in range(arrays, end, 8 * LANES):
        put(at + FACTOR * span, 1.0 / get(at + TOTAL * span))
        put(at + OFFSET * span, 0.0)
    if not tile.data[OTHER]:
        call(plan.rescale, address, cache)
    elif call(plan.project, address, cache):
        for number in range(_slices(tile)):
            call(plan.any_loop, address, number)
    return 0


def careful_gradient(address: int, number: int) -> int:
    """One slice of either gradient, after its exponentials, where out_grad is of extreme size.

    For cross_entropy, FACTOR holds the slice's share of out_grad.
    """
    tile = as_tile(address)
    plan = as_row_plan(tile.plan)
    format, length, arrays, span = plan.format, plan.columns, tile.arrays + 8 * number, plan.span
    size, buffer = itemsize(format), tile.logarithms
    xs, x_step = _slice(tile, X, number)
    gs, g_step = _slice(tile, OTHER, number)
    results, step = _slice(tile, RESULT, number)
    top, inverse = reals(arrays + TOP * span)[0], 2.0**BOOST / reals(arrays + TOTAL * span)[0]
    factor, running = split(splat(reals(arrays + FACTOR * span)[0])), empty_sum()
    for writes in range(0 if tile.data[OTHER] else 1, 2):
        dot = total_over(running, 1.0)
        for start in range(0, length, LANES):
            count = min(length - start, LANES)
            call(plan.copy, buffer, 0, size, xs + start * x_step, 0, x_step, 1, count)
            mantissa, exponent = exp(load(buffer, format, 0.0) - top)
            y, offset = (mantissa * inverse, exponent), reals(arrays + OFFSET * span)[0]
            if tile.data[OTHER]:
                call(plan.copy, buffer, 0, size, gs + start * g_step, 0, g_step, 1, count)
                factor, offset = minus(read(buffer, format), dot), 0.0
            if writes:
                store(buffer, narrowed(times(y, factor)) + offset, format, False)
                call(plan.copy, results + start * step, 0, step, buffer, 0, size, 1, count)
            else:
                running = added(running, times(y, factor), 0, count)
    return 0


@inline
def _target(plan: RowPlan, first: int, row: int) -> int:
    at = first + row * plan.target_step
    return int(words(at)[0] if plan.target_size == 8 else half_words(at)[0])


@inline
def _exponentials(address: int) -> None:
    """Note each slice's class, or that it is ignored, and take its exponentials."""
    tile = as_tile(address)
    plan = as_row_plan(tile.plan)
    arrays, span = tile.arrays, plan.span
    for number in range(_slices(tile)):
        target = _target(plan, tile.cursor[TARGET], number)
        reals(arrays + SKIPPED * span)[number] = target == plan.ignore_index
        # The targets have been checked, but another thread of the caller's could change them.
        words(arrays + CLASS * span)[number] = min(max(target, 0), plan.columns - 1)
    call(plan.exponentials, address, cache_of(address))


def losses(address: int) -> int:
    """Each slice's loss, times SHRINK."""
    tile = as_tile(address)
    plan = as_row_plan(tile.plan)
    arrays, span, smoothing, count = tile.arrays, plan.span, plan.smoothing, _slices(tile)
    _exponentials(address)
    for number in range(count):
        xs, step = _slice(tile, X, number)
        logit = load_one(xs + words(arrays + CLASS * span)[number] * step, plan.format)
        reals(arrays + OFFSET * span)[number] = logit
    for at in range(arrays, arrays + 8 * count, 8 * LANES):
        total = get(at + TOTAL * span)
        whole, rest = log2(total)
        gap = get(at + TOP * span) * SHRINK - get(at + OFFSET * span) * SHRINK
        if smoothing:
            gap = fma(gap, 1.0 - smoothing, get(at + SPREAD * span) * (smoothing / plan.columns))
        loss = where(total == total, fma((whole - BOOST) + rest, _LN_2 * SHRINK, gap), total)
        put(at + OFFSET * span, where(get(at + SKIPPED * span) == 0.0, loss, 0.0))
    for number in range(count):
        reals(tile.cursor[LOSSES])[number] = reals(arrays + OFFSET * span)[number]
    return 0


def loss_gradients(address: int) -> int:
    """Each slice's share of out_grad, times its probabilities less its smoothed target."""
    tile = as_tile(address)
    plan, operands = as_row_plan(tile.plan), words(as_panel(address - TILE_OFFSET).operands)
    format, arrays, span, count = plan.format, tile.arrays, plan.span, _slices(tile)
    cache, lanes = cache_of(address), lane_format(format)
    uniform, step = plan.smoothing / plan.columns, plan.slice_strides[OUT_GRAD]
    _exponentials(address)
    weights, weight = reals(arrays + SPREAD * span), 0.0
    for number in range(count):
        if step or not number:
            weight = load_one(tile.cursor[OUT_GRAD] + number * step, format)
            weight /= reals(operands[LOSSES])[0]
        weights[number] = weight
    for at in range(arrays, arrays + 8 * count, 8 * LANES):
        put(at + FACTOR * span, get(at + SPREAD * span) / get(at + TOTAL * span))
        put(at + OFFSET * span, get(at + SPREAD * span) * -uniform)
    call(plan.rescale, address, cache)

    for number in range(count):
        if reals(arrays + SKIPPED * span)[number]:
            continue
        weight, target = weights[number], words(arrays + CLASS * span)[number]
        if weight and not 1 / LARGEST_GRAD <= abs(weight) <= LARGEST_GRAD:
            reals(arrays + FACTOR * span)[number] = weight
            fence()
            call(plan.any_loop, address, number)
        row, column = (target, number) if plan.by_column else (number, target)
        power = load_one(cache + row * plan.cache_pitch + column * itemsize(lanes), lanes)
        slope = power / reals(arrays + TOTAL * span)[number] - (1.0 - plan.smoothing + uniform)
        results, stride = _slice(tile, RESULT, number)
        store_one(results + target * stride, weight * slope, format)
    return 0


def run_cross_entropy(address: int, table: int, threads: int) -> int:
    """Check and count the targets, run the tiles, and in the forward pass reduce their losses."""
    plan, operands = as_row_plan(address), words(table)
    format, samples, work, count = plan.format, plan.samples, operands[LOSSES], 0
    for row in range(samples):
        target = _target(plan, operands[TARGET], row)
        if target != plan.ignore_index:
            count += 1
            if not 0 <= target < plan.columns:
                return BAD_INDEX
    divisor = count if plan.reduction == MEAN else 1
    if not operands[LOSS]:
        reals(work)[0] = divisor
    elif not count:
        memset(work, 0, 8 * samples)
    status: int = call(plan.plain_run, address, table, threads) if plan.panels else 0
    if status or not operands[LOSS]:
        return status
    if plan.reduction == NONE:
        for row in range(samples):
            store_one(operands[LOSS] + row * itemsize(format), reals(work)[row] / SHRINK, format)
        return 0
    total = error = splat(0.0)
    put(work + 8 * samples, 0.0)
    for at in range(work, work + 8 * samples, 8 * LANES):
        total, error = two_sum(total, get(at) + error)
    store_one(operands[LOSS], lane_sum(total) / divisor / SHRINK, format)
    return 0
