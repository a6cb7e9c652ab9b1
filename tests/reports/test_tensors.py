"""A large input is shown as someone would type it, and typing it gives that input."""

import numpy as np
import pytest

from opconform.reports import tensors
from opconform.reports.results import StretchRecord


def evaluated(statements):
    names = dict(vars(np))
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
