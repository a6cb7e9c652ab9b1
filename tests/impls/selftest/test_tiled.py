"""The tiled kernels, checked against plain NumPy in float64 and without the harness."""

import functools
import inspect
import math

import ml_dtypes
import numpy as np
import pytest

from opconform.impls.selftest import CORRECT, FAULTS, build
from opconform.impls.selftest.mutation import unchanged
from opconform.spec.ops import OPERATORS

EXACT, RIGHT = unchanged(CORRECT["tiled"].ops, ("float64",)), build("tiled")
TILED_FAULTS = [fault for fault in FAULTS.values() if fault.family == "tiled"]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def with_values(array, index, value):
    array[index] = value
    return array


def matmul_calls():
    for m, k, n in [(136, 172, 140), (330, 35, 70), (8, 8195, 9), (64, 64, 64), (1, 64, 100)]:
        yield {"a": normal(m, k), "b": normal(k, n)}
    yield {"a": normal(8, 515), "b": normal(515, 9)}
    yield {"a": normal(2, 16, 32), "b": normal(2, 32, 24)}
    yield {"a": normal(2, 3, 4), "b": normal(4, 5)}
    yield {"a": normal(40, 33).T, "b": normal(40, 34)}
    yield {"a": normal(3, 4) * 1e6, "b": normal(4, 5)}
    yield {"a": with_values(normal(3, 40), (1, 0), math.nan), "b": normal(40, 5)}
    yield {"a": abs(normal(4, 8192)), "b": abs(normal(8192, 3))}
    yield {"a": normal(8192, 4), "b": normal(4, 3), "out_grad": normal(8192, 4)[:, :3]}


def attention_calls():
    def call(queries, keys, width=16, heads=1, groups=1, **others):
        k, v = normal(2, groups, keys, width)[:, None]
        return {"q": normal(1, heads, queries, width), "k": k, "v": v, **others}

    yield call(150, 150, heads=4, groups=2, causal=True, scale=0.5)
    yield call(70, 300, 40, heads=2, groups=2)
    yield call(330, 330, causal=True)
    yield call(6, 100, heads=2, mask=normal(1, 2, 6, 100) > 0)
    yield call(9, 9, causal=True, mask=normal(9, 9) > -0.5)
    yield call(3, 100, mask=with_values(np.ones((3, 100), bool), np.s_[:, :64], False))
    yield call(4, 9, causal=True)
    yield call(1, 700)
    yield call(5, 65, scale=2.0**-6)
    yield call(4, 9, 160)
    yield call(9, 9, causal=True, scale=1e4)
    yield call(40, 40, 32) | {"q": normal(1, 1, 32, 40).mT}
    yield call(3, 5, scale=1.0) | {"q": np.full((1, 1, 3, 16), 4.0), "k": normal(1, 1, 5, 16) - 4}
    yield call(2, 8192, scale=2.0**-6) | {"v": abs(normal(1, 1, 8192, 16))}
    ramp = np.arange(640).reshape(1, 1, 640, 1) * np.ones(16)
    yield call(1, 640) | {"q": np.ones((1, 1, 1, 16)), "k": ramp / 1400, "v": ramp - 320}
    yield call(70, 70, causal=True, scale=2.0) | {
        "q": np.ones((1, 1, 70, 16)),
        "k": ramp[:, :, :70],
    }
    yield call(150, 150, window=20, softcap=2.0, scale=0.5)


def norm_calls(*parameters):
    def call(x, **others):
        width = x.shape[-1]
        return {"x": x, **dict(zip(parameters, normal(2, width), strict=False)), **others}

    for shape in [(40, 263), (600, 64), (2, 3, 1100), (2, 16384)]:
        yield call(normal(*shape) + 1)
    for width in (263, 1100, 5000):  # The last columns weigh the most.
        x = normal(2, width) + np.linspace(0, 1, width) ** 64 * 30
        yield call(x, out_grad=x + 1)
    yield call(normal(2, 64) * 300)
    yield call(normal(2, 64) + 30)
    yield call(normal(2, 64) / 8, eps=0.01)
    yield call(normal(40, 33).T)
    yield call(abs(normal(2000, 4)), out_grad=np.ones((2000, 4)))


def logit_rows():
    yield normal(3, 263) - 4
    yield normal(3, 1100) + np.linspace(0, 1, 1100) ** 64 * 8
    yield normal(2, 8192) / 4
    yield with_values(normal(2, 600), np.s_[:, :300], -math.inf)
    yield with_values(normal(2, 300), np.s_[:, 280], 100.0)
    yield normal(2, 5) - 200
    yield normal(2, 9) * 30


