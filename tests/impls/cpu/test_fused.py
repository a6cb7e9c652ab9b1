"""The five fused operators: each way of tiling a call, and the ends of each dtype's range."""

import math

import ml_dtypes
import mpmath
import numpy as np
import pytest

from opconform.impls import cpu
from opconform.spec import InvalidCallError

# Less than a vector, a remainder, several tiles, several runs, and enough rows for several tasks.
SHAPES = [(3, 5), (1030, 7), (300, 37), (5, 1500), (270, 520)]
layouts = pytest.mark.parametrize("order", "CF")
shapes = pytest.mark.parametrize("shape", SHAPES, ids=str)
dtypes = pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])


def normal(count, shape, dtype, order="C"):
    """Some arrays of a dtype, and the same values in float64."""
    drawn = np.random.default_rng(0).normal(size=(count, *shape)).astype(dtype)
    return [np.array(each, order=order) for each in drawn], drawn.astype(np.float64)


def assert_near(got, expected):
    """Within a few roundings of the largest expected element."""
    units = 1 if got.dtype.itemsize == 2 else 16
    allowed = units * float(ml_dtypes.finfo(got.dtype).eps) * np.abs(expected).max()
    np.testing.assert_allclose(got.astype(np.float64), expected, rtol=0, atol=allowed, strict=True)


def assert_each_near(got, expected, units):
    relative = units * float(np.finfo(got.dtype).eps)
    assert got.ravel().tolist() == pytest.approx(list(map(float, expected)), rel=relative, abs=0)


