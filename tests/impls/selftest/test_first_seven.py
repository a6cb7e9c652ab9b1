"""The self-test's kernels, checked without the harness that they are there to test."""

import inspect
import itertools
import math
import subprocess
import sys
from collections import Counter

import ml_dtypes
import numpy as np
import pytest

from opconform.impls.selftest import CORRECT, FAULTS, addresses, build
from opconform.spec import ops

OPERATORS = {name: op for name, op in ops.OPERATORS.items() if not op.library}
VARIANTS = [name for name, variant in CORRECT.items() if variant.family == "first seven"]
RIGHT = build("plain")
ORDERS = (2.0, 1.0, 0.0, 3.0, 0.5, -1.0, -2.5, math.inf, -math.inf)
EXAMPLE = {
    "x": np.array([[1.0, 2.0], [3.0, -1.0]]),
    "label": np.array([0, 3]),
    "w": np.array([[0.1, 0.2], [0.3, -0.4], [0.5, 0.6]]),
    "bias": np.array([0.1, 0.2, 0.3]),
    "num_classes": 4,
}


def single(*values):
    return np.array(values, np.float32)


def dtype_of(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def several(result):
    return result if isinstance(result, tuple) else (result,)


def call(function, offered):
    names = inspect.signature(function).parameters
    return several(function(**{name: offered[name] for name in names if name in offered}))


def calls(op, dtype):
    """Valid calls that stay clear of kinks, clips and unused columns."""
    random = np.random.default_rng(0)

    def draw(*shape):
        return (random.uniform(0.25, 1.75, shape) * random.choice([-1, 1], shape)).astype(dtype)

    x = draw(3, 11)
    column, row = (
        np.array([[0.25], [-1.25], [2.5]], dtype),
        np.linspace(-4.125, 5.875, 11).astype(dtype),
    )
    tree = {"x": draw(2, 9), "label": np.array([0, 3]), "w": draw(3, 9), "bias": draw(3, 1)}
    custom = {"path": np.array([[2, 0], [0, 1]]), "code": np.array([[1, 0], [0, 0]])}
    return {
        "l1_norm": [{"x": x}],
        "p_norm": [{"x": x, "porder": p, "axis": axis} for p in ORDERS for axis in (0, -1)],
        "norm": [{"x": x, "axis": axis, "epsilon": 0.5} for axis in (0, -1)],
        "dist": [{"x": column, "y": row, "p": p} for p in ORDERS],
        "huber_loss": [{"input": x, "label": draw(3, 11), "delta": 1.5}],
        "hardtanh": [{"x": x, "t_min": -0.5, "t_max": 1.0}],
        "hsigmoid_loss": [tree | {"num_classes": 4}, tree | custom],
    }[op]


def forward_and_backward(plugin, op, given):
    outputs = call(getattr(plugin, op), given)
    names = [output.name for output in OPERATORS[op].outputs]
    offered = dict.fromkeys(names) | dict(zip(names, outputs, strict=False)) | given
    out = np.asarray(outputs[0])
    offered["out_grad"] = np.linspace(-1, 2, out.size).reshape(out.shape).astype(out.dtype)
    return out, offered["out_grad"], call(getattr(plugin, f"{op}_grad"), offered)


def test_the_right_kernels_neither_overflow_nor_saturate():
    assert RIGHT.p_norm(single(1e20, 1)) == np.float32(1e20)
    assert RIGHT.p_norm_grad(single(1e20, 1), np.float32(1)) == pytest.approx(
        [1, 1e-20], abs=0, rel=1e-6
    )
    assert RIGHT.p_norm(single(3, 1), porder=100.0) == 3
    assert RIGHT.p_norm(np.array([200, 200], np.float16)) == 282.75
    assert RIGHT.norm(single(1e30, -1e30))[0] == pytest.approx([0.5**0.5, -(0.5**0.5)])
    assert RIGHT.l1_norm(np.broadcast_to(np.float32(1), 2**24 + 2)) == 16777218


def test_the_right_kernels_keep_attributes_and_conventions():
    one = np.float32(1)
    assert RIGHT.p_norm(np.array([1.0, 20.0]), porder=0.1) == pytest.approx(5120.97998885, abs=1e-8)
    slopes = RIGHT.p_norm_grad(single(0.03, 0.04), one, porder=10.0)
    assert slopes == pytest.approx([0.0715, 0.9519], abs=1e-4)
    assert RIGHT.p_norm_grad(single(2, -2, 1), one, porder=math.inf).tolist() == [0.5, -0.5, 0]
    assert RIGHT.p_norm_grad(single(0, 0), one).tolist() == [0, 0]
    assert RIGHT.p_norm(single(), porder=-1.0) == 0
    assert RIGHT.hardtanh(single(0, 5), t_min=2.0, t_max=1.0).tolist() == [1, 1]
    assert RIGHT.hardtanh_grad(single(-1, 0, 1), single(1, 1, 1)).tolist() == [0, 1, 0]


def test_hsigmoid_loss_gives_the_worked_example():
    out = RIGHT.hsigmoid_loss(**EXAMPLE)[0]
    assert out[:, 0] == pytest.approx([1.5918431949544125, 0.8614213367196228], rel=1e-14)


def test_in_place_variants_write_through_a_reversed_view():
    x = single(-1, 9, 3)
    assert RIGHT.l1_norm_(x[::-2]) == 4
    assert x.tolist() == [-1, 9, 4]
    RIGHT.hardtanh_(x[::-2], t_min=0.0, t_max=2.0)
    assert x.tolist() == [0, 9, 2]


@pytest.mark.parametrize("op", OPERATORS)
def test_the_right_gradients_match_central_differences(op):
    for given in calls(op, np.dtype("float64")):
        _, out_grad, grads = forward_and_backward(RIGHT, op, given)
        for name, grad in zip(OPERATORS[op].differentiable, grads, strict=True):
            step = np.random.default_rng(1).normal(size=grad.shape) * 1e-6
            above, below = (
                call(getattr(RIGHT, op), given | {name: given[name] + side * step})[0]
                for side in (1, -1)
            )
            change = np.sum((above - below) * out_grad) / 2
            assert np.sum(grad * step) == pytest.approx(change, rel=1e-5, abs=1e-13)


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_agrees_with_the_right_kernels(name):
    plugin = build(name)
    for op, dtype in itertools.product(CORRECT[name].ops, map(dtype_of, plugin.DTYPES)):
        tolerance = 16 * float(ml_dtypes.finfo(dtype).eps)
        for given in calls(op, dtype):
            out, _, grads = forward_and_backward(plugin, op, given)
            right_out, _, right_grads = forward_and_backward(RIGHT, op, given)
            for got, wanted in zip((out, *grads), (right_out, *right_grads), strict=True):
                assert (got.dtype, got.shape) == (dtype, wanted.shape)
                got, wanted = got.astype(float), wanted.astype(float)
                assert np.abs(got - wanted).max() <= tolerance * np.abs(wanted).max(), (op, given)


@pytest.mark.parametrize("name", [name for name in VARIANTS if "p_norm" in CORRECT[name].ops])
def test_each_variant_is_right_on_nan_infinity_and_zero(name):
    plugin = build(name)
    dtype = dtype_of(plugin.DTYPES[0])
    pairs = itertools.product([0, -1, math.inf, math.nan], repeat=2)
    x = np.array(list(pairs)).astype(dtype)
    for p in ORDERS:
        got, wanted = (kernels.p_norm(x, porder=p).astype(float) for kernels in (plugin, RIGHT))
        np.testing.assert_allclose(got, wanted, rtol=1e-3)
    with pytest.raises(Exception, match=r"axis|arguments"):
        plugin.p_norm(x, axis=2)


def test_every_fault_builds_with_its_own_forward_and_nothing_foreign():
    for name, fault in FAULTS.items():
        members = set(vars(build(name))) - {"DTYPES", "VALIDATES"}
        assert fault.op in members
        assert members <= {fault.op + suffix for suffix in ("", "_grad", "_shape", "_")}
        assert fault.summary
        assert name == fault.name
        assert name.startswith(f"{fault.op}/")


def test_the_library_covers_every_operator_and_level():
    faults = Counter(fault.op for fault in FAULTS.values())
    assert all(faults[op] >= 3 for op in ops.OPERATORS)
    assert {op for variant in CORRECT.values() for op in variant.ops} == set(ops.OPERATORS)
    assert {fault.level for fault in FAULTS.values()} == {"core", "convention", "robust"}


def test_each_build_starts_without_state():
    x = single(1, 2)
    stale = build("l1_norm/cached-by-pointer")
    assert stale.l1_norm(x) == 3
    x[0] = 5
    assert stale.l1_norm(x) == 3
    assert build("l1_norm/cached-by-pointer").l1_norm(x) == 7


def test_stray_writes_stop_at_the_end_of_the_buffer():
    memory = bytearray(np.ones(8, np.float32))
    x = np.frombuffer(memory, np.float32, count=2, offset=16)
    addresses.write(x, 2, np.zeros(1 << 20))
    assert np.frombuffer(memory, np.float32).tolist() == [1] * 6 + [0] * 2


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="no self-test kernel is called 'nope'"):
        build("nope")


def test_importing_the_library_loads_no_numba():
    code = "import sys, opconform.impls.selftest; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
