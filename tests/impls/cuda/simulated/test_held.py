"""The held kernels in each class of width, on their common path and on their rare one.

The same functions in float64 are the reference. They share no quick formula, and the other files
hold them to PyTorch, NumPy and mpmath.
"""

from functools import partial

import numpy as np
import pytest
from numba import cuda
from numpy.testing import assert_allclose, assert_array_equal

from opconform.impls import cuda_sim as ops
from opconform.impls.cuda.backends.simulator_blocks import Cluster
from opconform.impls.cuda.held.skeleton import HELD_KERNELS
from opconform.impls.cuda.queue import Queue
from opconform.spec import InvalidCallError
from opconform.spec.dtypes import FORMATS

# Packets in a row: for one thread, a warp, a block, a cluster, and pieces.
PACKETS = (1, 3, 7, 13, 19)
ROWS = 5  # More than the simulator's teams, so one that keeps shares takes several.
ORDERS = {"count": 0.0, "sum": 1.0, "squares": 2.0, "extreme": -np.inf, "power": 2.5}


def target(x):
    return np.where(np.arange(len(x)) == 2, -100, (np.arange(len(x)) * 37 + 1) % x.shape[1])


# Each takes two matrices and two vectors.
CALLS = {
    "softmax": lambda x, g, w, b: ops.softmax(x),
    "softmax_grad": lambda x, g, w, b: ops.softmax_grad(x, g),
    "norm": lambda x, g, w, b: ops.norm(x),
    "norm_grad": lambda x, g, w, b: ops.norm_grad(x, g),
    "rms_norm": lambda x, g, w, b: ops.rms_norm(x, w),
    "rms_norm_grad": lambda x, g, w, b: ops.rms_norm_grad(x, w, g),
    "layer_norm": lambda x, g, w, b: ops.layer_norm(x, w, b),
    "layer_norm_grad": lambda x, g, w, b: ops.layer_norm_grad(x, w, g, b),
    "cross_entropy": lambda x, g, w, b: ops.cross_entropy(x, target(x), reduction="none"),
    "cross_entropy_smoothed": lambda x, g, w, b: ops.cross_entropy(x, target(x), -100, 0.25),
    "cross_entropy_grad": lambda x, g, w, b: ops.cross_entropy_grad(
        x, target(x), g[:, 0], -100, 0.25, "none"
    ),
}
for kind, order in ORDERS.items():
    CALLS[f"p_norm_{kind}"] = partial(lambda p, x, g, w, b: ops.p_norm(x, p), order)
    CALLS[f"dist_{kind}"] = partial(lambda p, x, g, w, b: ops.dist(x[1], g[1], p), order)
    if kind not in ("count", "sum"):
        CALLS[f"p_norm_grad_{kind}"] = partial(
            lambda p, x, g, w, b: ops.p_norm_grad(x, g[:, 0], p), order
        )
        CALLS[f"dist_grad_{kind}"] = partial(
            lambda p, x, g, w, b: ops.dist_grad(x[1], g[1], w[0], p), order
        )


@pytest.fixture
def seen(monkeypatch):
    """The held kernels that were launched, with each one's reach, and "rare" if any went there."""
    found, launch = set(), Queue.launch

    def record(self, kernel, variant, *rest):
        if variant.reach:
            found.add((kernel.name, variant.reach))
        launch(self, kernel, variant, *rest)

    monkeypatch.setattr(Queue, "launch", record)
    monkeypatch.setattr(Cluster, "rare", lambda self: found.add("rare"))
    return found


def inputs(dtype, packets):
    width, draw = packets * 16 // np.dtype(dtype).itemsize, np.random.default_rng(packets)
    return [*draw.standard_normal((2, ROWS, width)), *draw.standard_normal((2, width))]


def check(call, arrays, dtype, elementwise=False):
    """Each result is within a few roundings of the largest in its row, or else of itself."""
    arrays, info = [array.astype(dtype) for array in arrays], np.finfo(np.float32)
    results = call(*arrays), call(*(array.astype(float) for array in arrays))
    for got, exact in zip(*(r if isinstance(r, tuple) else (r,) for r in results), strict=True):
        exact, got = np.atleast_1d(exact, got.astype(float))
        size = abs(exact) if elementwise else abs(exact).max(-1, keepdims=True)
        roundoff = FORMATS[dtype].roundoff + (200 if elementwise else 16) * info.eps
        assert np.all(abs(got - exact) <= roundoff * size + info.tiny), (got, exact)


def test_every_held_kernel_has_a_call_here():
    assert set(CALLS) == set(HELD_KERNELS)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", CALLS)
def test_ordinary_rows_of_every_width_stay_on_the_common_path(seen, name, dtype):
    for packets in PACKETS:
        check(CALLS[name], inputs(dtype, packets), dtype)
    kernel = HELD_KERNELS[name].kernel
    assert seen == {(kernel.name, reach) for reach in kernel.reaches}


