import pickle
from dataclasses import replace

import numpy as np
import pytest

from opconform.harness.model.case import Array, Case, Layout, cast
from opconform.harness.model.records import from_record, to_record
from opconform.reports import schema
from opconform.reports.recipes import RecipeRecord

DTYPES = ["bool", "int8", "int32", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float64"]


def large(dtype="bfloat16"):
    return Array.from_recipe(RecipeRecord(seed=2, shape=[3, 200, 300]), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_tensor_of_any_dtype_is_stored_and_pickled_bit_for_bit(dtype):
    values = cast(np.arange(-3, 3).reshape(2, 3), dtype).T
    case = Case("float32", {"x": Array.dense(values)}, {})
    for again in (from_record(to_record(case), "float32"), pickle.loads(pickle.dumps(case))):
        got = again.tensors["x"].values
        assert (got.dtype, got.shape, got.tobytes()) == (values.dtype, (3, 2), values.tobytes())


def test_a_tensor_in_the_other_byte_order_crosses_to_the_worker_with_its_values():
    values = np.arange(6).astype(">f4")
    assert np.array_equal(pickle.loads(pickle.dumps(Array.dense(values))).values, values)


def test_a_case_keeps_its_scenario_its_cotangents_and_every_kind_of_attribute():
    one = Array.dense(np.ones(1))
    attributes = {"a": "inf", "b": float("inf"), "c": (1, 2), "d": None, "e": True}
    tensors = {"x_grad": one, "out_grad": one, "sum_grad": one}
    case = Case("float64", tensors, attributes, None, {}, "ties", True, ("out_grad", "sum_grad"))
    again = from_record(to_record(case), "float64")
    assert (again.scenario, again.random_data, again.attributes) == ("ties", True, attributes)
    assert (list(again.inputs), list(again.cotangents)) == (["x_grad"], ["out_grad", "sum_grad"])


def test_a_large_tensor_stays_a_small_record_after_it_is_cut():
    cut = large().take(1, 0).take(range(64, 200), 0).take([0, *range(100, 290)], 1)
    cut = replace(cut, layout=Layout((1, 0), (1, 1)))
    record = to_record(Case("bfloat16", {"x": cut}, {}))
    assert len(schema.encode(record)) < 4000
    again = from_record(record, "bfloat16").tensors["x"]
    assert (again.values.tobytes(), again.layout) == (cut.values.tobytes(), cut.layout)
    assert again.recipe


def test_a_tensor_whose_values_were_replaced_is_stored_whole():
    changed = replace(large(), values=np.zeros((3, 200, 300), np.float32))
    record = to_record(Case("float32", {"x": changed}, {}))
    assert not from_record(record, "float32").tensors["x"].values.any()


def test_a_record_whose_recipe_gives_another_shape_is_refused():
    record = to_record(Case("bfloat16", {"x": large()}, {}))
    tensors = {"x": replace(record.tensors["x"], shape=[3, 300, 200])}
    with pytest.raises(ValueError, match="gives shape"):
        from_record(replace(record, tensors=tensors), "bfloat16")
