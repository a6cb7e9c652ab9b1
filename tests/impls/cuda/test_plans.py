"""What reaches the driver from PyTorch tensors, on a first call and on a repeated one."""

import runpy
import weakref
from pathlib import Path
from unittest import mock

import pytest
import torch

from opconform.impls import cuda as ops
from opconform.spec import validation

STUB = runpy.run_path(Path(__file__).with_name("stub_device.py"))


@pytest.fixture
def launches():
    seen = []
    with STUB["stub_device"](
        lambda stream, grid, kernel, *scalars: seen.append((*kernel, scalars))
    ):
        yield seen


def test_a_repeated_call_launches_the_same_kernels_without_validating(launches, monkeypatch):
    calls = [call for pair in STUB["calls"]().values() for call in pair]
    for call in calls:
        call()
    first = [launch[:2] for launch in launches]
    launches.clear()
    monkeypatch.setattr(validation, "infer", None)
    for call in calls:
        call()
    assert [launch[:2] for launch in launches] == first


def test_a_plan_takes_each_calls_own_addresses_and_keeps_no_tensor_alive(launches):
    x, y = torch.empty(3, 40), torch.empty(3, 40)
    first, second = ops.swiglu(x, x), ops.swiglu(x, y)
    names = {x.data_ptr(): "x", y.data_ptr(): "y", first.data_ptr(): 1, second.data_ptr(): 2}
    passed = [[names[value] for value in scalars if value in names] for *_, scalars in launches]
    assert passed == [[1, "x", "x"], [2, "x", "y"]]
    references = [weakref.ref(tensor) for tensor in (x, y, first, second)]
    del x, y, first, second
    assert [reference() for reference in references] == [None] * 4


@pytest.mark.parametrize(
    ("view", "packed"),
    [
        (lambda x: x[:, :32], True),
        (lambda x: x[:, 8:40], True),
        (lambda x: x[:, 1:33], False),
        (lambda x: x[:, ::2], False),
        (lambda x: x.view(-1)[: 4 * 33].view(4, 33), False),
        (lambda x: x.view(-1)[:99], True),
    ],
)
def test_packets_are_used_just_where_every_row_is_contiguous_and_aligned(launches, view, packed):
    ops.softmax(view(torch.empty(4, 64, dtype=torch.bfloat16)))
    assert launches[-1][1].packed == packed


def test_float32_weights_beside_16_bit_data_get_their_own_variant_and_gradient(launches):
    x, weight = torch.empty(4, 64, dtype=torch.bfloat16), torch.empty(64)
    grads = ops.rms_norm_grad(x, weight, x)
    assert [grad.dtype for grad in grads] == [torch.bfloat16, torch.float32]
    assert str(launches[0][1]) == "bfloat16+float32-packed"


def test_a_repeated_call_allocates_its_results_and_one_workspace(launches):
    _, gradient = STUB["calls"]()["hsigmoid_loss"]
    gradient()
    with mock.patch.object(torch.Tensor, "new_empty", return_value=torch.empty(1)) as allocate:
        gradient()
    assert allocate.call_count == 3