def softmax_calls():
    for x in logit_rows():
        yield {"x": x, "out_grad": normal(*x.shape) + 1}
    yield {"x": normal(300, 2), "axis": 0}
    yield {"x": with_values(normal(2, 263), np.s_[:, -3:], 6.0)}


def cross_entropy_calls():
    for logits in logit_rows():
        yield {"logits": logits, "target": np.full(len(logits), logits.shape[1] - 1)}
    for rows in (3, 140, 2000):
        yield {"logits": normal(rows, 5), "target": np.arange(rows) % 5, "ignore_index": 0}
    yield {"logits": normal(3, 5), "target": np.arange(3), "reduction": "none"}
    yield {"logits": normal(2, 40000) * 3, "target": np.array([256, 39999]), "reduction": "none"}
    ramp = np.linspace(-4, 4, 600)[None]
    yield {"logits": ramp, "target": np.array([3]), "label_smoothing": 0.5}


@functools.cache
def calls(op):
    return list(
        {
            "matmul": matmul_calls,
            "attention": attention_calls,
            "rms_norm": lambda: norm_calls("weight"),
            "layer_norm": lambda: norm_calls("weight", "bias"),
            "softmax": softmax_calls,
            "cross_entropy": cross_entropy_calls,
        }[op]()
    )


def converted(arguments, dtype):
    return {
        name: value.astype(dtype) if getattr(value, "dtype", np.dtype(int)).kind in "fV" else value
        for name, value in arguments.items()
    }


def apply(function, arguments):
    results = function(**{n: arguments.get(n) for n in inspect.signature(function).parameters})
    return [each for each in (results if type(results) is tuple else [results]) if each is not None]


@functools.cache
def worked(op, name, at, dtype):
    """A call's arguments in this dtype, and the float64 results for just those values."""
    given = converted(OPERATORS[op].defaults | calls(op)[at], dtype)
    out = apply(getattr(EXACT, op), converted(given, np.float64))[0]
    given["out_grad"] = calls(op)[at].get("out_grad", normal(*out.shape, 1)[..., 0])
    given["out_grad"] = np.resize(given["out_grad"], out.shape).astype(dtype)
    return given, apply(getattr(EXACT, name), converted(given, np.float64) | {"out": out})


def errors(plugin, op, name, at, dtype):
    """In units of the dtype's epsilon: each result's largest error over its largest element, and
    for a softmax, whose elements have no cancellation, the largest relative error too."""
    given, exact = worked(op, name, at, dtype)
    found = []
    for got, wanted in zip(apply(getattr(plugin, name), given), exact, strict=True):
        with np.errstate(all="ignore"):
            gaps = np.where(np.isnan(wanted), 0, abs(got.astype(float) - wanted))
            found.append(gaps.max() / np.nanmax(abs(wanted), initial=1e-30))
            if name in ("softmax", "cross_entropy_grad"):
                found.append((gaps / (abs(wanted) + float(ml_dtypes.finfo(dtype).tiny))).max())
    return np.where(np.isnan(found), math.inf, found) / float(ml_dtypes.finfo(dtype).eps)


def dtype_of(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


@pytest.mark.parametrize("fault", TILED_FAULTS, ids=lambda fault: fault.name)
def test_each_wrong_kernel_has_an_input_on_which_it_is_far_worse_than_the_right_one(fault):
    plugin = fault.build()
    name = f"{fault.op}_grad" if "/grad-" in fault.name else fault.op
    (dtype,) = map(dtype_of, plugin.DTYPES)
    assert any(
        np.any(
            errors(plugin, fault.op, name, at, dtype)
            > 4 * np.maximum(errors(RIGHT, fault.op, name, at, dtype), 1)
        )
        for at in range(len(calls(fault.op)))
    )


@pytest.mark.parametrize(
    "variant",
    [each for each in CORRECT.values() if each.family == "tiled" and not each.needs],
    ids=lambda variant: variant.name,
)
def test_each_right_kernel_is_close_to_the_float64_result(variant):
    plugin = variant.build()
    dtype = dtype_of(plugin.DTYPES[-1])
    limit = 2**13 * 8 if "tf32" in plugin.PRECISION else 8
    for op in variant.ops:
        for name in (op, f"{op}_grad"):
            assert errors(plugin, op, name, 0, dtype).max() < limit, name


def test_there_are_enough_of_both_and_half_of_the_wrong_ones_are_blind():
    assert sum(fault.blind for fault in TILED_FAULTS) >= len(TILED_FAULTS) / 2 >= 50
    assert sum(len(each.ops) for each in CORRECT.values() if each.family == "tiled") >= 40
