"""A seeded sample of each adapter's run: known faults are found, and what is right passes."""

import importlib

import pytest

from opconform.harness.run import api
from opconform.spec.ops import OPERATORS

LIBRARIES = ["numpy", "torch", "jax", "paddle", "onnxruntime"]


def adapter(library):
    pytest.importorskip(library)
    return importlib.import_module(f"opconform.impls.adapters.{library}_ops")


def judged(plugin, ops, checks, dtype="float32"):
    return api.check(plugin, ops=ops, checks=checks, dtypes=[dtype], effort="quick").results


def failing(rows, level):
    return {r.clause for r in rows if r.level == level and r.status in ("fail", "crash", "timeout")}


def passing(rows):
    return {row.clause for row in rows if row.status == "pass"}


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_adapter_shows_the_call_for_each_of_its_operators(library):
    module = adapter(library)
    assert set(module.CALLS) == {op for op in OPERATORS if hasattr(module, op)}


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_values_and_gradients_pass_core_and_squares_overflow(library):
    pytest.importorskip(library)
    rows = judged(library, [], ["values", "gradients"])
    assert failing(rows, "core") == set()
    assert passing(rows) >= {f"{op}.{c}" for op in OPERATORS for c in ("value", "gradient")}
    assert "p_norm.range" in failing(rows, "robust")


def test_jax_passes_core_in_float64_and_has_its_own_slope_at_a_bound():
    pytest.importorskip("jax")
    rows = judged("jax", ["hardtanh"], ["values", "gradients"], "float64")
    assert failing(rows, "core") == set()
    assert passing(rows) >= {"hardtanh.value", "hardtanh.gradient"}
    assert "hardtanh.grad_at_bounds" in failing(rows, "convention")


def test_onnxruntime_loses_a_nan_and_has_no_gradients():
    pytest.importorskip("onnxruntime")
    rows = judged("onnxruntime", [], ["values", "gradients"])
    assert failing(rows, "core") <= {"p_norm.nan", "dist.nan", "dist.infinity"}
    whole = api.check("onnxruntime", ops=["p_norm", "dist"], checks="values", dtypes="float32")
    assert failing(whole.results, "core") == {"p_norm.nan", "dist.nan", "dist.infinity"}
    assert passing(rows) >= {f"{op}.value" for op in adapter("onnxruntime").CALLS}
    assert {row.status for row in rows if row.check == "gradients"} == {"unsupported"}


def test_paddles_lost_nan_and_wrong_gradient_are_found_and_what_it_gets_right_passes():
    pytest.importorskip("paddle")
    ops = ["dist", "huber_loss", "hardtanh", "l1_norm"]
    rows = judged("paddle", ops, ["values", "gradients", "memory"], "float64")
    assert failing(rows, "core") >= {"dist.nan", "dist.value", "dist.gradient"}
    assert all(clause.startswith("dist.") for clause in failing(rows, "core"))
    assert passing(rows) >= {"huber_loss.gradient", "huber_loss.secondary", "hardtanh.in_place"}
    assert {row.status for row in rows if row.clause == "l1_norm.value"} == {"unsupported"}


def test_paddles_shape_pass_gives_back_our_symbols_and_its_equalities():
    paddle_ops, equalities = adapter("paddle"), []
    shapes = paddle_ops.huber_loss_shape(
        ("S1", 3), ("S0", "K"), 1.0, lambda *pair: equalities.append(set(pair))
    )
    assert shapes == (("S1", 3), ("S1", 3))
    assert equalities == [{"S0", "S1"}, {"K", 3}]
    assert paddle_ops.norm_shape(("N", "D"), 1, 0.0, False) == (("N", "D"), ("N", 1))


def test_paddle_is_back_in_eager_mode_after_its_shape_pass_refuses():
    with pytest.raises(ValueError, match="value should be in range"):
        adapter("paddle").p_norm_shape(("N",), 2.0, 3, 0.0, False, False)
    assert pytest.importorskip("paddle").in_dynamic_mode()


def test_a_torch_file_that_clamps_passes_core_and_differs_at_the_bounds(tmp_path):
    pytest.importorskip("torch")
    (plugin := tmp_path / "mine.py").write_text(
        'ARRAYS = "torch"\ndef hardtanh(x, t_min, t_max):\n    return x.clamp(t_min, t_max)\n'
    )
    rows = judged(plugin, ["hardtanh"], [])
    assert failing(rows, "core") == set() and "hardtanh.gradient" in passing(rows)
    assert "hardtanh.grad_at_bounds" in failing(rows, "convention")
