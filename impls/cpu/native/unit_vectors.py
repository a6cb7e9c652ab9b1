"""What norm does with one panel. Only float64 data can need the careful sweeps."""

import math

from .formats import FLOAT64
from .p_norms import any_outside
from .pointers import call, words
from .powers import TINY, quick_inverse_root, split, two_to
from .records import NORM, SAVED, SUMS, TOTAL, WRITES, A, B, C, D, as_panel, as_plan
from .terms import (
    BOOST,
    FAR_PRODUCT,
    FAR_PROJECTION,
    LARGEST,
    LINEAR,
    MOMENTS,
    PRODUCT_SPAN,
    PROJECTION,
    SCALED,
    SPAN_BIAS,
    SQUARE,
)
from .vectors import LANES, at_least, at_most, get, magnitude, put, sqrt, where

_STRIDE = 8 * LANES


def measure(home: int) -> int:
    """Leave each slice's length as NORM · 2^SAVED, with 2^-SAVED in A."""
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    span, arrays, sums, end = plan.span, panel.arrays, panel.sums, 8 * panel.width
    call(plan.sweep, home, LARGEST, SUMS)
    for at in range(0, end, _STRIDE):
        _, exponent = split(at_least(get(sums + at), math.sqrt(plan.epsilon)))
        exponent = at_most(at_least(exponent, -1022.0), 1022.0)
        put(arrays + SAVED * span + at, exponent)
        put(arrays + A * span + at, two_to(0.0 - exponent))
    call(plan.sweep, home, SCALED, SUMS)
    for at in range(0, end, _STRIDE):
        factor = get(arrays + A * span + at)
        put(arrays + NORM * span + at, sqrt(get(sums + at) + factor * plan.epsilon * factor))
    return 0


def forward(home: int) -> int:
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    span, arrays, end = plan.span, panel.arrays, 8 * panel.width
    norms, careful = arrays + NORM * span, False
    call(plan.sweep, home, SQUARE, SUMS)
    for at in range(0, end, _STRIDE):
        total = get(panel.sums + at) + plan.epsilon
        if plan.format == FLOAT64:
            careful |= any_outside(total, 2.0**-900, 2.0**1000, end - at)
            norm = sqrt(total)
            inverse = 1.0 / norm
        else:
            inverse = quick_inverse_root(at_most(total, 2.0**1000))
            norm = total * inverse
        put(norms + at, norm)
        put(arrays + C * span + at, inverse)
    if careful:
        call(plan.measure, home)
        for at in range(0, end, _STRIDE):
            put(arrays + C * span + at, 1.0 / get(norms + at))
            put(norms + at, get(norms + at) / get(arrays + A * span + at))
    call(plan.sweep, home, SCALED if careful else LINEAR, WRITES)
    if words(panel.operands)[TOTAL]:
        call(plan.transfer, home, TOTAL, norms, WRITES)
    return 0


def backward(home: int) -> int:
    """dx = g / norm - x · (x·g) / norm³."""
    panel = as_panel(home)
    plan = as_plan(panel.plan)
    span, arrays, sums, end = plan.span, panel.arrays, panel.sums, 8 * panel.width
    careful = False
    call(plan.sweep, home, MOMENTS, SUMS)
    for at in range(0, end, _STRIDE):
        total, product = get(sums + at) + plan.epsilon, get(sums + span + at)
        inverse = 1.0 / sqrt(total)
        if plan.format == FLOAT64:
            factor = product * inverse / total * (1 / BOOST)
            suspect = where(product == 0.0, 1.0, where(factor == factor, magnitude(factor), 0.0))
            careful |= any_outside(total, 2.0**-200, 2.0**200, end - at)
            careful |= any_outside(suspect, TINY, 2.0**850, end - at)
        else:
            factor = product * inverse * inverse * inverse
        put(arrays + A * span + at, inverse)
        put(arrays + C * span + at, factor)
    if not careful:
        call(plan.sweep, home, PROJECTION, WRITES)
        return 0

    call(plan.measure, home)
    call(plan.sweep, home, PRODUCT_SPAN, SUMS)
    for at in range(0, end, _STRIDE):
        put(arrays + A * span + at, get(sums + at) - SPAN_BIAS)
    call(plan.sweep, home, FAR_PRODUCT, SUMS)
    for at in range(0, end, _STRIDE):
        norm, shift = get(arrays + NORM * span + at), get(arrays + SAVED * span + at)
        factor, exponent = split(get(sums + at) / (norm * norm * norm))
        put(arrays + D * span + at, exponent + get(arrays + A * span + at) - 3.0 * shift)
        put(arrays + C * span + at, factor)
        put(arrays + A * span + at, 1.0 / norm)
        put(arrays + B * span + at, 0.0 - shift)
    call(plan.sweep, home, FAR_PROJECTION, WRITES)
    return 0
