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
        lambda stream, grid, kernel, *scalars: seen.append(
            (kernel.name, kernel.variant, grid, scalars)
        )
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
        (lambda x: x.view(-1)[:96], True),
    ],
)
def test_packets_are_used_just_where_every_row_is_contiguous_and_aligned(launches, view, packed):
    ops.softmax(view(torch.empty(4, 64, dtype=torch.bfloat16)))
    assert launches[-1][1].packed == packed


def test_float32_weights_beside_16_bit_data_get_their_own_variant_and_gradient(launches):
    x, weight = torch.empty(4, 64, dtype=torch.bfloat16), torch.empty(64)
    grads = ops.rms_norm_grad(x, weight, x)
    assert [grad.dtype for grad in grads] == [torch.bfloat16, torch.float32]
    assert str(launches[0][1]) == "bfloat16+float32-warp"


def test_a_repeated_call_allocates_its_results_and_one_workspace(launches):
    _, gradient = STUB["calls"]()["hsigmoid_loss"]
    gradient()
    with mock.patch.object(torch.Tensor, "new_empty", return_value=torch.empty(1)) as allocate:
        gradient()
    assert allocate.call_count == 3


def test_cross_entropy_takes_two_launches_each_way_and_a_norm_one_pass_backward(launches):
    for call in (*STUB["calls"]()["cross_entropy"], STUB["calls"]()["layer_norm"][1]):
        call()
    assert [launch[0] for launch in launches] == [
        *("cross_entropy_held", "cross_entropy_tally"),
        *("cross_entropy_tally", "cross_entropy_grad_held"),
        *("layer_norm_grad_held", "norm_weight_shares", "norm_weight_shares"),
    ]


@pytest.mark.parametrize(
    ("width", "reach", "grid"),
    [
        (1024, "warp", {"grid": 2, "block": 128}),
        (5120, "block", {"grid": 8, "block": 160}),
        (32000, "block", {"grid": 8, "block": 1024}),
        (131072, "cluster", {"grid": 8, "cluster": 8, "block": 256}),
    ],
)
def test_a_models_rows_are_read_once_in_one_launch(launches, width, reach, grid):
    ops.softmax(torch.empty(8, width, dtype=torch.bfloat16))
    assert [(each[1].reach, vars(each[2])) for each in launches] == [(reach, grid)]


def test_without_clusters_a_long_row_is_cut_into_pieces():
    seen = []
    with STUB["stub_device"](lambda *launch: seen.append(launch[2].variant.reach), clusters=False):
        ops.softmax(torch.empty(3, 131072, dtype=torch.bfloat16))
    assert seen == ["fold", None, "sweep"]


def test_no_team_sums_more_rows_than_a_run(launches):
    x = torch.empty(1, 4096, dtype=torch.bfloat16).expand(1 << 18, -1)
    ops.rms_norm_grad(x, x[0], x, wrt=["weight"])
    teams, at_once = launches[0][2].grid, 132 * 4
    assert teams % at_once == 0
    assert 128 < len(x) / teams <= 256
