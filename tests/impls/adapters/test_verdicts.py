"""A seeded sample of each adapter's run: known faults are found, and what is right passes."""

import importlib

import pytest

from opconform.harness.run import api


def adapter(library):
    pytest.importorskip(library)
    return importlib.import_module(f"opconform.impls.adapters.{library}_ops")


def judged(plugin, ops, checks, dtype="float32"):
    return api.check(plugin, ops=ops, checks=checks, dtypes=[dtype], effort="quick").results


def failing(rows, level):
    return {r.clause for r in rows if r.level == level and r.status in ("fail", "crash", "timeout")}


def passing(rows):
    return {row.clause for row in rows if row.status == "pass"}


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_values_and_gradients_pass_core_and_squares_overflow(library):
    pytest.importorskip(library)
    rows = judged(library, ["p_norm"], ["values", "gradients"])
    assert failing(rows, "core") == set()
    assert passing(rows) >= {"p_norm.value", "p_norm.gradient"}
    assert "p_norm.range" in failing(rows, "robust")


def test_the_composed_norm_does_not_overflow_in_float16():
    pytest.importorskip("torch")
    rows = judged("torch", ["norm"], ["values"], "float16")
    assert failing(rows, "core") == set() and "norm.value" in passing(rows)


def test_pytorchs_16_bit_bias_sum_is_found_and_its_broadcast_matmul_is_not_blamed():
    pytest.importorskip("torch")
    rows = judged("torch", ["layer_norm", "matmul"], ["gradients"], "bfloat16")
    assert "layer_norm.gradient" in failing(rows, "core")
    assert all(clause.startswith("layer_norm.") for clause in failing(rows, "core"))
    assert "matmul.broadcast_batches" in passing(rows)


def test_pytorchs_lost_nan_query_is_found_and_its_gelu_is_not_blamed():
    pytest.importorskip("torch")
    rows = judged("torch", ["attention", "gelu"], ["values"])
    assert "attention.nan" in failing(rows, "core")
    assert all(clause.startswith("attention.") for clause in failing(rows, "core"))
    assert passing(rows) >= {"attention.value", "gelu.layout", "gelu.nan"}


def test_counting_an_embeddings_index_from_the_end_is_a_convention():
    rows = judged("numpy", ["embedding"], ["errors"])
    assert failing(rows, "core") == set() and "embedding.index_range" in passing(rows)
    assert "embedding.negative_index" in failing(rows, "convention")


def test_jax_passes_core_in_float64_and_has_its_own_slope_at_a_bound():
    pytest.importorskip("jax")
    rows = judged("jax", ["hardtanh"], ["values", "gradients"], "float64")
    assert failing(rows, "core") == set()
    assert passing(rows) >= {"hardtanh.value", "hardtanh.gradient"}
    assert "hardtanh.grad_at_bounds" in failing(rows, "convention")


def test_onnxruntime_loses_a_nan_and_has_no_gradients():
    pytest.importorskip("onnxruntime")
    rows = api.check(
        "onnxruntime", ops=["p_norm"], checks=["values", "gradients"], dtypes="float32"
    ).results
    assert failing(rows, "core") == {"p_norm.nan"} and "p_norm.value" in passing(rows)
    assert {row.status for row in rows if row.check == "gradients"} == {"unsupported"}


def test_paddles_lost_nan_and_wrong_gradient_are_found_and_what_it_gets_right_passes():
    pytest.importorskip("paddle")
    ops = ["dist", "hardtanh", "l1_norm"]
    rows = judged("paddle", ops, ["values", "gradients", "memory"], "float64")
    assert failing(rows, "core") >= {"dist.nan", "dist.value", "dist.gradient"}
    assert all(clause.startswith("dist.") for clause in failing(rows, "core"))
    assert passing(rows) >= {"hardtanh.gradient", "hardtanh.in_place"}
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


def test_the_nan_gradients_of_a_row_with_nothing_to_weigh_are_only_unconventional(shell):
    pytest.importorskip("torch")
    plugin = shell.write(
        "plain.py",
        """
        import torch
        ARRAYS = "torch"

        def attention(q, k, v, mask):
            k, v = (t.repeat_interleave(q.shape[1] // max(t.shape[1], 1), 1) for t in (k, v))
            scores = q @ k.mT / max(q.shape[-1], 1) ** 0.5
            if mask is not None:
                scores = scores + torch.where(mask, 0.0, -torch.inf)
            return scores.softmax(-1) @ v

        def cross_entropy(logits, target, ignore_index):
            kept = target != ignore_index
            losses = -logits.log_softmax(1).gather(1, (target * kept)[:, None])[:, 0]
            return (losses.where(kept | losses.isfinite(), 0) * kept).sum() / kept.sum()
        """,
    )
    rows = judged(str(plugin), [], ["gradients"])
    assert failing(rows, "core") == set()
    assert failing(rows, "convention") >= {"attention.no_key", "cross_entropy.all_ignored"}


def test_a_mish_gradient_may_take_its_sigmoid_from_the_softplus():
    pytest.importorskip("paddle")
    rows = judged("paddle", ["mish"], ["gradients"])
    assert "mish.gradient" in passing(rows) and "mish.cancellation" in failing(rows, "robust")