@pytest.mark.parametrize("name", sorted(set(CALLS) - {"p_norm_count", "dist_count"}))
def test_a_nan_takes_the_rare_path_at_every_width_and_spoils_no_other_row(seen, name):
    for packets in PACKETS:
        arrays = [array.astype("float32") for array in inputs("float32", packets)]
        arrays[0][1, -1] = np.nan
        seen.clear()
        results = CALLS[name](*arrays), CALLS[name](*(array.astype(float) for array in arrays))
        assert "rare" in seen
        for got, exact in zip(*(r if isinstance(r, tuple) else (r,) for r in results), strict=True):
            assert_allclose(got, exact, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    "name", [name for name in CALLS if name.startswith(("norm", "rms", "layer")) or "squ" in name]
)
def test_a_row_whose_squares_overflow_is_done_again_at_every_width(seen, name, dtype):
    for packets in PACKETS:
        x, *others = inputs(dtype, packets)
        x[1] *= 1e25
        seen.clear()
        check(CALLS[name], [x, *others], dtype)
        assert "rare" in seen


@pytest.mark.parametrize("packets", PACKETS)
@pytest.mark.parametrize(
    ("name", "first", "rest", "g", "w"),
    [
        ("rms_norm", 1e-38, 1e9, 1, 1e15),  # x·r underflows.
        ("rms_norm", 1, 1, 1, 1e37),  # A lifted product overflows.
        ("rms_norm_grad", 0, 1e-4, 1e-21, 1e-19),  # out_grad·weight underflows.
        ("rms_norm_grad", 1e-38, 1e9, 1e15, 1),
        ("p_norm_squares", 1e-30, 1e-30, 1, 1),
        ("p_norm_grad_squares", 1e15, 1e15, 1e-30, 1),
        ("p_norm_grad_power", 1e-15, 1e15, 1e30, 1),
        ("p_norm_grad_power", 1e-22, 1e22, 1e36, 1),
        ("softmax_grad", -120, 1e-3, 1e30, 1),
        ("softmax_grad", -175, 1e-3, 2e38, 1),
    ],
)
def test_a_first_result_survives_a_step_that_leaves_the_range(name, first, rest, g, w, packets):
    x, out_grad, weight, bias = (1 + abs(array) / 64 for array in inputs("float32", packets))
    x *= rest
    x[:, 0] = first
    out_grad[:, 0] *= g
    out_grad[:, 1:] = 0

    def first_results(*arrays):
        results = CALLS[name](*arrays)
        return tuple(each[..., 0] for each in (results if type(results) is tuple else [results]))

    check(first_results, [x, out_grad, weight * w, bias], "float32", elementwise=True)


@pytest.mark.parametrize("packets", PACKETS)
def test_a_constant_row_gives_exactly_the_bias(packets):
    x, _, w, b = (array.astype("float32") for array in inputs("float32", packets))
    assert_array_equal(ops.layer_norm(np.full_like(x, 1234.567), w, b), np.tile(b, (ROWS, 1)))


def test_a_share_that_overflows_is_summed_again_from_its_rows():
    x, g = np.ones((24, 4), np.float32), np.full((24, 4), 2.0**127, np.float32)
    x[:, ::2] = -1
    g[12:] *= -1
    g[-1] /= 2
    _, weight_grad, bias_grad = ops.layer_norm_grad(x, x[0] / 2.0**100, g, x[0], eps=1e-12)
    assert_allclose(weight_grad, x[0] * 2.0**126, rtol=1e-6)
    assert_array_equal(bias_grad, np.full(4, 2.0**126))


@pytest.mark.parametrize("packets", PACKETS)
def test_rows_that_two_strides_reach_are_held_too(seen, packets):
    base = np.random.default_rng(0).standard_normal((3, 4, 4 * packets), np.float32)
    got = ops.softmax(cuda.devicearray.FakeCUDAArray(base[:, 1:])).copy_to_host()
    assert seen
    assert_allclose(got, ops.softmax(base[:, 1:].astype(float)), rtol=1e-5)


@pytest.mark.parametrize("p", [2.0, 2.5])
@pytest.mark.parametrize("scale", [1.0, 0.0, 1e-42, 1.5e38])
def test_a_gradient_starts_from_out_only_if_that_is_a_normal_number(p, scale):
    x, _, y, _ = (np.clip(each, -2, 2).astype("float32") * scale for each in inputs("float32", 19))
    g = np.ones(ROWS, np.float32)
    for function, forward, arguments in (
        (ops.p_norm_grad, ops.p_norm(x, p), (x, g, p)),
        (partial(ops.dist_grad, wrt=["x"]), ops.dist(x, y, p), (x, y, g[0], p)),
    ):
        alone, given, halved = (
            np.asarray(function(*arguments, out=out)[0]) for out in (None, forward, forward / 2)
        )
        assert_allclose(given, alone, rtol=1e-5)
        assert_allclose(halved, alone * (2 ** (p - 1) if scale == 1 else 1), rtol=1e-5)


def test_an_out_of_the_wrong_shape_is_refused():
    x = np.ones((2, 4), np.float32)
    with pytest.raises(InvalidCallError, match="out"):
        ops.p_norm_grad(x, x[:, 0], out=x)


def test_both_words_of_a_target_count():
    x, far = np.zeros((2, 4), np.float32), 2**32 + 1
    assert_allclose(ops.cross_entropy(x, [1, -100], reduction="none"), [np.log(4), 0])
    with pytest.raises(InvalidCallError, match=f"target holds {far}"):
        ops.cross_entropy(x, [1, far])
