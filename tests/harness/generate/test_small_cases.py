"""Small and stretched cases: what they reach, and that they travel without loss."""

import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.harness.generate.attributes import MAIN_SETTINGS
from opconform.harness.model.case import Array, entries
from opconform.harness.model.records import from_record, to_record
from opconform.harness.model.structure import Scope, refusal_of
from opconform.harness.run.suite import Suite
from opconform.harness.worker import buffers
from opconform.harness.worker.arrays.numpy_arrays import view
from opconform.reference.axes import Stretch, stored
from opconform.reference.ops import DEFINITIONS


def suite(op, **options):
    return Suite(DEFINITIONS[op], Scope.whole(DEFINITIONS[op].operator), "float32", **options)


@cache
def trials(op, group):
    groups = dict(zip(("small", "invalid", "dense", "long"), suite(op).fixed_trials(), strict=True))
    return [(trial.probe, trial.case) for trial in groups[group]]


def cases(op, probe, group="small"):
    return [case for own, case in trials(op, group) if own == probe]


@st.composite
def stretches(draw):
    length = draw(st.sampled_from([41, 300, 140_001]))
    positions = draw(st.lists(st.integers(0, length - 1), max_size=5, unique=True))
    return Stretch(length, draw(st.sampled_from([1, 7])), tuple(positions))


@given(stretches(), st.integers(0, 1), st.integers(0, 40))
def test_packing_a_stretched_result_loses_nothing(stretch, axis, spoilt):
    axes = (stretch, 3) if axis == 0 else (3, stretch)
    array = Array(np.arange(np.prod(stored(axes)), dtype=np.float32).reshape(stored(axes)), axes)
    whole = array.expanded().values
    assert (whole == array.values.take(entries(stretch, np.arange(stretch.length)), axis)).all()
    whole.flat[[spoilt, -1 - spoilt]] = -5
    result = buffers.packed(whole, axes)
    rebuilt = result.packed.expanded().values
    rebuilt.flat[result.positions] = result.others
    assert (rebuilt == whole).all()


@pytest.mark.parametrize("dtype", [">f4", "<f8", "int32"])
def test_a_tensor_crosses_to_another_process_with_its_values(dtype):
    values = np.arange(6).reshape(2, 3).astype(dtype).T
    assert np.array_equal(pickle.loads(pickle.dumps(Array.dense(values))).values, values)


def test_cases_reach_every_rank_and_axis_and_the_sizes_that_break_kernels():
    forward = cases("p_norm", "forward")
    reduced = [case for case in forward if not case.attributes["asvector"]]
    pairs = {
        (len(c.shapes["x"]), c.attributes["axis"] % max(len(c.shapes["x"]), 1)) for c in reduced
    }
    assert pairs == {(rank, axis) for rank in range(7) for axis in range(max(rank, 1))}
    lengths = {size for case in forward for size in case.shapes["x"]}
    assert {0, 1, 7, 8, 9, 255, 256, 257, 4095, 4096, 4097} <= lengths
    assert max(case.elements for case in cases("p_norm", "forward", "long")) > 2**24


def test_a_setting_that_a_convention_governs_gets_its_long_row():
    long = cases("p_norm", "forward", "long")
    rows = [case for case in long if case.shapes["x"] == (70_001,)]
    assert len(rows) == MAIN_SETTINGS - 1
    assert 0 in {case.attributes["porder"] for case in rows}


def test_a_negative_order_meets_a_nan_between_zeros():
    beside = [case for case in cases("p_norm", "forward") if case.scenario == "nan_beside_zero"]
    rows = [case.tensors["x"].values for case in beside if case.attributes["porder"] < 0]
    assert rows
    assert all(row[0] == row[-1] == 0 and np.isnan(row).any() for row in rows)


def test_indices_reach_both_ends_of_a_table_past_2_24_rows():
    long = [c for c in cases("hsigmoid_loss", "forward", "long") if c.shapes["w"][0] > 2**24]
    assert max(case.tensors["label"].values.max() for case in long) > 2**24
    assert max(case.tensors["path"].values.max() for case in long if "path" in case.tensors) > 2**23


def test_out_grad_comes_in_every_kind_of_layout():
    layouts = [c.tensors["out_grad"].layout for c in cases("hardtanh", "gradient")]
    layouts = [each for each in layouts if each]
    assert {-1, 0, 1, 2} <= {step for each in layouts for step in each.steps}
    for part in ("gap", "shift", "readonly"):
        assert any(getattr(each, part) for each in layouts)
    assert any(list(each.order) != sorted(each.order) for each in layouts)


@pytest.mark.parametrize("op", ["dist", "hsigmoid_loss"])
def test_valid_cases_are_valid_and_invalid_ones_are_not(op):
    operator = DEFINITIONS[op].operator
    assert not any(refusal_of(operator, case) for case in cases(op, "gradient"))
    assert all(refusal_of(operator, case) for case in cases(op, "invalid", "invalid"))


def test_a_stored_case_comes_back_bit_for_bit_in_the_same_memory():
    for case in cases("dist", "gradient"):
        if case.elements > 5000:
            continue
        record = to_record(case)
        again = from_record(record, case.dtype)
        assert repr(again.attributes) == repr(case.attributes)
        for name, array in case.tensors.items():
            buffer, geometry = buffers.filled(again.tensors[name])
            assert view(buffer, geometry).tobytes() == array.expanded().values.tobytes()
            if array.layout:
                assert list(geometry.strides) == record.tensors[name].layout.strides
