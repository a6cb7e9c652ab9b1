"""The kernels of cross_entropy over the logits. No probability is ever stored."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..backends import device, log, read, reciprocal, write
from ..exponentials import NO_EXTRA, Extra, exponential_sum, first_value, only_value
from ..held import quick
from ..held.exponentials import TOP, add_exponential, exponential, plain_state, root_of_exponential
from ..held.quick import MOST_FACTOR, Quick, provided, scaled
from ..held.skeleton import over_held_rows
from ..kernel import PLACE, Data, Scratch, Value, Words
from ..precision import ONE, ZERO, Precision, to_single
from ..skeletons import state_size, store_state
from ..steps import Steps
from .cross_entropy_targets import IGNORED, label_of

_BEYOND = 2**31 - 1  # An offset that no piece of a row reaches.


class LossArgs(NamedTuple):
    logits: Data
    out: Data  # Each row's loss goes here, or as a wide number to `terms` if they are `summed`.
    terms: Scratch
    summed: int
    target: Words
    words: int
    ignore_index: int
    classes: int
    own: float  # The weight of the target's class, and of each class, in the smoothed loss.
    each: float


class GradArgs(NamedTuple):
    grad: Data
    logits: Data
    out_grad: Data
    divisor: Scratch
    target: Words
    words: int
    ignore_index: int
    classes: int
    own: float  # The smoothed probability of the target's class, and of each of the others.
    others: float


def _gaps(precision: Precision) -> Extra:
    """The number of logits, and Σ (top - logit). No term is negative, so nothing cancels."""
    widen, add, subtract = precision.widen, precision.add, precision.subtract
    multiply, scalar = precision.multiply, precision.scalar

    @device
    def rebase(a: Value, old: Value, new: Value) -> Value:
        return a[0], add(a[1], multiply(widen(a[0]), subtract(widen(new), widen(old))))

    return Extra(
        (scalar(0), precision.zero),
        term=device(lambda top, logit: (scalar(1), subtract(widen(top), widen(logit)))),
        add=device(lambda a, b: (a[0] + b[0], add(a[1], b[1]))),
        rebase=rebase,
    )


def _loss(smoothed: bool, precision: Precision) -> Steps:
    """log(total) + top - logit[target]. Smoothing mixes in the mean gap from the top."""
    widen, narrow, add = precision.widen, precision.narrow, precision.add
    subtract, multiply, floats = precision.subtract, precision.multiply, state_size(precision.zero)

    @device
    def start(args: LossArgs, at: Value, length: int) -> Value:
        label = label_of(args, at[1])
        return label, 0 if label == IGNORED else length

    @device
    def smooth(args: LossArgs, gap: Value, gaps: Value) -> Value:
        return add(multiply(widen(args.own), gap), multiply(widen(args.each), gaps[1]))

    mix = smooth if smoothed else device(lambda args, gap, gaps: gap)

    @device
    def conclude(args: LossArgs, label: int, at: Value, state: Value) -> None:
        loss = widen(ZERO)
        if label != IGNORED:
            gap = subtract(widen(state[0]), widen(read(args.logits, (at[1], label))))
            loss = add(widen(log(state[1])), mix(args, gap, state[2]))
        if args.summed:
            store_state((args.terms, at[1] * floats), loss)
        else:
            write(args.out, at[1], narrow(loss))

    fold = exponential_sum(precision, only_value, _gaps(precision) if smoothed else NO_EXTRA)
    return Steps(("logits",), start=start, fold=fold, conclude=conclude)


def _quick_loss(smoothed: bool) -> Quick:
    @device
    def start(args: LossArgs, at: Value) -> Value:
        label = label_of(args, at[1])
        return label != IGNORED, read(args.logits, (at[1], max(label, 0)))

    @device
    def add_gap(args: LossArgs, top: Value, sums: Value, values: Value) -> Value:
        return sums[0] + exponential(values[0], top), sums[1] - (values[0] - top)

    @device
    def smooth(args: LossArgs, gap: Value, gaps: Value) -> Value:
        return np.float32(args.own) * gap + to_single(args.each) * gaps[1]

    mix = smooth if smoothed else device(lambda args, gap, gaps: gap)
    with_gaps = device(lambda args, top, sums, count: (top, sums[0], (count, sums[1])))

    @device
    def summarise(args: LossArgs, row: Value, state: Value) -> Value:
        counts, logit = row
        return log(state[1]) + mix(args, state[0] - logit, state[2]) if counts else quick.ZERO

    @device
    def conclude(args: LossArgs, at: Value, loss: Value) -> None:
        if args.summed:
            write(args.terms, at[1], loss)
        else:
            write(args.out, at[1], loss)

    return Quick(
        ("logits",),
        start=start,
        pivot=TOP,
        sums=1 + smoothed,
        add=add_gap if smoothed else add_exponential,
        state=with_gaps if smoothed else plain_state,
        summarise=summarise,
        conclude=conclude,
        matrix=True,
    )


def _gradient(precision: Precision) -> Steps:
    """out_grad / divisor · (softmax - the smoothed one-hot target), and 0 in an ignored row."""
    widen, subtract, wide_exp = precision.widen, precision.subtract, precision.exp
    multiply, product, divide = precision.multiply, precision.product, precision.divide
    zero, nothing = precision.zero, precision.scalar(0)

    @device
    def summarise(args: GradArgs, at: Value, state: Value) -> Value:
        label = label_of(args, at[1])
        if label == IGNORED:
            return label, ZERO, zero, zero, zero, zero
        scale = divide(widen(read(args.out_grad, at[1])), widen(read(args.divisor, 0)))
        return label, state[0], widen(ONE / state[1]), widen(args.own), widen(args.others), scale

    @device
    def emit(args: GradArgs, summary: Value, values: Value) -> Value:
        label, top, inverse, own, others, scale = summary
        probability = multiply(wide_exp(values[0] - top), inverse)
        slope = product(subtract(probability, own if values[1] == label else others), scale)
        return nothing if label == IGNORED else slope

    fold = exponential_sum(precision, first_value)
    return Steps(("logits", PLACE), ("grad",), fold=fold, summarise=summarise, emit=emit)


@device
def _start_gradient(args: GradArgs, at: Value) -> Value:
    label = label_of(args, at[1])
    scale = scaled(read(args.out_grad, at[1]), reciprocal(np.float32(read(args.divisor, 0))))
    offset = np.int32(min(max(label - at[2], -1), _BEYOND))
    return offset, quick.ZERO if label == IGNORED else provided(abs(scale) < MOST_FACTOR, scale)


@device
def _add_squared_root(args: GradArgs, top: Value, sums: Value, values: Value) -> Value:
    root = root_of_exponential(values[0], top)
    return (sums[0] + root * root,)


@device
def _summarise_gradient(args: GradArgs, row: Value, state: Value) -> Value:
    offset, scale = row
    own, others = to_single(args.own) * scale, to_single(args.others) * scale
    return offset, state[0], scaled(scale, reciprocal(state[1])), own, others


@device
def _slope(args: GradArgs, summary: Value, values: Value) -> Value:
    offset, top, factor, own, others = summary
    root = root_of_exponential(values[0], top)
    return (factor * root * root - (own if values[1] == offset else others),)


_QUICK_GRADIENT = Quick(
    ("logits",),
    vectors=(PLACE,),
    start=_start_gradient,
    pivot=TOP,
    add=_add_squared_root,
    state=plain_state,
    summarise=_summarise_gradient,
    emit=_slope,
    writes=("grad",),
    matrix=True,
)

LOSS = {
    smoothed: over_held_rows(name, LossArgs, partial(_loss, smoothed), _quick_loss(smoothed))
    for smoothed, name in ((False, "cross_entropy"), (True, "cross_entropy_smoothed"))
}
GRADIENT = over_held_rows("cross_entropy_grad", GradArgs, _gradient, _QUICK_GRADIENT)
