"""The five model operators against PyTorch in float64, in packed and strided kernels."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numba import cuda
from numpy.testing import assert_allclose, assert_array_equal

from opconform.impls import cuda_sim as ops
from opconform.spec import InvalidCallError
from opconform.spec.dtypes import FORMATS

TARGET = np.array([2, -100, 0, 1, 2, 1])
PEERS = {
    "softmax": lambda x: x.softmax(-1),
    "rms_norm": lambda x, w: F.rms_norm(x, w.shape, w, 1e-6),
    "layer_norm": lambda x, w, b: F.layer_norm(x, w.shape, w, b),
    "swiglu": lambda gate, up: F.silu(gate) * up,
}


def normal(seed, shape, dtype):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def compare(got, peer, inputs, g):
    """`got` is the output and then the gradients. Each is within a few roundings of its largest."""
    leaves = [torch.tensor(array.astype(float), requires_grad=True) for array in inputs]
    out = peer(*leaves)
    exact = out.detach(), *torch.autograd.grad(out, leaves, torch.tensor(g.astype(float)))
    for result, expected, like in zip(got, exact, (inputs[0], *inputs), strict=True):
        assert result.dtype == like.dtype
        roundoff = max(
            FORMATS[like.dtype.name].roundoff,
            8 * np.finfo(like.dtype if like.itemsize > 2 else np.float32).eps,
        )
        allowed = 2 * roundoff * float(expected.abs().max())
        assert_allclose(result.astype(float), expected.numpy(), rtol=0, atol=allowed)


def both_directions(name, inputs, g):
    required, optional = inputs[:2], inputs[2:]
    grads = getattr(ops, f"{name}_grad")(*required, g, *optional)
    return getattr(ops, name)(*inputs), *(grads if len(inputs) > 1 else [grads])


@pytest.mark.parametrize("dtype", ops.DTYPES)
@pytest.mark.parametrize("shape", [(6, 16), (5, 7), (1, 403), (1, 400), (40, 3)])
@pytest.mark.parametrize("name", PEERS)
def test_values_and_gradients_in_each_mapping(name, shape, dtype):
    others = {"softmax": [], "swiglu": [shape], "rms_norm": [shape[1:]]}.get(name, [shape[1:]] * 2)
    inputs = [normal(seed, own, dtype) for seed, own in enumerate([shape, *others])]
    g = normal(9, shape, dtype)
    compare(both_directions(name, inputs, g), PEERS[name], inputs, g)


@pytest.mark.parametrize(
    "dtypes", [("float32",) * 2, ("float32", "bfloat16"), ("bfloat16", "float32")]
)
def test_layer_norm_takes_float32_parameters_beside_16_bit_data(dtypes):
    x, g = normal(0, (3, 24), "bfloat16"), normal(1, (3, 24), "bfloat16")
    inputs = [x, normal(2, 24, dtypes[0]), normal(3, 24, dtypes[1])]
    compare(both_directions("layer_norm", inputs, g), PEERS["layer_norm"], inputs, g)


def test_a_float32_parameter_beside_float64_data_is_refused():
    x, single = np.ones((2, 4)), np.ones(4, np.float32)
    with pytest.raises(NotImplementedError, match="bias is float32"):
        ops.layer_norm(x, x[0], single)
    with pytest.raises(NotImplementedError, match="weight is float32"):
        ops.rms_norm_grad(x, single, x)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("name", ["rms_norm", "layer_norm"])
def test_one_element_out_of_float32s_range_sends_its_thread_to_wide_numbers(name, scale):
    x, g = normal(0, (2, 48), "float32"), normal(1, (2, 48), "float32")
    x[0] *= np.float32(scale)
    x[1, 21] = scale
    inputs = [x, *(normal(seed, 48, "float32") for seed in range(1 + (name == "layer_norm")))]
    compare(both_directions(name, inputs, g), PEERS[name], inputs, g)


def test_a_product_survives_a_factor_that_underflows():
    gate, up = np.float32([-120.0]), np.float32([1e30])
    assert_allclose(ops.swiglu(gate, up), -120 * np.exp(-120.0) * 1e30, rtol=1e-6)
    x, weight = np.float32([1e-30, 1e18]), np.float32([1e30, 1])
    assert_allclose(ops.rms_norm(x, weight), [2**0.5 * 1e-18, 2**0.5], rtol=1e-6)


def test_masked_logits_count_for_nothing_even_if_a_thread_sees_no_other():
    x = np.full((1, 64), -np.inf, np.float32)
    x[0, [50, 51]] = -1e4
    assert_array_equal(ops.softmax(x), np.isfinite(x) / 2)
    assert_allclose(ops.cross_entropy(x, [50]), np.log(2), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("classes", [5, 72])
@pytest.mark.parametrize(("reduction", "smoothing"), [("mean", 0.0), ("sum", 0.25), ("none", 1.0)])
def test_cross_entropy(dtype, classes, reduction, smoothing):
    options = {"label_smoothing": smoothing, "reduction": reduction}
    x, g = normal(0, (6, classes), dtype), normal(1, (6,) if reduction == "none" else (), dtype)
    loss = ops.cross_entropy(x, TARGET.astype(np.int32), **options)
    got = loss, ops.cross_entropy_grad(x, TARGET, g, **options)
    compare(got, lambda x: F.cross_entropy(x, torch.tensor(TARGET), **options), [x], g)


def test_a_repeated_call_still_refuses_a_bad_target():
    x = cuda.to_device(np.zeros((2, 4)))
    assert_allclose(
        ops.cross_entropy(x, cuda.to_device(np.array([0, 3]))).copy_to_host(), np.log(4)
    )
    with pytest.raises(InvalidCallError, match="target holds 4"):
        ops.cross_entropy(x, cuda.to_device(np.array([0, 4])))
