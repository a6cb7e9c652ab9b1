"""What l1_norm, p_norm and dist do with one panel.

The fast sweep sums powers as they are. If a sum comes near either end of float64's range, the
panel is swept again for each slice's extreme element, and then for powers relative to that.
"""

import math

from .compiling import inline
from .formats import FLOAT32, FLOAT64
from .pointers import call, reals, words
from .powers import TINY, exp2, log2, quick_inverse_root, scale, split, with_limits
from .records import (
    HANDOVER,
    NORM,
    OUT,
    OUT_GRAD,
    SAVED,
    SUMS,
    TOTAL,
    WRITES,
    A,
    B,
    C,
    D,
    as_panel,
    as_plan,
)
from .terms import (
    FAR_POWER,
    FAR_SLOPE,
    LARGEST,
    POWER,
    POWER_SLOPE,
    SIGN,
    SMALLEST,
    SQUARE,
    TIED,
)
from .vectors import (
    LANES,
    Vector,
    any_lane,
    at_most,
    get,
    lane_numbers,
    magnitude,
    put,
    sqrt,
    where,
)

_STRIDE = 8 * LANES
_HEADROOM = 128.0


@inline
def any_outside(value: Vector, least: float, most: float, live: int) -> bool:
    """Whether one of the lanes in the first `live` bytes is out of a range. NaN is not."""
    if live < _STRIDE:
        value = where(lane_numbers() < live // 8, value, math.nan)
    return bool(any_lane(value < least) | any_lane(value > most))


@inline
def _is_ordinary(extreme: Vector) -> Vector:
    """1 where a slice's extreme leaves its norm open, and 0 where that is 0, infinite or NaN."""
    return where(extreme > 0.0, where(extreme < math.inf, 1.0, 0.0), 0.0)


def measure(home: int) -> int:
    """Leave each slice's norm in NORM.

    Returns 1 if that took the careful sweeps. Then the norm may not fit float64, and A to D hold
    the constants of FAR_SLOPE for an out_grad of 1.
    """
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    kind, span, sums, end = plan.reduce_kind, plan.span, panel.sums, 8 * panel.width
    arrays = panel.arrays
    norms, saved = arrays + NORM * span, arrays + SAVED * span
    careful, source = plan.careful != 0, sums
    if not careful:
        call(plan.sweep, home, kind, SUMS)
        if kind < SQUARE or kind > POWER:
            for at in range(0, end, _STRIDE):
                value = get(sums + at)
                if kind >= LARGEST:
                    value = where(get(sums + span + at) >= 0.0, value, math.nan)
                put(norms + at, value)
            return 0
        if plan.least > 0:
            for at in range(0, end, _STRIDE):
                careful |= any_outside(get(sums + at), plan.least, plan.most, end - at)
    if careful:
        for at in range(0, end, _STRIDE):
            put(saved + at, get(sums + at))
        call(plan.sweep, home, LARGEST if plan.order_high > 0 else SMALLEST, SUMS)
        careful, source = plan.careful != 0, saved
        for at in range(0, end, _STRIDE):
            extreme = where(get(sums + span + at) >= 0.0, get(sums + at), math.nan)
            put(norms + at, extreme)
            # A slice of zeros has a sum out of range, but needs no further sweep.
            ordinary, total = _is_ordinary(extreme), get(saved + at)
            limit = extreme if plan.order_high > 0 else 1.0 / extreme
            put(saved + at, where(ordinary > 0.0, total, limit))
            suspect = where(ordinary > 0.0, total, math.nan)
            careful |= any_outside(suspect, plan.least, plan.most, end - at)
    if careful:
        for at in range(0, end, _STRIDE):
            whole, rest = log2(where(_is_ordinary(get(norms + at)) > 0.0, get(norms + at), 1.0))
            put(arrays + A * span + at, whole)
            put(arrays + B * span + at, rest)
        call(plan.sweep, home, FAR_POWER, SUMS)
        source = sums
    elif kind == SQUARE:
        for at in range(0, end, _STRIDE):
            total = get(source + at)
            if plan.format == FLOAT64:
                put(norms + at, sqrt(total))
            else:
                put(norms + at, total * quick_inverse_root(at_most(total, 2.0**1000)))
        return 0

    for at in range(0, end, _STRIDE):
        total = get(source + at)
        whole, rest = log2(total)
        root, power = exp2(with_limits(total, whole), rest, plan.root_high, plan.root_low)
        if careful:
            extreme = get(norms + at)
            ordinary = _is_ordinary(extreme)
            mantissa, exponent = split(extreme)
            put(
                norms + at, where(ordinary > 0.0, scale(root * mantissa, power + exponent), extreme)
            )
            put(arrays + C * span + at, where(ordinary > 0.0, root / total, extreme * 0.0))
            put(arrays + D * span + at, where(ordinary > 0.0, power, 0.0))
        else:
            put(norms + at, scale(root, power))
    return 1 if careful else 0


def forward(home: int) -> int:
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    call(plan.measure, home)
    call(plan.transfer, home, TOTAL, panel.arrays + NORM * plan.span, WRITES)
    return 0


@inline
def _find_norms(home: int) -> bool:
    """As `measure`, but trusting the forward result if it was given and has all its bits."""
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    if not words(panel.operands)[OUT]:
        return bool(call(plan.measure, home))
    norms, end = panel.arrays + NORM * plan.span, 8 * panel.width
    call(plan.transfer, home, OUT, norms, 0)
    if plan.map_kind == TIED:
        return False
    least, lossy = 2.0**-126 if plan.format == FLOAT32 else TINY, False
    for at in range(0, end, _STRIDE):
        norm = get(norms + at)
        if plan.order_high > 0:
            norm = where(norm == 0.0, 1.0, norm)
        lossy |= any_outside(norm, least, 2.0**1023, end - at)
    return lossy and bool(call(plan.measure, home))


@inline
def _slope_constants(home: int) -> int:
    """Fill A to D from the norms and from out_grad, left in SAVED. Returns the kind of slope."""
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    kind: int = plan.map_kind
    span, arrays, end = plan.span, panel.arrays, 8 * panel.width
    norms, weights, factors = arrays + NORM * span, arrays + SAVED * span, arrays + C * span
    if kind == SIGN:
        call(plan.transfer, home, OUT_GRAD, factors, 0)
        return kind
    careful = _find_norms(home)
    call(plan.transfer, home, OUT_GRAD, weights, 0)
    if kind == TIED:
        for at in range(0, end, _STRIDE):
            put(arrays + A * span + at, get(norms + at))
            put(factors + at, where(get(norms + at) > 0.0, get(weights + at), get(norms + at)))
        return kind
    if kind != POWER_SLOPE and not careful:
        lossy = False
        for at in range(0, end, _STRIDE):
            norm = where(get(norms + at) == 0.0, math.inf, get(norms + at))
            first = factor = get(weights + at) / norm
            for _ in range(plan.degree - 2):
                factor = factor / norm
            put(factors + at, factor)
            if plan.least > 0:
                # A factor of 0 is right if out_grad or the norm is 0.
                exempt = where(get(weights + at) == 0.0, 0.0, get(norms + at))
                for value in (first, factor):
                    suspect = where(exempt == 0.0, 1.0, magnitude(value))
                    lossy |= any_outside(suspect, TINY, 2.0**1023, end - at)
        if not lossy:
            return kind
    for at in range(0, end, _STRIDE):
        mantissa, exponent = split(get(weights + at))
        if careful:
            mantissa = mantissa * get(factors + at)
            exponent = exponent + get(arrays + D * span + at)
        else:
            norm = get(norms + at)
            whole, rest = log2(norm)
            put(arrays + A * span + at, whole)
            put(arrays + B * span + at, rest)
            mantissa = mantissa * where(norm == 0.0, 0.0, norm * 0.0 + 1.0)
        put(factors + at, mantissa)
        put(arrays + D * span + at, exponent)
    return kind if kind == POWER_SLOPE and not careful else FAR_SLOPE


def backward(home: int) -> int:
    """Write the gradient. Given a HANDOVER array, leave its constants there for `spread`."""
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    span, arrays, end = plan.span, panel.arrays, 8 * panel.width
    handover = words(panel.operands)[HANDOVER]
    kind = _slope_constants(home)
    if kind == TIED:
        # Ties are rare, so write as if there were none while counting them.
        call(plan.sweep, home, kind, SUMS if handover else SUMS | WRITES)
        shared = False
        for at in range(0, end, _STRIDE):
            count, factor = get(panel.sums + span + at), get(arrays + C * span + at)
            count = where(factor == 0.0, 1.0, where(count > 1.0, count, 1.0))
            shared |= any_outside(count, 1.0, 1.0, end - at)
            put(arrays + C * span + at, factor / count)
        if not (shared or handover):
            return 0
    if handover:
        for array in range(D + 1):
            reals(handover)[array] = reals(arrays + array * span)[0]
        words(handover)[D + 1] = kind
    else:
        call(plan.sweep, home, kind, WRITES)
    return 0


def spread(home: int) -> int:
    """Sum dist's gradient over one operand's broadcast axes, and write the other's on the way."""
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    span, arrays, sums, end = plan.span, panel.arrays, panel.sums, 8 * panel.width
    handover = words(panel.operands)[HANDOVER]
    kind, totals = words(handover)[D + 1], arrays + NORM * span
    for array in range(D + 1):
        for at in range(0, end, _STRIDE):
            put(arrays + array * span + at, reals(handover)[array])
    call(plan.sweep, home, kind, SUMS | WRITES)
    overflowed = False
    for at in range(0, end, _STRIDE):
        total = get(sums + at)
        put(totals + at, total * plan.sign)
        overflowed |= any_outside(where(total * 0.0 == 0.0, 0.0, 1.0), 0.0, 0.0, end - at)
    if overflowed:
        # Terms of opposite signs may yet bring the sum back into range.
        array, constant = C, reals(handover)[C] * 2.0**-_HEADROOM
        if kind in (POWER_SLOPE, FAR_SLOPE):
            array, constant = D, reals(handover)[D] - _HEADROOM
        for at in range(0, end, _STRIDE):
            put(arrays + array * span + at, constant)
        call(plan.sweep, home, kind, SUMS)
        for at in range(0, end, _STRIDE):
            total, again = get(totals + at), get(sums + at) * (plan.sign * 2.0**_HEADROOM)
            put(totals + at, where(total * 0.0 == 0.0, total, again))
    call(plan.transfer, home, TOTAL, totals, WRITES)
    return 0
