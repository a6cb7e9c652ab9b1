"""The kernels against NumPy and mpmath, on tensors that cross every boundary of a small grid."""

import itertools
from collections import defaultdict

import mpmath
import numpy as np
import pytest
from numba import cuda
from numpy.testing import assert_allclose, assert_array_equal

from opconform.impls import cuda_sim as ops
from opconform.impls.cuda.backends import barrier, thread_index
from opconform.impls.cuda.backends.simulator_blocks import Cluster
from opconform.impls.cuda.kernel import KERNELS
from opconform.impls.cuda.queue import Queue

ORDERS = [0.0, 1.0, 2.0, np.inf, -np.inf, 2.5, -1.5]


def normal(*shape, dtype="float64", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def on_device(array):
    """The very memory and strides, which a NumPy argument would lose when it is copied in."""
    return cuda.devicearray.FakeCUDAArray(array)


def slope(z, p, axis):
    if p == 0:
        return np.zeros_like(z)
    norm = np.linalg.vector_norm(z, ord=p, axis=axis, keepdims=True)
    if np.isinf(p):
        ties = abs(z) == norm
        return np.sign(z) * ties / ties.sum(axis, keepdims=True)
    return np.sign(z) * (abs(z) / norm) ** (p - 1)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_every_streaming_kernel_is_launched_with_more_than_one_block(monkeypatch, dtype):
    most, launch = defaultdict(int), Queue.launch

    def record(self, kernel, variant, grid, *parameters):
        key = kernel.name, variant.dtype.name
        most[key] = max(most[key], 0 if variant.reach else grid.blocks)
        launch(self, kernel, variant, grid, *parameters)

    monkeypatch.setattr(Queue, "launch", record)
    x, g = normal(18, 9, dtype=dtype), np.ones((), dtype)
    for p in ORDERS:
        ops.dist(x, x[0], p)
        ops.dist_grad(x, x[0], g, p)
    ops.norm_grad(x, ops.norm(x)[0])
    flat = normal(300, dtype=dtype)  # A block takes several packets for each of its threads.
    ops.huber_loss_grad(flat, flat, ops.huber_loss(flat, flat)[0])
    ops.hardtanh_grad(flat, ops.hardtanh(flat))
    ops.swiglu_grad(flat, flat, ops.swiglu(flat, flat))
    ops.l1_norm(on_device(normal(4, 4, 4, 4, dtype=dtype)[::2, ::2, ::2, ::3]))
    tree = {"label": np.arange(18) % 6, "w": normal(7, 9, dtype=dtype), "num_classes": 8}
    ops.hsigmoid_loss_grad(x, out_grad=ops.hsigmoid_loss(x, **tree)[0], is_sparse=True, **tree)
    ops.softmax_grad(x, ops.softmax(x))
    ops.rms_norm_grad(x, x[0], ops.rms_norm(x, x[0]))
    bias = x[1].astype(np.float32) if x.itemsize == 2 else x[1]
    ops.layer_norm_grad(x, x[0], ops.layer_norm(x, x[0], bias))
    target = np.arange(18) % 9
    ops.cross_entropy_grad(x, target, ops.cross_entropy(x, target, label_smoothing=0.5))
    ops.cross_entropy(normal(36, 2, dtype=dtype), np.arange(36) % 2)
    ops.rms_norm_grad(aligned := normal(4, 16, dtype=dtype), aligned[0], aligned)
    streaming = [kernel for kernel in KERNELS.values() if not kernel.reaches]
    declared = {(k.name, d) for k in streaming for d in k.dtypes if d in (dtype, "int64")}
    assert {variant for variant, blocks in most.items() if blocks > 1} == declared


@pytest.mark.parametrize("p", ORDERS)
@pytest.mark.parametrize(
    ("shape", "axis"), [((2, 3), 1), ((13, 2), 1), ((1, 301), 1), ((150, 2), 0), ((3, 9, 5), 1)]
)
def test_p_norm_in_each_mapping(p, shape, axis):
    x = normal(*shape)
    expected = np.linalg.vector_norm(x, ord=p, axis=axis)
    assert_allclose(ops.p_norm(x, p, axis), expected, rtol=1e-14)
    g = normal(*expected.shape, seed=1)
    expected = np.expand_dims(g, axis) * slope(x, p, axis)
    assert_allclose(ops.p_norm_grad(x, g, p, axis), expected, rtol=1e-13)


@pytest.mark.parametrize("p", ORDERS)
@pytest.mark.parametrize(
    "shapes", [((40, 3), (3,)), ((9, 1), (1, 17)), ((2, 1, 3, 1, 2), (3, 1, 2, 1)), ((), (70,))]
)
def test_dist_sums_gradients_back_to_broadcast_operands(p, shapes):
    x, y = (normal(*shape, seed=seed) for seed, shape in enumerate(shapes))
    assert_allclose(ops.dist(x, y, p), np.linalg.vector_norm(x - y, ord=p), rtol=1e-14)
    slopes = 3 * slope(x - y, p, None)
    for operand, grad, sign in zip((x, y), ops.dist_grad(x, y, 3.0, p), (1, -1), strict=True):
        places = np.broadcast_to(np.arange(operand.size).reshape(operand.shape), slopes.shape)
        expected = sign * np.bincount(places.ravel(), slopes.ravel()).reshape(operand.shape)
        assert_allclose(grad, expected, rtol=1e-12, atol=1e-13 * abs(slopes).max(), strict=True)


@pytest.mark.parametrize("p", [2.0, 0.25, 3.0, 1500.0, -40.0])
@pytest.mark.parametrize(
    ("dtype", "values", "g"),
    [
        ("float64", [1e306, -1.001e306, 3e-300], 1e-200),
        ("float64", [3e-308, -3.01e-308, 2.9e-308, 7e-306], 1e300),
        ("float32", [1e36, -1.001e36, 3e-30], 1e-20),
        ("float32", [2e-38, -2.01e-38, 1.9e-38, 7e-36], 1e30),
    ],
)
def test_p_norm_neither_overflows_nor_underflows_on_the_way(p, dtype, values, g):
    x, info = np.array(values, dtype), np.finfo(dtype)
    g = np.array(g, dtype)
    with mpmath.workprec(200):
        exact = [mpmath.mpf(float(value)) for value in x]
        norm = sum(abs(value) ** p for value in exact) ** (1 / mpmath.mpf(p))
        slopes = [float(g) * mpmath.sign(value) * (abs(value) / norm) ** (p - 1) for value in exact]
    assert_allclose(ops.p_norm(x, p), float(norm), rtol=8 * info.eps)
    for got, expected in zip(ops.p_norm_grad(x, g, p), slopes, strict=True):
        if info.tiny < abs(expected) < info.max:
            exponent = abs(float(mpmath.log(abs(expected / float(g)))))
            assert_allclose(got, float(expected), rtol=2 * (4 + exponent) * info.eps)


@pytest.mark.parametrize("p", [1e-300, 0.1, 3.0, 1e300, -7.0])
def test_a_lone_element_is_exactly_its_own_norm(p):
    x = np.array([[5.0], [-np.finfo(np.float32).max], [1e-45]], np.float32)
    assert_array_equal(ops.p_norm(x, p), abs(x[:, 0]))


@pytest.mark.parametrize("p", [1.0, 2.0, np.inf, -np.inf, 2.5, -1.5])
@pytest.mark.parametrize("place", [0, 33, 69])
def test_a_nan_survives_every_stage(p, place):
    x = normal(70)
    x[[5, 40, place]] = 0, np.inf, np.nan
    assert np.isnan(ops.p_norm(x, p))


def test_norm_holds_where_squares_and_products_leave_the_range():
    x, g = np.array([3.0, 4.0]), np.array([1.0, 2.0])
    for scale in (2.0**-1060, 2.0**1020):
        assert_allclose(ops.norm(x * scale, epsilon=0.0)[0], [0.6, 0.8], rtol=1e-15)
        assert_allclose(ops.norm_grad(x * scale, g * scale, epsilon=0.0), [-0.064, 0.048])


def test_attributes_that_float32_cannot_hold_keep_their_effect():
    zero, large = np.zeros(1, np.float32), np.full(1, 2.0**120, np.float32)
    assert_array_equal(ops.huber_loss(zero, large, 2.0**-200)[0], [2.0**-80])
    assert_array_equal(ops.huber_loss_grad(zero, large, large, 2.0**-200)[1], [2.0**-80])
    assert_array_equal(ops.hardtanh_grad(zero, large, -1e-60, 1e-60), large)


def hsigmoid_by_loops(x, w, bias, path, code, g):
    out, grads = np.zeros((len(x), 1)), [np.zeros_like(array) for array in (x, w, bias)]
    for i, row in enumerate(path):
        live = list(itertools.takewhile(lambda node: node >= 0, row))
        out[i] = (len(row) - len(live)) * np.log(2)
        for node, bit in zip(live, code[i], strict=False):
            z = w[node] @ x[i] + bias[node]
            out[i] += np.log1p(np.exp(z)) - bit * z
            d = g[i, 0] * (1 / (1 + np.exp(-z)) - bit)
            grads[0][i] += d * w[node]
            grads[1][node] += d * x[i]
            grads[2][node] += d
    return out, grads


@pytest.mark.parametrize(("samples", "features", "width"), [(23, 3, 4), (1, 50, 1), (1, 1, 40)])
def test_hsigmoid_gathers_the_gradient_of_nodes_that_many_paths_share(samples, features, width):
    draw = np.random.default_rng(0)
    x, w, bias, g = normal(samples, features), normal(9, features), normal(9), normal(samples, 1)
    path, code = draw.choice([0, 2, 3, 8], (samples, width)), draw.integers(0, 2, (samples, width))
    path[1::3, width // 2] = -1
    tree = {"bias": bias, "path": path, "code": code}
    label = np.zeros(samples, np.int64)
    out, grads = hsigmoid_by_loops(x, w, bias, path, code, g)
    assert_allclose(ops.hsigmoid_loss(x, label, w, **tree)[0], out, atol=1e-13)
    for got, expected in zip(ops.hsigmoid_loss_grad(x, label, w, g, **tree), grads, strict=True):
        assert_allclose(got, expected, atol=1e-13)
    rows, values = ops.hsigmoid_loss_grad(x, label, w, g, is_sparse=True, **tree)[1]
    assert_array_equal(rows, np.flatnonzero(grads[2]))
    assert_allclose(values, grads[1][rows], atol=1e-13)


def test_a_logit_survives_partial_sums_that_overflow():
    x = np.array([[1e308, 1e308, -1e308, -1e308]])
    pre_out = ops.hsigmoid_loss(x, [0], np.ones((1, 4)), np.array([2.0]))[1]
    assert_allclose(pre_out, [[np.log1p(np.exp(2.0))]])


def test_layouts_of_more_axes_than_a_kernel_has_are_copied_in_and_out():
    base = 2 * normal(*(3,) * 7)
    corners = (slice(None, None, -2),) * 7
    x, expected = base[corners].T, base.copy()
    assert_allclose(ops.p_norm(on_device(x), axis=3).copy_to_host(), np.linalg.norm(x, axis=3))
    expected[corners] = np.clip(base[corners], -1, 1)
    ops.hardtanh_(on_device(x))
    assert_array_equal(base, expected)


def test_the_simulator_refuses_a_barrier_that_one_thread_skips():
    def divergent():
        if thread_index():
            barrier()

    with pytest.raises(RuntimeError, match="thread 0 ended while others wait"):
        Cluster(1, divergent, (1, 1, 1), (4, 1, 1), False).run((0, 0, 0))
