"""Inputs on which other libraries go wrong, and the ends of float64's range."""

import math

import mpmath
import numpy as np
import pytest

from opconform.impls import cpu


def single(*values):
    return np.array(values, np.float32)


def close(expected, units, dtype=np.float64):
    return pytest.approx(expected, rel=units * float(np.finfo(dtype).eps) / 2, abs=0)


def test_nothing_overflows_on_the_way():
    assert cpu.p_norm(single(1e20, 1)) == np.float32(1e20)
    assert cpu.p_norm_grad(single(1e20, 1), 1).tolist() == close([1, 1e-20], 2, np.float32)
    assert cpu.p_norm(single(3, 1), 100.0) == 3
    assert cpu.p_norm(np.array([200, 200], np.float16)) == 282.75
    assert np.array_equal(cpu.norm(single(1e30, -1e30))[0], single(0.5**0.5, -(0.5**0.5)))


def test_a_long_sum_does_not_saturate():
    assert cpu.p_norm(np.broadcast_to(np.float32(1), 2**24 + 2), 1.0) == 16777218


@pytest.mark.parametrize(("shape", "axis"), [((3_000_000,), 0), ((100_000, 20), 0)])
def test_a_long_float64_sum_does_not_drift(shape, axis):
    assert cpu.p_norm(np.full(shape, 0.1), 1.0, axis) == close(shape[axis] / 10, 16)


def test_lengths_pass_two_to_the_31():
    x = np.broadcast_to(np.float32(1), 2**31 + 256)
    assert cpu.l1_norm(x) == 2**31 + 256


def test_epsilon_leaves_the_gradient_alone():
    assert cpu.p_norm_grad(single(0.03, 0.04), 1, 10.0) == pytest.approx([0.0715, 0.9519], abs=5e-5)


def test_ties_share_the_gradient_and_zeros_get_none():
    assert cpu.p_norm_grad(single(2, -2, 1), 1, math.inf).tolist() == [0.5, -0.5, 0]
    assert cpu.p_norm_grad(single(0, 0), 1).tolist() == [0, 0]


def test_the_order_keeps_all_its_bits():
    assert cpu.p_norm([1.0, 20.0], 0.1) == pytest.approx(5120.97998885, abs=1e-8)


@pytest.mark.parametrize("p", [2.0, 3.0, 2.5, 0.25, -1.5, 2 + 2.0**-12, 1500.0])
@pytest.mark.parametrize("scale", [1.0, 1e-305, 1e300])
def test_float64_norms_are_within_a_few_units_at_any_scale(p, scale):
    x = np.random.default_rng(0).uniform(0.5, 2, size=(20, 7)) * scale
    with mpmath.workdps(40):
        exact = [mpmath.fsum(mpmath.mpf(v) ** p for v in row) ** (1 / mpmath.mpf(p)) for row in x]
    assert cpu.p_norm(x, p).tolist() == close([float(v) for v in exact], 4 + 3 / abs(p))


def test_a_gradient_is_right_where_the_ratio_to_the_norm_underflows():
    x = np.array([1e300, 1e-300])
    assert cpu.p_norm_grad(x, 1e300).tolist() == close([1e300, 1e-300], 8)
    assert cpu.p_norm_grad(x, 1e100, 1.5).tolist() == close([1e100, 1e-200], 8)


def test_norms_gradient_is_right_where_the_inner_product_underflows():
    gradient = cpu.norm_grad([1e-10, 1e-300], [0.0, 1e-20], epsilon=0.0)
    assert gradient.tolist() == close([-1e-300, 1e-10], 8)


def test_a_broadcast_gradient_is_right_where_its_partial_sums_overflow():
    assert cpu.dist_grad([1.0, 1.0, -1.0] * 2 + [-1.0], 0.0, 1e308, 1.0)[1] == -1e308
    x = np.repeat([1.0, -1.0], [1025, 1024])
    assert cpu.dist_grad(x, 0.0, 2.0**1023, 1.0)[1] == -(2.0**1023)


def test_huber_loss_takes_a_delta_that_float32_cannot_hold():
    assert cpu.huber_loss(single(0), single(2.0**100), 2.0**-200)[0] == 2.0**-100


@pytest.mark.parametrize("p", [1.01, 1.7, 2.5, 7.7])
@pytest.mark.parametrize("scale", [1.0, 1e-40, 1e-30, 1e36])
@pytest.mark.parametrize("axis", [0, 1])
def test_long_float32_norms_of_any_order_are_within_an_ulp_or_two(p, scale, axis):
    x = (np.random.default_rng(0).normal(size=(70, 67)) * scale).astype(np.float32)
    x[0], x[:, 0] = 0, x[:, 1] * (np.arange(70) == 5)
    exact = np.linalg.norm(x.astype(np.float64), p, axis)
    error = np.abs(cpu.p_norm(x, p, axis) - exact) / np.spacing(exact.astype(np.float32))
    assert error.max() <= 2 and error.mean() < 0.35


@pytest.mark.parametrize("special", [math.nan, math.inf, 3.3e38])
def test_a_long_float32_norm_keeps_a_special_value(special):
    x = np.ones(100, np.float32)
    x[37] = special
    assert np.array_equal(cpu.p_norm(x, 2.5), np.float32(special), equal_nan=True)


@pytest.mark.parametrize("features", [1, 20])
def test_a_weight_gradient_is_right_where_its_partial_sums_overflow(features):
    x, w = np.ones((601, features)), np.zeros((1, features))
    out_grad = np.repeat([2.0**1023, -(2.0**1023)], [301, 300])[:, None]
    _, w_grad, bias_grad = cpu.hsigmoid_loss_grad(x, np.zeros(601, int), w, out_grad, np.zeros(1))
    assert (w_grad == 2.0**1022).all() and bias_grad == 2.0**1022
