"""A large input is shown as someone would type it, and typing it gives that input."""

from dataclasses import replace

import numpy as np
import pytest

from opconform.reports import tensors
from opconform.reports.recipes import EditRecord, RecipeRecord, rebuild, taken
from opconform.reports.results import StretchRecord


def evaluated(statements):
    names = {**vars(np), "randn": np.random.randn}
    exec(statements, names)
    return names["x"]


def planted(shape, fill, *entries):
    values = np.full(shape, fill, "float32")
    for index, value in entries:
        values[index] = value
    return values


@pytest.mark.parametrize(
    ("values", "written"),
    [
        (planted(65, 1), "x = ones(65)"),
        (planted((3, 40), 0, ((2, 39), -1)), "x = zeros((3, 40)); x[2, 39] = -1.0"),
        (planted(20, 0.1, (0, -np.inf)), "x = full(20, 0.1); x[0] = -inf"),
    ],
)
def test_a_nearly_constant_tensor_is_a_call_and_some_assignments(make, values, written):
    assert tensors.typed("x", make.tensor(values)) == written
    assert np.array_equal(evaluated(written).astype("float32"), values)


@pytest.mark.parametrize("pattern", [[1], [0, 2], [1, 2, 3, 4, 5, 6, 7]])
def test_a_repeating_axis_is_rebuilt_by_what_is_shown(make, pattern):
    stretch = StretchRecord(length=1000, period=len(pattern), positions=[3, 999])
    tensor = make.tensor([*pattern, 8, 9], shape=[1000], stretches=[stretch])
    wanted = np.resize(pattern, 1000)
    wanted[[3, 999]] = 8, 9
    assert np.array_equal(evaluated(tensors.typed("x", tensor)), wanted)


def test_a_small_or_irregular_tensor_is_listed(make):
    assert tensors.written("x", make.tensor([1, 1])) == ["x = float32[2] [1.0, 1.0]"]
    (line,) = tensors.written("x", make.tensor(range(100)))
    assert line == "x = float32[100] [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, ... 94 more]"


def masked(*regions):
    edits = [EditRecord(action="set", value="-inf", region=list(each)) for each in regions]
    return RecipeRecord(seed=0, shape=[5, 100], edits=edits)


def shown(make, recipe):
    return tensors.typed("x", make.tensor(rebuild(recipe, np.dtype("float32")), recipe=recipe))


ROWS = masked([(0, 5, 5), (0, 1, 1)], [(1, 5, 2), (50, 100, 1)])


@pytest.mark.parametrize(
    ("recipe", "written"),
    [
        (ROWS, "x = randn(5, 100); x[0, 0] = -inf; x[1::2, 50:] = -inf"),
        (taken(taken(ROWS, range(65), 1), 0, 0), "x = randn(65); x[0] = -inf"),
        (taken(ROWS, range(60, 90), 1), "x = randn(5, 30); x[1::2] = -inf"),
        (taken(taken(ROWS, range(60, 90), 1), 3, 0), "x = full(30, -inf)"),
        (replace(ROWS, edits=[EditRecord(action="set", value=1.0)]), "x = ones((5, 100))"),
    ],
)
def test_a_recipe_is_shown_at_the_size_that_shrinking_left(make, recipe, written):
    assert shown(make, recipe) == written
    values = rebuild(recipe, np.dtype("float32"))
    assert np.array_equal(np.isinf(evaluated(written)), np.isinf(values))


def test_a_cut_that_slices_cannot_follow_is_stated(make):
    recipe = taken(masked([(0, 5, 1), (0, 100, 3)]), [*range(8), *range(9, 20)], 1)
    assert shown(make, recipe) == "x = randn(5, 100); x[:, ::3] = -inf; cut to [5, 19]"
