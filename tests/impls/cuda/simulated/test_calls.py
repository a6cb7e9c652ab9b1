"""The functions as a library: what they take, return and refuse."""

import inspect

import numpy as np
import pytest
from numba import cuda
from numpy.testing import assert_array_equal

from opconform.impls import cuda_sim as ops
from opconform.spec import InvalidCallError
from opconform.spec.ops import OPERATORS


@pytest.mark.parametrize("name", ops.cuda.__all__)
def test_defaults_are_the_specs(name):
    op = OPERATORS[name.removesuffix("_").removesuffix("_grad").removesuffix("_shape")]
    parameters = inspect.signature(getattr(ops, name)).parameters
    assert {name: parameters[name].default for name in op.defaults} == op.defaults


def test_results_are_on_the_device_if_any_input_is():
    x = np.array([3.0, -4.0])
    assert type(ops.dist(x, 0 * x)) is np.ndarray
    assert ops.dist(x, cuda.to_device(0 * x)).copy_to_host() == 5


def test_numpy_arrays_of_any_order_and_lists_are_copied_in():
    x = np.arange(6, dtype=">f4").reshape(2, 3)[::-1].T
    assert_array_equal(ops.p_norm(x, 1.0), np.float32([3, 5, 7]), strict=True)
    assert ops.l1_norm([1.0, -2.0]) == 3


def test_in_place_functions_write_back_to_numpy_arrays():
    x = np.array([-3.0, 9.0, 0.5, 9.0, 2.0])
    view = x[::-2]
    assert ops.hardtanh_(view) is view
    assert_array_equal(x, [-1, 9, 0.5, 9, 1])
    total = ops.l1_norm_(view)
    assert_array_equal(x, [-1, 9, 0.5, 9, 2.5])
    assert total.shape == ()
    assert np.shares_memory(total, x[4:])


@pytest.mark.parametrize("function", [ops.hardtanh_, ops.l1_norm_])
@pytest.mark.parametrize("x", [np.broadcast_to(2.0, (3,)), [2.0]])
def test_in_place_functions_refuse_what_they_cannot_change(function, x):
    with pytest.raises(ValueError, match="cannot write to x"):
        function(x)


def test_a_misaligned_device_array_is_refused():
    x = np.zeros(17, np.uint8)[1:].view(np.float32)
    with pytest.raises(ValueError, match="not aligned"):
        ops.l1_norm(cuda.devicearray.FakeCUDAArray(x))


def test_a_remembered_call_does_not_excuse_an_equal_attribute_of_another_type():
    x = cuda.to_device(np.ones((2, 2)))
    ops.p_norm(x, axis=1)
    with pytest.raises(InvalidCallError, match="must be an integer"):
        ops.p_norm(x, axis=1.0)


def test_wrt_names_the_gradients_to_compute():
    x = np.ones(2)
    input_grad, label_grad = ops.huber_loss_grad(x, 3 * x, x, wrt=["label"])
    assert input_grad is None
    assert_array_equal(label_grad, x)
    with pytest.raises(ValueError, match="only input, label"):
        ops.huber_loss_grad(x, x, x, wrt=["x"])


def test_bad_indices_are_refused_before_a_bad_out_grad():
    x, w, g = np.ones((2, 1)), np.ones((1, 1)), np.ones(5)
    with pytest.raises(InvalidCallError, match="label holds 2"):
        ops.hsigmoid_loss_grad(x, [0, 2], w, g)
    with pytest.raises(InvalidCallError, match="path holds 7"):
        ops.hsigmoid_loss_grad(x, [0, 0], w, g, path=[[-1, 9], [0, 7]], code=[[0, 0], [0, 0]])
    with pytest.raises(InvalidCallError, match="out_grad has shape"):
        ops.hsigmoid_loss_grad(x, [0, 1], w, g)


def test_a_transposed_matrix_gives_transposed_results():
    x = np.arange(-6.0, 6.0).reshape(3, 4).T
    on_device = cuda.devicearray.FakeCUDAArray(x)
    clipped, grad = ops.hardtanh(on_device), ops.dist_grad(on_device, np.zeros(3), 1.0, p=1.0)[0]
    assert clipped.strides == grad.strides == x.strides
    assert_array_equal(clipped.copy_to_host(), np.clip(x, -1, 1))
    assert_array_equal(grad.copy_to_host(), np.sign(x))


def test_a_masked_array_with_hidden_elements_is_refused():
    x = np.ma.masked_greater([1.0, 2.0, 50.0], 10)
    for given in (x, [x, x]):
        with pytest.raises(ValueError, match="hidden elements"):
            ops.l1_norm(given)
    assert ops.l1_norm(x[:2]) == 3


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_a_replayed_plan_gives_the_bits_of_a_full_call_and_spares_earlier_results(dtype):
    def calls(place, seed):
        random = np.random.default_rng(seed)
        x, g, w = map(place, random.standard_normal((3, 7, 16)).astype(dtype))
        label = place(random.integers(8, size=7))
        return [
            ops.cross_entropy(x, label),
            *ops.layer_norm_grad(x, w[0], g, w[1]),
            *ops.hsigmoid_loss_grad(x, label, w, g[:, :1], num_classes=8)[:2],
        ]

    on_device = [calls(cuda.to_device, seed) for seed in range(3)]
    for seed, results in enumerate(on_device):
        for result, expected in zip(results, calls(np.asarray, seed), strict=True):
            assert result.copy_to_host().tobytes() == expected.tobytes()
