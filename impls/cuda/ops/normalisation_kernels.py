"""The kernels of rms_norm and layer_norm. A *centred* one subtracts the row's mean.

The mean and the variance come from one pass, which merges (count, mean, Σ deviation²) pairwise by
Chan's formula. Unlike Σx² - n·mean², that does not cancel when the mean is large.
"""

from functools import partial
from typing import NamedTuple

from ..backends import device, read, write
from ..held.skeleton import over_held_rows
from ..kernel import NARROW_FLOATS, PLACE, Data, Function, Scratch, Single, Value, Weight
from ..precision import ONE, SINGLE, Precision, all_to_single, nan_unless_finite
from ..skeletons import load_state, over_rows, state_size, store_state
from ..steps import Fold, Steps, folder, summing, summing_pairs
from . import normalisation_quick as quick


class NormArgs(NamedTuple):
    out: Data
    x: Data
    weight: Weight
    bias: Weight
    width: float
    eps: float


class GradArgs(NamedTuple):
    grad: Data
    x: Data
    out_grad: Data
    weight: Weight
    statistics: Scratch  # Each row's mean and inverse deviation, for the weight's gradient.
    single_statistics: Single  # The same in float32.
    weight_shares: Single  # A row for each team of a held kernel.
    bias_shares: Single
    pitch: int  # Floats for each row in those two, or 0 if they are absent.
    width: float
    eps: float


class WeightGradArgs(NamedTuple):
    x: Data  # Transposed, as is out_grad, so that a row is all the uses of one weight.
    out_grad: Data
    weight_grad: Weight
    bias_grad: Weight
    statistics: Scratch
    has_weight: int
    has_bias: int
    single_statistics: Single


class SharesArgs(NamedTuple):
    x: Data  # Transposed, as are out_grad and the shares.
    out_grad: Data
    weight_grad: Weight
    bias_grad: Weight
    statistics: Scratch
    has_weight: int
    has_bias: int
    weight_shares: Single
    bias_shares: Single
    teams: int
    rows: int


def _moments(precision: Precision, term: Function, paired: bool) -> Fold:
    """The state is the count, (mean(x), Σd²) and, if `paired`, (mean(h), Σd·h): d = x - mean(x)."""
    widen, add, subtract = precision.widen, precision.add, precision.subtract
    multiply, scale = precision.multiply, precision.scale
    scalar, zero = precision.scalar, precision.zero

    @device
    def merge_pairs(a: Value, b: Value, share: Value, weighted: Value) -> Value:
        step = subtract(b[0], a[0])
        return add(a[0], scale(step, share)), add(add(a[1], b[1]), multiply(weighted, step))

    merge_second = merge_pairs if paired else device(lambda a, b, share, weighted: ())

    @device
    def merge(args: Value, a: Value, b: Value) -> Value:
        count = a[0] + b[0]
        fraction = b[0] / count if count > scalar(0) else scalar(0)
        share, weighted = (
            widen(fraction),
            scale(subtract(b[1][0], a[1][0]), widen(a[0] * fraction)),
        )
        first = merge_pairs(a[1], b[1], share, weighted)
        return count, first, merge_second(a[2], b[2], share, weighted)

    return Fold((scalar(0), (zero, zero), (zero, zero) if paired else ()), term, merge)


def _inverse_deviation(precision: Precision) -> Function:
    widen, add, divide, root = precision.widen, precision.add, precision.divide, precision.root

    @device
    def inverse(args: Value, squares: Value) -> Value:
        return divide(widen(ONE), root(add(divide(squares, widen(args.width)), widen(args.eps))))

    return inverse


def _rms_forward(precision: Precision) -> Steps:
    widen, multiply, product = precision.widen, precision.multiply, precision.product
    inverse = _inverse_deviation(precision)
    return Steps(
        ("x", "weight"),
        ("out",),
        fold=summing(precision, device(lambda args, row, v: multiply(widen(v[0]), widen(v[0])))),
        summarise=device(lambda args, at, squares: inverse(args, squares)),
        emit=device(lambda args, scale, v: product(multiply(widen(v[0]), scale), widen(v[1]))),
    )


def _layer_forward(precision: Precision) -> Steps:
    widen, narrow, add = precision.widen, precision.narrow, precision.add
    subtract, multiply, zero = precision.subtract, precision.multiply, precision.zero
    inverse, one, scale = _inverse_deviation(precision), precision.scalar(1), precision.scale

    @device
    def emit(args: NormArgs, summary: Value, values: Value) -> Value:
        normalised = multiply(subtract(widen(values[0]), summary[0]), summary[1])
        return narrow(add(scale(normalised, widen(values[1])), widen(values[2])))

    term = device(lambda args, row, values: (one, (widen(values[0]), zero), ()))
    return Steps(
        ("x", "weight", "bias?"),
        ("out",),
        fold=_moments(precision, term, paired=False),
        summarise=device(lambda args, at, state: (state[1][0], inverse(args, state[1][1]))),
        emit=emit,
    )


