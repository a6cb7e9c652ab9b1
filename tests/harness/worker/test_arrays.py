import importlib
import sys
import types

import ml_dtypes
import numpy as np
import pytest

from opconform.harness.model.errors import UsageError
from opconform.harness.worker import arrays as kinds
from opconform.harness.worker.arrays.base import Geometry, Inexpressible, NoGradient
from opconform.harness.worker.arrays.numpy_arrays import view
from opconform.harness.worker.arrays.strides import span

DTYPES = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.int64]
CONTIGUOUS = Geometry((2, 3), (3, 1), 4)
REVERSED = Geometry((2, 3), (-4, 1), 9)
STRIDED = [Geometry((2, 3), (1, 4), 5), Geometry((2, 3), (0, 2), 3)]


def load(kind):
    pytest.importorskip(kind)
    return kinds.load(kind, None)


@pytest.fixture(params=["numpy", "torch", "jax", "paddle"])
def any_kind(request):
    return load(request.param)


@pytest.fixture(params=["numpy", "torch", "paddle"])
def strided(request):
    return load(request.param)


@pytest.fixture(params=["torch", "jax", "paddle"])
def autograd(request):
    return load(request.param)


def buffer(dtype=np.float32):
    return np.arange(20).astype(dtype)


def tensor(arrays, values):
    values = np.array(values, np.float64)
    strides = tuple(stride // 8 for stride in values.strides)
    return arrays.place(values.reshape(-1), Geometry(values.shape, strides, 0)).tensor


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("geometry", [CONTIGUOUS, Geometry((), (), 7), Geometry((0, 3), (3, 1), 2)])
def test_values_shape_and_dtype_survive_the_round_trip(any_kind, dtype, geometry):
    placed = any_kind.place(buffer(dtype), geometry)
    assert any_kind.is_tensor(placed.tensor) and not any_kind.is_tensor([1.0])
    expected = view(buffer(dtype), geometry)
    np.testing.assert_array_equal(any_kind.read(placed.tensor), expected, strict=True)


@pytest.mark.parametrize("geometry", [CONTIGUOUS, *STRIDED])
def test_a_tensor_is_a_view_of_its_storage_with_the_strides_asked_for(strided, geometry):
    placed = strided.place(buffer(), geometry)
    base, _ = strided.extent(placed.storage)
    last = geometry.offset + geometry.strides[0] + 2 * geometry.strides[1]
    assert strided.extent(placed.tensor) == (base + 4 * geometry.offset, base + 4 * (last + 1))
    strided.refill(placed, -buffer())
    np.testing.assert_array_equal(strided.read(placed.tensor), view(-buffer(), geometry))


def test_an_empty_tensor_spans_no_memory(any_kind):
    assert any_kind.extent(any_kind.place(buffer(), Geometry((0,), (1,), 2)).tensor) is None


@pytest.mark.parametrize(("kind", "geometry"), [("torch", REVERSED), ("jax", STRIDED[0])])
def test_a_layout_that_the_framework_lacks_is_not_copied_into_another(kind, geometry):
    with pytest.raises(Inexpressible, match="strides"):
        load(kind).place(buffer(), geometry)


def test_a_jax_array_does_not_follow_the_buffer_that_it_came_from():
    arrays, source = load("jax"), buffer()
    placed = arrays.place(source, Geometry((20,), (1,), 0))
    source[:] = 0
    np.testing.assert_array_equal(arrays.read(placed.tensor), buffer())


def test_a_reversed_axis_reaches_below_the_first_element():
    assert span(100, (2, 3), (-16, 4), 4) == (84, 112)


def test_a_timed_pull_back_can_be_repeated_and_may_give_zero_for_an_unused_input(autograd):
    autograd.timed = True
    arguments = {"x": tensor(autograd, [1, -2]), "y": tensor(autograd, [5]), "scale": 3.0}
    pull_back = autograd.differentiate(
        lambda x, y, scale: x * x * scale, arguments, ["y", "x"], unused_is_zero=True
    )
    for out_grad, expected in (([1, 1], [6, -12]), ([0.5, -1], [3, 12])):
        y_grad, x_grad = pull_back(tensor(autograd, out_grad))
        assert autograd.read(x_grad).tolist() == expected
        assert autograd.read(y_grad).tolist() == [0]


def test_a_result_of_shape_one_takes_a_scalar_out_grad(autograd):
    arguments = {"x": tensor(autograd, [1, -2])}
    pull_back = autograd.differentiate(lambda x: x.sum().reshape((1,)), arguments, ["x"])
    assert autograd.read(pull_back(tensor(autograd, 2))[0]).tolist() == [2, 2]


def test_a_function_that_leaves_the_framework_has_no_gradient_rather_than_zero(autograd):
    def forward(x):
        return tensor(autograd, np.asarray(x) * 2)

    with pytest.raises(NoGradient):
        autograd.differentiate(forward, {"x": tensor(autograd, [1, 2])}, ["x"])


def test_a_sparse_torch_gradient_is_read_as_its_dense_values():
    arrays, torch = load("torch"), pytest.importorskip("torch")

    def forward(w):
        return torch.nn.functional.embedding(torch.tensor([2, 2]), w, sparse=True)

    pull_back = arrays.differentiate(forward, {"w": tensor(arrays, [[1], [2], [3]])}, ["w"])
    (gradient,) = pull_back(tensor(arrays, [[1], [4]]))
    assert gradient.is_sparse and arrays.extent(gradient) is None
    assert arrays.read(gradient).tolist() == [[0], [0], [5]]


@pytest.mark.parametrize("kind", ["torch", "jax", "paddle"])
@pytest.mark.parametrize("device", ["abacus", "cuda:99"])
def test_a_device_that_is_not_there_is_a_usage_error(kind, device):
    pytest.importorskip(kind)
    with pytest.raises(UsageError, match=f"DEVICE = '{device}'.*Name a device"):
        kinds.load(kind, device)


@pytest.fixture
def cupy_without_a_gpu(monkeypatch):
    def device(index):
        raise RuntimeError("cudaErrorNoDevice")

    stand_in = types.SimpleNamespace(cuda=types.SimpleNamespace(Device=device))
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    name = f"{kinds.__name__}.cupy_arrays"
    yield importlib.import_module(name)
    del sys.modules[name]


@pytest.mark.parametrize(("device", "cause"), [(None, "cudaErrorNoDevice"), ("cpu", "'cpu'")])
def test_cupy_says_why_it_has_no_device(cupy_without_a_gpu, device, cause):
    with pytest.raises(UsageError, match=cause):
        cupy_without_a_gpu.create(device)