def probabilities(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@dtypes
@layouts
@shapes
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax_follows_its_formula(axis, shape, order, dtype):
    (x, g), (exact_x, exact_g) = normal(2, shape, dtype, order)
    y = probabilities(exact_x, axis)
    x_grad = y * (exact_g - (y * exact_g).sum(axis, keepdims=True))
    assert_near(out := cpu.softmax(x, axis), y)
    assert_near(cpu.softmax_grad(x, g, axis), x_grad)
    assert_near(cpu.softmax_grad(x, np.ascontiguousarray(g), axis, out=out), x_grad)


@dtypes
@layouts
@shapes
@pytest.mark.parametrize("smoothing", [0.0, 0.25])
def test_cross_entropy_follows_its_formula(smoothing, shape, order, dtype):
    (x, g), (exact_x, exact_g) = normal(2, shape, dtype, order)
    target = np.random.default_rng(1).integers(shape[1], size=shape[0], dtype=np.int32)
    target[1::3], x[1::3] = -7, np.nan
    live, y = target[:, None] >= 0, probabilities(exact_x)
    wanted = (np.arange(shape[1]) == target[:, None]) * (1 - smoothing) + smoothing / shape[1]
    losses, slopes = -(wanted * np.log(y) * live).sum(1), (y - wanted) * live
    assert_near(cpu.cross_entropy(x, target, -7, smoothing, "none"), losses)
    assert_near(cpu.cross_entropy(x, target, -7, smoothing, "sum"), losses.sum())
    assert_near(cpu.cross_entropy(x, target, -7, smoothing), losses.sum() / live.sum())
    by_row = cpu.cross_entropy_grad(x, target, g[:, 0], -7, smoothing, "none")
    assert_near(by_row, slopes * exact_g[:, :1])
    assert_near(cpu.cross_entropy_grad(x, target, 2, -7, smoothing), 2 * slopes / live.sum())


@dtypes
@layouts
@shapes
@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("scale", [1, 2.0**100], ids=["fast", "careful"])
def test_the_norms_follow_their_formulas_with_float32_weights(scale, centred, shape, order, dtype):
    (x, g), (exact_x, exact_g) = normal(2, shape, dtype, order)
    (weight, bias), _ = normal(2, shape[1:], np.float32)
    x *= dtype(scale)
    deviation = (exact_x - centred * exact_x.mean(1, keepdims=True)) * scale
    inverse = 1 / np.sqrt(np.square(deviation).mean(1, keepdims=True) + 0.01)
    y, pulled = deviation * inverse, exact_g * weight
    parallel = centred * pulled.mean(1, keepdims=True) + y * (pulled * y).mean(1, keepdims=True)
    expected = [(pulled - parallel) * inverse, (exact_g * y).sum(0)] + centred * [exact_g.sum(0)]
    name, extra = ("layer_norm", {"bias": bias}) if centred else ("rms_norm", {})
    assert_near(getattr(cpu, name)(x, weight, eps=0.01, **extra), y * weight + centred * bias)
    gradients = getattr(cpu, f"{name}_grad")(x, weight, g, eps=0.01, **extra)
    assert [each.dtype for each in gradients] == [dtype] + [np.float32] * (1 + centred)
    for got, wanted in zip(gradients, expected, strict=True):
        assert_near(got, wanted)


@dtypes
@layouts
@shapes
def test_swiglu_follows_its_formula(shape, order, dtype):
    (gate, up, g), (exact_gate, exact_up, exact_g) = normal(3, shape, dtype, order)
    sigmoid = 1 / (1 + np.exp(-exact_gate))
    assert_near(cpu.swiglu(gate, np.ascontiguousarray(up)), exact_gate * sigmoid * exact_up)
    gate_grad, up_grad = cpu.swiglu_grad(gate, up, g)
    assert_near(gate_grad, exact_g * exact_up * sigmoid * (1 + exact_gate * (1 - sigmoid)))
    assert_near(up_grad, exact_g * exact_gate * sigmoid)


@pytest.mark.parametrize(("dtype", "low", "high"), [("f4", -150, 2.0**120), ("f8", -1200, 1e300)])
def test_a_large_factor_brings_back_an_exponential_that_underflows(dtype, low, high):
    x, tiny = np.array([0, low], dtype), mpmath.exp(low) * high
    assert_each_near(cpu.swiglu(x, np.full(2, high, dtype)), [0, low * tiny], 4)
    gradient = cpu.cross_entropy_grad(x[None], np.array([0]), high)
    assert_each_near(gradient[:, 1], [tiny], -low)
    for out in (None, cpu.softmax(x)):
        gradient = cpu.softmax_grad(x, np.array([0, high], dtype), out=out)
        assert_each_near(gradient, [-tiny, tiny], -low)


def test_a_large_weight_brings_back_a_normalised_element_that_underflows():
    out = cpu.rms_norm([1e300, 1e-300], [1.0, 1e300], 0.0)
    assert_each_near(out, [math.sqrt(2), math.sqrt(2) * 1e-300], 4)


def test_float16_squares_may_pass_its_largest_number():
    assert cpu.rms_norm(np.float16([60000, -60000]), np.float16([1, 2])).tolist() == [1, -2]


def test_layer_norm_keeps_the_digits_below_a_large_mean():
    x = np.float32(2**23) + np.float32([0, 1] * 50)
    assert cpu.layer_norm(x, np.ones(100, "f4"), eps=0.0).tolist() == [-1, 1] * 50
    constant = np.full(1000, 0.1, "f4")
    assert not cpu.layer_norm(constant, constant, eps=1e-30).any()


def test_a_bias_gradient_is_right_where_its_partial_sums_overflow():
    out_grad = np.repeat([2.0**1023, -(2.0**1023)], [301, 300])[:, None] * np.ones(200)
    x = np.zeros_like(out_grad)
    assert (cpu.layer_norm_grad(x, x[0], out_grad, x[0])[2] == 2.0**1023).all()


def test_a_mean_loss_is_right_where_the_losses_sum_overflows():
    logits = np.array([[1.5e308, -1.5e308], [0, 0], [0, 0]])
    assert_each_near(cpu.cross_entropy(logits, [1, 0, 0]), [1e308], 2)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_sums_do_not_drift(dtype):
    x = np.tile(np.array([0.1, 0.7], dtype), 500_000)
    low, high = (mpmath.mpf(float(each)) for each in x[:2])
    share = 1 / (1 + mpmath.exp(high - low)) / 500_000
    assert_each_near(cpu.softmax(x)[:1], [share], 8)
    assert_each_near(cpu.softmax(np.repeat(x[:100_000, None], 16, 1), 0)[0, :1], [10 * share], 8)
    root = mpmath.sqrt((low**2 + high**2) / 2)
    assert_each_near(cpu.rms_norm(x, np.ones_like(x), 0.0)[:1], [low / root], 8)
    rows = x.reshape(-1, 2)
    sums = cpu.layer_norm_grad(rows, x[:2], rows, x[:2])[2]
    assert_each_near(sums, [500_000 * low, 500_000 * high], 32)


def test_a_masked_logit_has_probability_and_gradient_zero():
    x = np.float32([[-np.inf, 1, 1]])
    assert cpu.softmax(x).tolist() == [[0, 0.5, 0.5]]
    assert cpu.cross_entropy_grad(x, [1], 1).tolist() == [[0, -0.5, 0.5]]


def test_a_target_that_is_no_class_is_named():
    with pytest.raises(InvalidCallError, match="target holds 3"):
        cpu.cross_entropy(np.zeros((2, 3)), [-100, 3])
    with pytest.raises(InvalidCallError, match="target holds -1"):
        cpu.cross_entropy_grad(np.zeros((2, 3)), [0, -1], 1.0)


def test_gradients_not_asked_for_are_none():
    x = np.ones((2, 3))
    asked = cpu.layer_norm_grad(x, x[0], x, x[0], wrt="bias")
    assert asked[:2] == (None, None) and asked[2].tolist() == [2, 2, 2]
    gate_grad, up_grad = cpu.swiglu_grad(x, x, x, wrt=["up"])
    assert gate_grad is None and np.array_equal(up_grad, cpu.swiglu(x, x))