def _input_gradient(centred: bool, precision: Precision) -> Steps:
    """r·(h - mean(h) - d·r²·mean(d·h)), where r is the inverse deviation.

    Here h = out_grad·weight and d = x - mean(x). Without centring, mean(x) and mean(h) count as 0.
    """
    widen, subtract, divide = precision.widen, precision.subtract, precision.divide
    multiply, product, zero = precision.multiply, precision.product, precision.zero
    inverse, one = _inverse_deviation(precision), precision.scalar(1)
    weighted = device(lambda values: multiply(widen(values[1]), widen(values[2])))

    if centred:
        term = device(lambda args, row, v: (one, (widen(v[0]), zero), (weighted(v), zero)))
        fold = _moments(precision, term, paired=True)
        unpack = device(lambda state: (state[1][0], state[1][1], state[2][0], state[2][1]))
    else:

        @device
        def term(args: GradArgs, row: Value, values: Value) -> Value:
            x = widen(values[0])
            return multiply(x, x), multiply(x, weighted(values))

        fold = summing_pairs(precision, term)
        unpack = device(lambda state: (zero, state[0], zero, state[1]))

    @device
    def summarise(args: GradArgs, at: Value, state: Value) -> Value:
        mean, squares, mean_h, products = unpack(state)
        scale = inverse(args, squares)
        projection = multiply(multiply(divide(products, widen(args.width)), scale), scale)
        return mean, scale, mean_h, projection

    @device
    def conclude(args: GradArgs, row: Value, at: Value, state: Value) -> None:
        if args.pitch:
            statistics, index = summarise(args, at, state)[:2], at[1] * args.pitch
            store_state((args.statistics, index), statistics)
            store_state((args.single_statistics, index), all_to_single(0, statistics))

    @device
    def emit(args: GradArgs, summary: Value, values: Value) -> Value:
        mean, scale, mean_h, projection = summary
        along = multiply(subtract(widen(values[0]), mean), projection)
        return product(subtract(subtract(weighted(values), mean_h), along), scale)

    reads = "x", "out_grad", "weight"
    return Steps(
        reads, ("grad?",), fold=fold, conclude=conclude, summarise=summarise, emit=emit, batch=4
    )


def statistics_pitch(precision: Precision) -> int:
    """How many floats hold a row's mean and inverse deviation."""
    return state_size((precision.zero, precision.zero))


def _weight_gradient(precision: Precision) -> Steps:
    """Σ out_grad·(x - mean)·r for the weight, and Σ out_grad for the bias."""
    widen, narrow, zero = precision.widen, precision.narrow, precision.zero
    subtract, multiply, pitch = precision.subtract, precision.multiply, statistics_pitch(precision)
    table = device(lambda args: args.statistics)
    if precision is SINGLE:
        table = device(lambda args: args.single_statistics)

    @device
    def fetch(args: Value, row: Value, at: Value) -> Value:
        statistics = load_state((table(args), at[2] * pitch), (zero, zero))
        return read(args.x, at), read(args.out_grad, at), statistics

    @device
    def term(args: Value, row: Value, values: Value) -> Value:
        x, g, (mean, scale) = values
        return multiply(multiply(subtract(widen(x), mean), scale), widen(g)), widen(g)

    @device
    def conclude(args: Value, row: Value, at: Value, sums: Value) -> None:
        if args.has_weight:
            write(args.weight_grad, at[1], narrow(sums[0]))
        if args.has_bias:
            write(args.bias_grad, at[1], narrow(sums[1]))

    return Steps(fetch=fetch, fold=summing_pairs(precision, term), conclude=conclude)


def _sum_of_shares(precision: Precision) -> Steps:
    """The same from the shares of a held kernel. One that is not finite is summed from its rows."""
    steps = _weight_gradient(precision)
    assert steps.fold is not None
    add_row, identity, widen = folder(steps, 1, 1), steps.fold.identity, precision.widen

    @device
    def term(args: SharesArgs, column: Value, values: Value) -> Value:
        weight, bias, row = values
        if nan_unless_finite(0, (weight, bias)) == 0:
            return widen(weight), widen(bias)
        sums = identity
        while row < args.rows:
            sums = add_row(args, column, sums, (0, column, row), 0)
            row += args.teams
        return sums

    return Steps(
        ("weight_shares?", "bias_shares?", PLACE),
        start=device(lambda args, at, length: (at[1], length)),
        fold=summing_pairs(precision, term),
        conclude=steps.conclude,
        batch=4,
    )


FORWARD = {
    False: over_held_rows("rms_norm", NormArgs, _rms_forward, quick.RMS_NORM),
    True: over_held_rows("layer_norm", NormArgs, _layer_forward, quick.LAYER_NORM),
}
INPUT_GRADIENT = {
    centred: over_held_rows(name, GradArgs, partial(_input_gradient, centred), formula)
    for centred, name, formula in (
        (False, "rms_norm_grad", quick.RMS_NORM_GRAD),
        (True, "layer_norm_grad", quick.LAYER_NORM_GRAD),
    )
}
WEIGHT_GRADIENT = over_rows("norm_weight_grad", WeightGradArgs, _weight_gradient)
SUM_OF_SHARES = over_rows(
    "norm_weight_shares", SharesArgs, _sum_of_shares, NARROW_FLOATS, only_wide=True
)
