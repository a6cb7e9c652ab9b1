from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.reports.recipes import EditRecord, RecipeRecord, checksum, rebuild, taken

SINGLE = np.dtype("float32")


def test_a_recipe_gives_the_values_that_its_definition_does_in_plain_python():
    words = np.random.PCG64(7).random_raw(5).tolist()
    quarters = [sum(word >> shift & 0xFFFF for shift in (0, 16, 32, 48)) for word in words]
    shares = [(word >> 11) / 2**53 for word in words]
    wanted = [(q + s - 131070.5) * (3**0.5 / 65536) for q, s in zip(quarters, shares, strict=True)]
    assert rebuild(RecipeRecord(seed=7, shape=[5]), np.dtype("float64")).tolist() == wanted


def test_a_stored_recipe_keeps_its_bits():
    # Users have failures on disk that hold such checksums, so this one may never change.
    recipe = RecipeRecord(seed=1, shape=[2048, 2048], checksum=2646340283)
    values = rebuild(recipe, SINGLE)
    assert abs(values.mean()) < 0.002
    assert abs(values.std() - 1) < 0.002


def test_a_recipe_that_gives_other_bits_is_refused():
    recipe = RecipeRecord(seed=3, shape=[4, 4])
    stored = replace(recipe, checksum=checksum(rebuild(recipe, SINGLE)), seed=4)
    with pytest.raises(ValueError, match="checksum"):
        rebuild(stored, SINGLE)


def test_a_recipe_that_keeps_rows_beyond_its_shape_is_refused():
    with pytest.raises(ValueError, match="does not fit"):
        rebuild(RecipeRecord(seed=3, shape=[4], kept=[[(2, 9, 1)]]), SINGLE)


def test_integers_reach_both_ends_of_their_range():
    recipe = RecipeRecord(seed=0, shape=[999], distribution="integers", low=-2, high=2)
    assert set(rebuild(recipe, np.dtype("int8")).tolist()) == {-2, -1, 0, 1, 2}


def test_edits_apply_in_order_to_their_regions():
    edits = [
        EditRecord(action="set", value=1.0),
        EditRecord(action="add", value=2.0, region=[(0, 2, 1)]),
        EditRecord(action="multiply", value=2.0, region=[(0, 6, 2)]),
        EditRecord(action="copy", value=-1.0, region=[(2, 4, 1)], source=[(0, 2, 1)]),
        EditRecord(action="set", value="-inf", region=[(5, 6, 1)]),
    ]
    values = rebuild(RecipeRecord(seed=0, shape=[6], edits=edits), SINGLE)
    assert values.tolist() == [6, 3, -6, -3, 2, -np.inf]


@given(st.data())
def test_cutting_a_recipe_cuts_its_tensor(data):
    dtype = np.dtype(ml_dtypes.bfloat16)
    recipe = RecipeRecord(seed=5, shape=[6, 4, 7])
    values = rebuild(recipe, dtype)
    for _ in range(3):
        axis = data.draw(st.integers(0, values.ndim - 1))
        index = st.integers(0, values.shape[axis] - 1)
        kept = data.draw(index | st.lists(index, min_size=1, max_size=6))
        recipe, values = taken(recipe, kept, axis), np.asarray(values.take(kept, axis))
    again = rebuild(recipe, dtype)
    assert (again.shape, again.tobytes()) == (values.shape, values.tobytes())
