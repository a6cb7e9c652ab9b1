"""The quick formulas of rms_norm and layer_norm. `held/moments.py` has their terms."""

import numpy as np

from ..backends import device, reciprocal, write
from ..held import moments
from ..held.moments import DROP, LIFT, MEAN, centred, inverse_deviation, trusted
from ..held.quick import ZERO, Quick, Shares
from ..kernel import Value

_share = device(lambda args: reciprocal(np.float32(args.width)))


@device
def _lifted_scale(args: Value, squares: Value) -> Value:
    return inverse_deviation(squares, _share(args), args.eps) * LIFT


@device
def _add_deviation(args: Value, mean: Value, sums: Value, values: Value) -> Value:
    d = values[0] - mean
    return (sums[0] + d * d,)


RMS_NORM = Quick(
    ("x",),
    writes=("out",),
    vectors=("weight",),
    add=_add_deviation,
    state=device(lambda args, _, sums, count: trusted(sums[0], count, args.eps)),
    summarise=device(lambda args, row, squares: _lifted_scale(args, squares)),
    emit=device(lambda args, scale, values: (values[0] * scale * values[1] * DROP,)),
    checked=True,
    matrix=True,
)

LAYER_NORM = Quick(
    ("x",),
    writes=("out",),
    vectors=("weight", "bias?"),
    pivot=MEAN,
    add=_add_deviation,
    state=device(
        lambda args, mean, sums, count: (count, centred(sums[0], mean, count, args.eps), ())
    ),
    summarise=device(lambda args, row, state: (state[1][0], _lifted_scale(args, state[1][1]))),
    emit=device(lambda args, summary, v: ((v[0] - summary[0]) * summary[1] * v[1] * DROP + v[2],)),
    checked=True,
    matrix=True,
)


# The gradients take x, out_grad and weight. With h = out_grad·weight, lifted, the gradient of x is
# r·(h - mean(h) - d·r²·mean(d·h)).


@device
def _summary(args: Value, mean: Value, squares: Value, mean_h: Value, products: Value) -> Value:
    share = _share(args)
    scale = inverse_deviation(squares, share, args.eps)
    return mean, scale * DROP, mean_h, products * scale * (scale * share)


@device
def _slope(args: Value, summary: Value, values: Value) -> Value:
    mean, dropped, mean_h, projection = summary
    x, g, weight = values
    return ((g * LIFT * weight - mean_h - (x - mean) * projection) * dropped,)


@device
def _keep_statistics(args: Value, at: Value, summary: Value) -> None:
    if args.pitch:
        write(args.statistics, at[1] * args.pitch, summary[0])
        write(args.statistics, at[1] * args.pitch + 1, summary[1] * LIFT)


@device
def _weight_share(summary: Value, values: Value, so_far: Value) -> Value:
    return so_far + values[1] * LIFT * (values[0] - summary[0]) * summary[1]


@device
def _add_products(args: Value, mean: Value, sums: Value, values: Value) -> Value:
    d, h = values[0] - mean, values[1] * LIFT * values[2]
    return sums[0] + d * d, sums[1] + d * h


@device
def _add_centred_products(args: Value, mean: Value, sums: Value, values: Value) -> Value:
    squares, products = _add_products(args, mean, sums, values)
    return squares, products, sums[2] + values[1] * LIFT * values[2]


@device
def _centred_state(args: Value, mean: Value, sums: Value, count: Value) -> Value:
    return count, centred(sums[0], mean, count, args.eps), (sums[2] * reciprocal(count), sums[1])


RMS_NORM_GRAD = Quick(
    ("x", "out_grad"),
    vectors=("weight",),
    sums=2,
    add=_add_products,
    state=device(lambda args, _, sums, count: (trusted(sums[0], count, args.eps), sums[1])),
    summarise=device(lambda args, row, state: _summary(args, ZERO, state[0], ZERO, state[1])),
    conclude=_keep_statistics,
    emit=_slope,
    shares=Shares(
        ("weight_shares?",),
        device(lambda args, summary, values, sums: (_weight_share(summary, values, sums[0]),)),
    ),
    conversions=moments.conversions(is_centred=False),
    checked=True,
    matrix=True,
    writes=("grad?",),
    sums_vectors=True,
    floats=3,
)

LAYER_NORM_GRAD = Quick(
    ("x", "out_grad"),
    vectors=("weight",),
    pivot=MEAN,
    sums=3,
    add=_add_centred_products,
    state=_centred_state,
    summarise=device(lambda args, row, s: _summary(args, s[1][0], s[1][1], s[2][0], s[2][1])),
    conclude=_keep_statistics,
    emit=_slope,
    shares=Shares(
        ("weight_shares?", "bias_shares?"),
        device(
            lambda args, summary, v, sums: (
                _weight_share(summary, v, sums[0]),
                sums[1] + v[1] * LIFT * DROP,
            )
        ),
    ),
    conversions=moments.conversions(is_centred=True),
    checked=True,
    matrix=True,
    writes=("grad?",),
    sums_vectors=True,
    floats=4,
)
