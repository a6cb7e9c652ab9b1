"""cross_entropy. The logits are read once for the loss, and no probability is ever stored."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ....spec.ops import OPERATORS
from ..backends import device, log, read, write
from ..call import Array, Call
from ..exponentials import NO_EXTRA, Extra, exponential_sum, first_value, only_value
from ..kernel import PLACE, Data, Index, Scratch, Value
from ..launching import rows_of, run_frame
from ..plans import planned
from ..precision import ONE, ZERO, Precision
from ..skeletons import over_rows
from ..steps import Fold, Steps
from ..sums import sum_rows
from ..tensor import FLOAT64, INT64, Tensor
from ..tiling import Frame

_IGNORED = -1


class TargetArgs(NamedTuple):
    target: Data  # int64 or int32.
    labels: Index  # The targets, with _IGNORED for one that is ignored or invalid.
    divisor: Scratch  # What the sum of the losses is divided by.
    invalid: Index
    ignore_index: int
    classes: int
    mean: int


class LossArgs(NamedTuple):
    logits: Data
    labels: Index
    divisor: Scratch
    out: Data  # Each row's loss goes here, or to `terms` if they are `summed`.
    terms: Scratch
    summed: int
    smoothing: float


class GradArgs(NamedTuple):
    grad: Data
    logits: Data
    out_grad: Data
    labels: Index
    divisor: Scratch
    smoothing: float
    classes: int


def _targets(precision: Precision) -> Steps:
    """Count the targets that are not ignored. No later kernel can index outside the logits."""

    @device
    def label(args: TargetArgs, summary: Value, target: int) -> Value:
        valid = target != args.ignore_index and 0 <= target < args.classes
        return np.int64(target if valid else _IGNORED)

    @device
    def term(args: TargetArgs, row: Value, target: int) -> Value:
        if target == args.ignore_index:
            return ZERO
        if label(args, row, target) == _IGNORED:
            write(args.invalid, 0, 1)
        return ONE

    @device
    def conclude(args: TargetArgs, row: Value, at: Value, count: Value) -> None:
        write(args.divisor, 0, count if args.mean else ONE)

    fold = Fold(ZERO, term, device(lambda args, a, b: a + b))
    return Steps(("target",), ("labels",), fold=fold, conclude=conclude, emit=label)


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
    subtract, multiply, divide = precision.subtract, precision.multiply, precision.divide

    @device
    def start(args: LossArgs, at: Value, length: int) -> Value:
        label = read(args.labels, at[1])
        return label, 0 if label == _IGNORED else length

    @device
    def smooth(args: LossArgs, gap: Value, gaps: Value) -> Value:
        spread = multiply(widen(args.smoothing / gaps[0]), gaps[1])
        return add(multiply(widen(1 - args.smoothing), gap), spread)

    mix = smooth if smoothed else device(lambda args, gap, gaps: gap)

    @device
    def conclude(args: LossArgs, label: int, at: Value, state: Value) -> None:
        loss = widen(ZERO)
        if label != _IGNORED:
            gap = subtract(widen(state[0]), widen(read(args.logits, (at[1], label))))
            loss = add(widen(log(state[1])), mix(args, gap, state[2]))
        if args.summed:  # With no target to count, a mean is 0 / 0.
            write(args.terms, at[1], narrow(divide(loss, widen(read(args.divisor, 0)))))
        else:
            write(args.out, at[1], narrow(loss))

    fold = exponential_sum(precision, only_value, _gaps(precision) if smoothed else NO_EXTRA)
    return Steps(("logits",), start=start, fold=fold, conclude=conclude)


def _gradient(precision: Precision) -> Steps:
    """out_grad / divisor · (softmax - the smoothed one-hot target), and 0 in an ignored row."""
    widen, subtract, wide_exp = precision.widen, precision.subtract, precision.exp
    multiply, product, divide = precision.multiply, precision.product, precision.divide
    zero, nothing = precision.zero, precision.scalar(0)

    @device
    def summarise(args: GradArgs, at: Value, state: Value) -> Value:
        label, others = read(args.labels, at[1]), args.smoothing / args.classes
        if label == _IGNORED:
            return label, ZERO, zero, zero, zero, zero
        scale = divide(widen(read(args.out_grad, at[1])), widen(read(args.divisor, 0)))
        own = widen(1 - args.smoothing + others)
        return label, state[0], widen(ONE / state[1]), own, widen(others), scale

    @device
    def emit(args: GradArgs, summary: Value, values: Value) -> Value:
        label, top, inverse, own, others, scale = summary
        probability = multiply(wide_exp(values[0] - top), inverse)
        slope = product(subtract(probability, own if values[1] == label else others), scale)
        return nothing if label == _IGNORED else slope

    fold = exponential_sum(precision, first_value)
    return Steps(("logits", PLACE), ("grad",), fold=fold, summarise=summarise, emit=emit)


TARGETS = over_rows(
    "cross_entropy_targets", TargetArgs, _targets, ("int64", "int32"), only_wide=True
)
LOSS = over_rows("cross_entropy", LossArgs, partial(_loss, False))
SMOOTHED_LOSS = over_rows("cross_entropy_smoothed", LossArgs, partial(_loss, True))
GRADIENT = over_rows("cross_entropy_grad", GradArgs, _gradient)


def _labels(call: Call) -> tuple[Tensor, Tensor]:
    """The labels and the divisor. The device checks the targets, and sends back one word."""
    target, attributes = call.tensor("target"), call.attributes
    labels, divisor = call.empty(target.shape, INT64), call.empty((1,), FLOAT64)
    invalid = call.queue.flag()
    args = TargetArgs(
        target, labels, divisor, invalid,
        ignore_index=int(attributes["ignore_index"]),
        classes=call.tensor("logits").shape[1],
        mean=int(attributes["reduction"] == "mean"),
    )  # fmt: skip
    run_frame(call.queue, TARGETS, target.dtype, Frame(1, 1, target.size), args)
    if call.queue.is_set(invalid):
        call.check_indices("target")
    return labels, divisor


@planned
def cross_entropy(
    logits: Array,
    target: Array,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Array:
    """The loss of each row of logits, or their sum, or their mean over the rows not ignored."""
    call = Call(
        OPERATORS["cross_entropy"], {"logits": logits, "target": target},
        ignore_index=ignore_index, label_smoothing=label_smoothing, reduction=reduction,
    )  # fmt: skip
    labels, divisor = _labels(call)
    x, out, summed = call.tensor("logits"), call.empty(call.outputs[0]), reduction != "none"
    terms = call.empty((1, labels.size), FLOAT64) if summed else None
    args = LossArgs(x, labels, divisor, out, terms, int(summed), float(label_smoothing))
    run_frame(call.queue, SMOOTHED_LOSS if label_smoothing else LOSS, call.dtype, rows_of(x), args)
    if reduction == "mean" and not labels.size:
        terms = call.queue.upload(np.full((1, 1), np.nan))  # The mean of no rows.
    if terms is not None:
        sum_rows(call.queue, terms, out)
    return call.result(out)


@planned
def cross_entropy_grad(
    logits: Array,
    target: Array,
    out_grad: Array,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Array:
    """The gradient of cross_entropy with respect to the logits."""
    call = Call(
        OPERATORS["cross_entropy"], {"logits": logits, "target": target, "out_grad": out_grad},
        ignore_index=ignore_index, label_smoothing=label_smoothing, reduction=reduction,
    )  # fmt: skip
    labels, divisor = _labels(call)
    g, x = call.out_grad(), call.tensor("logits")
    grad = call.empty_like("logits")
    if grad.size:
        args = GradArgs(grad, x, g, labels, divisor, float(label_smoothing), x.shape[1])
        run_frame(call.queue, GRADIENT, call.dtype, rows_of(x), args)
    return call.result(grad)
