"""Masked arrays and swapped bytes, in every argument of every function."""

import inspect

import numpy as np
import pytest

from opconform.impls import cpu

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 3, 5))
LABEL = np.array([0, 3, 1])
CALLS = {
    "l1_norm": {"x": X},
    "p_norm": {"x": X},
    "norm": {"x": X},
    "dist": {"x": X, "y": Y},
    "huber_loss": {"input": X, "label": Y},
    "hardtanh": {"x": X},
    "hsigmoid_loss": {"x": X, "label": LABEL, "w": Y, "bias": Y[:, 0], "num_classes": 4},
    "softmax": {"x": X},
    "rms_norm": {"x": X, "weight": Y[0]},
    "layer_norm": {"x": X, "weight": Y[0], "bias": Y[1]},
    "swiglu": {"gate": X, "up": Y},
    "cross_entropy": {"logits": X, "target": LABEL},
}
FUNCTIONS = [name + suffix for name in CALLS for suffix in ("", "_grad")]


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


def arguments(function):
    name = function.removesuffix("_grad")
    given = CALLS[name]
    if "out_grad" in inspect.signature(getattr(cpu, function)).parameters:
        given = given | {"out_grad": listed(getattr(cpu, name)(**given))[0]}
    return given, [key for key, value in given.items() if isinstance(value, np.ndarray)]


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


@pytest.mark.parametrize("function", FUNCTIONS)
def test_swapped_bytes_give_the_same_results(function):
    given, tensors = arguments(function)
    expected = [each.tolist() for each in listed(getattr(cpu, function)(**given))]
    for name in tensors:
        results = getattr(cpu, function)(**given | {name: swapped(given[name])})
        assert [each.tolist() for each in listed(results)] == expected


@pytest.mark.parametrize("function", FUNCTIONS)
def test_hidden_elements_are_refused(function):
    given, tensors = arguments(function)
    for name in tensors:
        mask = np.arange(given[name].size).reshape(given[name].shape) == 0
        with pytest.raises(ValueError, match="masked array with hidden elements"):
            getattr(cpu, function)(**given | {name: np.ma.array(given[name], mask=mask)})


def test_a_mask_is_seen_inside_lists_and_before_writing_in_place():
    row = np.ma.array([1.0, 100.0], mask=[False, True])
    for call in (lambda: cpu.l1_norm([[row], [row]]), lambda: cpu.hardtanh_(row)):
        with pytest.raises(ValueError, match="hidden elements"):
            call()
    assert row.data.tolist() == [1, 100]


def test_a_mask_that_hides_nothing_is_accepted():
    assert cpu.l1_norm(np.ma.array([1.0, -2.0], mask=False)) == 3


def test_in_place_functions_write_swapped_bytes():
    x = swapped(np.array([3.0, -0.5]))
    assert cpu.hardtanh_(x) is x and x.tolist() == [1, -0.5]
    assert cpu.l1_norm_(x) == 1.5 and x.tolist() == [1.5, -0.5]
