"""The memory of a kernel's results: buffers that it is given, and those that it holds on to."""

import pytest

from opconform.harness import UsageError, passed

LAUNCHER = """
import numpy as np
from numpy.lib.stride_tricks import as_strided
ARRAYS, VALIDATES, MAX_CASES, MAX_ELEMENTS = "{kind}", False, 12, 300
def launch(values, buffer, fewer=0, shift=0):
    values, buffer = np.ravel(values), np.asarray(buffer)
    flat = as_strided(buffer, [max(buffer.size + 1, 0)], [buffer.itemsize])
    flat[: max(values.size - fewer, 0)] = values[: max(values.size - fewer, 0)]
    if shift and values.size:
        flat[values.size] = 0
def relu(x, out):
    launch(np.maximum(np.asarray(x), 0), out, {forward})
def relu_grad(x, out_grad, x_grad):
    launch(np.where(np.asarray(x) > 0, out_grad, 0), x_grad, {backward})
"""


def core(results):
    return {(f.function.name, f.symptom) for f in results.failures if f.level == "core"}


@pytest.mark.parametrize("kind", ["numpy", "torch"])
@pytest.mark.parametrize(
    ("forward", "backward", "found"),
    [
        ("", "", set()),
        ("fewer=1", "", {("relu", "values")}),
        ("shift=1", "", {("relu", "out_of_bounds")}),
        ("", "fewer=1", {("relu_grad", "values")}),
        ("", "shift=1", {("relu_grad", "out_of_bounds")}),
    ],
)
def test_an_unwritten_element_and_an_overrun_show(check_here, kind, forward, backward, found):
    pytest.importorskip(kind)
    results = check_here(LAUNCHER.format(kind=kind, forward=forward, backward=backward))
    assert core(results) == found and passed(results) == (not found)


def test_an_optional_buffer_is_left_out_under_autograd(check_here):
    pytest.importorskip("torch")
    results = check_here(
        """
        import torch
        ARRAYS, MAX_CASES = "torch", 12
        def tanh(x, out=None):
            return torch.tanh(x, out=out)
        """,
        checks=["values", "gradients"],
    )
    assert ("tanh.gradient", "pass") in {(row.clause, row.status) for row in results.results}


def test_immutable_arrays_cannot_take_a_buffer(described):
    pytest.importorskip("jax")
    with pytest.raises(UsageError, match="Leave that parameter out"):
        described("ARRAYS = 'jax'\ndef relu(x, out): pass")


@pytest.mark.parametrize(
    ("kind", "convert"),
    [("numpy", "np.array"), ("torch", "torch.tensor"), ("paddle", "paddle.to_tensor")],
)
def test_a_kernel_that_answers_from_a_result_it_gave_away_is_not_stateless(
    check_here, kind, convert
):
    pytest.importorskip(kind)
    results = check_here(
        f"""
        import numpy as np, {kind}
        ARRAYS, relu_grad, MAX_ELEMENTS, answers = "{kind}", None, 300, {{}}
        def relu(x):
            x = np.asarray(x)
            if (key := (x.shape, x.tobytes())) in answers:
                return answers[key] * 1
            return answers.setdefault(key, {convert}(np.maximum(x, np.float32(0))))
        """,
        checks=["memory"],
    )
    assert "relu.stateless" in {failure.clause for failure in results.failures}
