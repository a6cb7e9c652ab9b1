"""Each primitive's bound against mpmath: it covers all that it should, and not much more."""

import math
import random

import mpmath
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from opconform.reference.precision import Precision
from opconform.reference.scalar import bounded, wide
from opconform.spec.dtypes import FORMATS

RULES = {
    "add": (bounded.add, ["add"], lambda a, b: a + b),
    "multiply": (bounded.multiply, ["multiply"], lambda a, b: a * b),
    "divide": (bounded.divide, ["divide"], lambda a, b: a / b),
    "pow": (bounded.power, ["pow", "argument"], mpmath.power),
    "max": (bounded.largest, [], lambda a, b: max(a, b)),
    "min": (bounded.smallest, [], lambda a, b: min(a, b)),
    "abs": (bounded.absolute, [], lambda a: abs(a)),
    "sign": (bounded.sign, [], lambda a: mpmath.sign(a)),
    "sqrt": (bounded.sqrt, ["sqrt"], lambda a: mpmath.sqrt(a)),
    "exp": (bounded.exp, ["exp", "argument"], lambda a: mpmath.exp(a)),
    "log": (bounded.log, ["log"], lambda a: mpmath.log(a)),
    "log1p": (bounded.log1p, ["log"], lambda a: mpmath.log1p(a)),
    "tanh": (bounded.tanh, ["tanh"], lambda a: mpmath.tanh(a)),
    "erf": (bounded.erf, ["erf"], lambda a: mpmath.erf(a)),
    "sigmoid": (bounded.sigmoid, ["softplus"], lambda a: 1 / (1 + mpmath.exp(-a))),
    "softplus": (bounded.softplus, ["softplus"], lambda a: mpmath.log1p(mpmath.exp(a))),
}
BINARY = ("add", "multiply", "divide", "pow", "max", "min")

moderate = st.builds(
    math.ldexp, st.floats(-1, 1).filter(lambda m: abs(m) > 1e-3), st.integers(-9, 6)
)
extreme = st.builds(math.ldexp, st.floats(0.5, 1), st.integers(-1000, 1000))
doubt = st.sampled_from([0.0, 1e-15, 1e-7, 1e-3, 0.3, 2.0])
share = st.sampled_from([-1.0, 1.0]) | st.floats(-1, 1)


@pytest.fixture(autouse=True)
def _precise():
    with mpmath.workprec(300):
        yield


def exact(number):
    return mpmath.ldexp(*wide.split(number))


def applied(name, dtype, operands):
    rule, costs, _ = RULES[name]
    rates = Precision(FORMATS[dtype]).rates
    numbers = [(wide.settle(value), wide.settle(error)) for value, error in operands]
    return rule(*numbers, *(rates[cost] for cost in costs))


@pytest.mark.parametrize("name", RULES)
@given(st.data(), st.sampled_from(list(FORMATS)))
def test_the_bound_covers_any_operands_within_theirs_and_one_rounding(name, data, dtype):
    first = moderate if name in ("exp", "sigmoid", "softplus") else moderate | extreme
    values = [data.draw(first), data.draw(moderate | st.just(3.0))][: 1 + (name in BINARY)]
    operands = [(value, abs(value) * data.draw(doubt)) for value in values]
    value, error = applied(name, dtype, operands)
    assume(error != math.inf)
    truth = RULES[name][2](*(mpmath.mpf(v) + mpmath.mpf(e) * data.draw(share) for v, e in operands))
    rounding = abs(truth) * FORMATS[dtype].roundoff if RULES[name][1] else 0
    # The bound is itself a float64, and may be a few roundings short.
    assert abs(truth - exact(value)) + rounding <= exact(error) * (1 + 1e-9)


@pytest.mark.parametrize("name", RULES)
@given(st.floats(0.5, 2), st.floats(0.5, 2))
def test_the_bound_on_exact_operands_is_a_few_roundings(name, a, b):
    value, error = applied(name, "float32", [(a, 0.0), (b, 0.0)][: 1 + (name in BINARY)])
    assert error <= 33 * 2.0**-24 * max(abs(value), name in ("sigmoid", "softplus"))


@given(st.lists(moderate, min_size=1, max_size=60), st.integers(0, 99))
def test_a_sum_is_within_its_bound_in_any_order(values, seed):
    terms = [float(np.float32(value)) for value in values] + [0.0] * 20
    (value, error), *_ = bounded.total([(t, 0.0) for t in terms], None, 2.0**-24, math.inf, False)
    random.Random(seed).shuffle(terms)
    assert abs(float(np.cumsum(terms, dtype=np.float32)[-1]) - value) <= error
    assert abs(mpmath.fsum(terms) - value) <= abs(value) * 2.0**-53


@pytest.mark.parametrize("filler", [0.0, 2.0**-60, 2.0**-24 * 1.01, 0.1])
@pytest.mark.parametrize("needles_first", [False, True])
def test_a_long_running_sum_is_within_its_bound(filler, needles_first):
    filler, count = float(np.float32(filler)), 300_000
    parts = [np.full(count, filler, np.float32), np.float32([1.0, 0.75])]
    running = np.cumsum(np.concatenate(parts[::-1] if needles_first else parts), dtype=np.float32)
    terms = [(filler, 0.0), (1.0, 0.0), (0.75, 0.0)]
    (value, error), *_ = bounded.total(terms, [count, 1, 1], 2.0**-24, math.inf, False)
    assert abs(float(running[-1]) - value) <= error
    assert (error < 1e-6) == (filler < 1e-9)


def test_infinity_and_nan_follow_ieee_and_a_made_nan_is_unknown():
    inf, one = (math.inf, 0.0), (1.0, 0.0)
    assert bounded.add(inf, one, 1e-7) == inf
    assert bounded.divide(one, inf, 1e-7) == bounded.ZERO
    assert bounded.power(bounded.ZERO, (-2.0, 0.0), 1e-7, 1e-7) == inf
    assert bounded.largest(bounded.NAN, inf) is bounded.NAN
    assert bounded.multiply(inf, bounded.ZERO, 1e-7) is bounded.UNKNOWN
    assert bounded.divide(one, (1e-9, 1e-8), 1e-7) is bounded.UNKNOWN


def test_a_comparison_within_the_errors_takes_the_hull():
    assert bounded.overlap((1 - 1e-8, 6e-8), (1 - 2e-8, 6e-8))
    assert not bounded.overlap((1.0, 0.0), (1.0, 0.0))
    assert bounded.choose((1.0, 1.0), (3.0, 0.0), (5.0, 0.5)) == (3.0, 2.5)


@given(extreme, extreme, extreme)
def test_wide_numbers_reach_past_float64(a, b, c):
    x, y, z = map(wide.settle, (a, b, c))
    product = wide.settle(wide.settle(x * y) * z)
    truth = mpmath.mpf(a) * b * c
    assert abs(exact(product) / truth - 1) < 1e-15
    assert abs(exact(wide.sqrt(product)) / mpmath.sqrt(truth) - 1) < 1e-15
    assert abs(exact(product + z) / (truth + c) - 1) < 1e-15
    assert (product < z) == (exact(product) < c)
