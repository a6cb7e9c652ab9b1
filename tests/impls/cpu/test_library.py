"""The CPU kernels as a library: defaults, arguments and refusals."""

import inspect
import math

import ml_dtypes
import numpy as np
import pytest

from opconform.impls import cpu
from opconform.spec import InvalidCallError
from opconform.spec.ops import OPERATORS

X = np.array([[3.0, -4.0], [0.5, 0.0]])
TREE = {
    "x": np.array([[1.0, 2.0], [3.0, -1.0]]),
    "label": np.array([0, 3]),
    "w": np.array([[0.1, 0.2], [0.3, -0.4], [0.5, 0.6]]),
    "bias": np.array([0.1, 0.2, 0.3]),
    "num_classes": 4,
}


@pytest.mark.parametrize("suffix", ["", "_grad", "_shape"])
@pytest.mark.parametrize("name", [name for name in cpu.__all__ if name in OPERATORS])
def test_defaults_are_the_specs(name, suffix):
    op = OPERATORS[name]
    parameters = inspect.signature(getattr(cpu, op.name + suffix)).parameters
    assert {name: parameters[name].default for name in op.defaults} == op.defaults
    assert [name for name in parameters if name in op.floating] == list(op.floating)


def test_lists_and_python_numbers_are_accepted():
    assert cpu.p_norm([3.0, 4.0]) == 5.0
    gradient = cpu.l1_norm_grad(X.astype(np.float32), 2)
    assert gradient.dtype == np.float32
    assert gradient.tolist() == [[2, -2], [2, 0]]


def test_scalar_results_are_arrays():
    for result in (cpu.l1_norm(X), cpu.dist(X, X), cpu.p_norm(X[0]), cpu.hardtanh(X[0, 0])):
        assert type(result) is np.ndarray
        assert result.shape == ()


def test_a_result_keeps_its_inputs_memory_order():
    assert cpu.hardtanh(X.T).flags.f_contiguous
    assert cpu.norm(X)[0].flags.c_contiguous


def test_gradients_not_asked_for_are_none():
    assert cpu.dist_grad(X, X[0], 1.0, wrt=["y"])[0] is None
    assert cpu.huber_loss_grad(X, -X, X, wrt="input")[1] is None
    with pytest.raises(InvalidCallError, match="some of the names x, y"):
        cpu.dist_grad(X, X, 1.0, wrt=["z"])


@pytest.mark.parametrize("p", [2.0, 3.0, 2.5, math.inf])
def test_the_forward_result_is_optional_in_a_gradient(p):
    out_grad = np.array([1.0, -2.0])
    with_out = cpu.p_norm_grad(X, out_grad, p, out=cpu.p_norm(X, p))
    assert with_out.tolist() == cpu.p_norm_grad(X, out_grad, p).tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cpu.l1_norm(None), "needs the input x"),
        (lambda: cpu.l1_norm_grad(X, None), "needs the input out_grad"),
        (lambda: cpu.p_norm(X, axis=[0]), "axis is"),
        (lambda: cpu.p_norm(X, math.nan), "porder is nan"),
        (lambda: cpu.p_norm_grad(X, X[0], out=X), r"out must have shape \[2\]"),
        (lambda: cpu.huber_loss_grad(X, X, X, residual=X.astype("f4")), "residual has dtype"),
        (lambda: cpu.hsigmoid_loss_grad(**TREE | {"label": [0, 4]}, out_grad=X), "label holds 4"),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(InvalidCallError, match=message):
        call()


def test_a_remembered_call_does_not_let_an_equal_but_invalid_attribute_through():
    cpu.p_norm(X, axis=1)
    with pytest.raises(InvalidCallError):
        cpu.p_norm(X, axis=1.0)


@pytest.mark.parametrize("function", [cpu.hardtanh_, cpu.l1_norm_])
def test_in_place_functions_refuse_what_they_cannot_write(function):
    with pytest.raises(ValueError, match="read-only"):
        function(np.broadcast_to(X, (2, 2, 2)))
    with pytest.raises(ValueError, match="a list"):
        function([1.0])


def test_hsigmoid_loss_matches_a_worked_example():
    out, _, w_out = cpu.hsigmoid_loss(**TREE)
    assert out.ravel() == pytest.approx([1.5918431949544125, 0.8614213367196228], rel=1e-15)
    assert w_out is TREE["w"]


@pytest.mark.parametrize("custom", [False, True])
def test_the_sparse_gradient_is_the_visited_rows_of_the_dense_one(custom):
    rng = np.random.default_rng(0)
    call = {
        "x": rng.normal(size=(40, 20)),
        "label": rng.integers(3000, size=40),
        "w": rng.normal(size=(2999, 20)) / 10,
        "out_grad": rng.normal(size=(40, 1)),
        "num_classes": 3000,
    }
    if custom:
        call |= {"path": rng.integers(-500, 2999, (40, 5)), "code": rng.integers(2, size=(40, 5))}
    dense = cpu.hsigmoid_loss_grad(**call)[1]
    rows, values = cpu.hsigmoid_loss_grad(**call, is_sparse=True)[1]
    assert rows.dtype == np.int64
    assert rows.tolist() == np.flatnonzero(dense.any(axis=1)).tolist()
    assert np.array_equal(values, dense[rows])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_number_survives_the_registers(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    result = cpu.hardtanh(x, -math.inf, math.inf)
    assert np.array_equal(result.astype(np.float32), x.astype(np.float32), equal_nan=True)
