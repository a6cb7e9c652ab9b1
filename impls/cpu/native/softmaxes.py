"""What softmax and cross_entropy do with one tile of whole slices, for any dtype."""

import math

from .compiling import inline
from .formats import itemsize, load, load_one, store, store_one
from .pointers import call, fence, half_words, memset, reals, words
from .powers import log2, split
from .records import (
    OTHER,
    OUT,
    OUT_GRAD,
    RESULT,
    TILE_OFFSET,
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
    CLASS_OFFSET,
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
from .vectors import (
    LANES,
    any_lane,
    fma,
    get,
    lane_numbers,
    lane_sum,
    magnitude,
    put,
    splat,
    two_sum,
    where,
)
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
        put(at + CLASS * span, 0.0)  # The loop that cross_entropy shares reads that element.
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
            y = mantissa * inverse, exponent
            if tile.data[OTHER]:
                call(plan.copy, buffer, 0, size, gs + start * g_step, 0, g_step, 1, count)
                factor, offset = minus(read(buffer, format), dot), splat(0.0)
            else:
                is_class = lane_numbers() + start == reals(arrays + CLASS * span)[0]
                offset = splat(reals(arrays + OFFSET * span)[0])
                offset = where(is_class, reals(arrays + CLASS_OFFSET * span)[0], offset)
            if writes:
                store(buffer, narrowed(times(y, factor)) + offset, format, False)
                call(plan.copy, results + start * step, 0, step, buffer, 0, size, 1, count)
            else:
                running = added(running, times(y, factor), 0, count)
    return 0


@inline
def _target(at: int, size: int) -> int:
    return int(words(at)[0] if size == 8 else half_words(at)[0])


@inline
def _exponentials(address: int) -> None:
    """Note each slice's class, or that it is ignored, and take its exponentials."""
    tile = as_tile(address)
    plan = as_row_plan(tile.plan)
    skipped = reals(tile.arrays + SKIPPED * plan.span)
    classes, highest = reals(tile.arrays + CLASS * plan.span), plan.columns - 1
    targets, step, size = tile.cursor[TARGET], plan.target_step, plan.target_size
    ignored = plan.ignore_index
    for number in range(_slices(tile)):
        target = _target(targets + number * step, size)
        skipped[number] = target == ignored
        # The targets have been checked, but another thread of the caller's could change them.
        classes[number] = min(max(target, 0), highest)
    call(plan.exponentials, address, cache_of(address))


def losses(address: int) -> int:
    """Each slice's loss, times SHRINK."""
    tile = as_tile(address)
    plan = as_row_plan(tile.plan)
    arrays, span, smoothing, count = tile.arrays, plan.span, plan.smoothing, _slices(tile)
    _exponentials(address)
    (xs, step), format = _slice(tile, X, 0), plan.format
    across = _slice(tile, X, 1)[0] - xs
    for number in range(count):
        at = xs + number * across + int(reals(arrays + CLASS * span)[number]) * step
        reals(arrays + OFFSET * span)[number] = load_one(at, format)
    for at in range(arrays, arrays + 8 * count, 8 * LANES):
        total = get(at + TOTAL * span)
        whole, rest = log2(total)
        gap = get(at + TOP * span) * SHRINK - get(at + OFFSET * span) * SHRINK
        if smoothing:
            gap = fma(gap, 1.0 - smoothing, get(at + SPREAD * span) * (smoothing / plan.columns))
        loss = where(total == total, fma((whole - BOOST) + rest, _LN_2 * SHRINK, gap), total)
        put(at + OFFSET * span, where(get(at + SKIPPED * span) == 0.0, loss, 0.0))
    results = reals(tile.cursor[LOSSES])
    for number in range(count):
        results[number] = reals(arrays + OFFSET * span)[number]
    return 0


def loss_gradients(address: int) -> int:
    """Each slice's share of out_grad, times its probabilities less its smoothed target."""
    tile = as_tile(address)
    plan, operands = as_row_plan(tile.plan), words(as_panel(address - TILE_OFFSET).operands)
    format, arrays, span, count = plan.format, tile.arrays, plan.span, _slices(tile)
    uniform, step = plan.smoothing / plan.columns, plan.slice_strides[OUT_GRAD]
    _exponentials(address)
    weights, divisor = reals(arrays + SPREAD * span), reals(operands[LOSSES])[0]
    weight = load_one(tile.cursor[OUT_GRAD], format) / divisor
    for at in range(arrays, arrays + 8 * count, 8 * LANES):
        put(at + SPREAD * span, weight)
    for number in range(count if step else 0):  # Only an unreduced loss, whose divisor is 1.
        weights[number] = load_one(tile.cursor[OUT_GRAD] + number * step, format)
    extreme = False
    for at in range(arrays, arrays + 8 * count, 8 * LANES):
        shares = get(at + SPREAD * span)
        put(at + FACTOR * span, shares / get(at + TOTAL * span))
        put(at + OFFSET * span, shares * -uniform)
        put(at + CLASS_OFFSET * span, shares * -(1.0 - plan.smoothing + uniform))
        sizes = magnitude(shares)
        extreme |= any_lane((sizes < 1 / LARGEST_GRAD) | (sizes > LARGEST_GRAD))
    call(plan.rescale, address, cache_of(address))

    for number in range(count if extreme else 0):
        weight, is_skipped = weights[number], reals(arrays + SKIPPED * span)[number]
        if weight and not is_skipped and not 1 / LARGEST_GRAD <= abs(weight) <= LARGEST_GRAD:
            reals(arrays + FACTOR * span)[number] = weight
            fence()
            call(plan.any_loop, address, number)
    return 0


def run_cross_entropy(address: int, table: int, threads: int) -> int:
    """Check and count the targets, run the tiles, and in the forward pass reduce their losses."""
    plan, operands = as_row_plan(address), words(table)
    format, samples, work, count = plan.format, plan.samples, operands[LOSSES], 0
    for row in range(samples):
        target = _target(operands[TARGET] + row * plan.target_step, plan.target_size)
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
