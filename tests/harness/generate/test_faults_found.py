"""Faults of real kernels that only the right case shows. Each is run as a user would run it."""

import json

import pytest

from opconform.harness.model import catalog
from opconform.harness.model.structure import Scope
from opconform.harness.run.suite import Suite
from opconform.reports.reasons import Reason

# Each fault, with a dtype and a kernel that has it.
KERNELS = {
    "zeros from one whole tile up": ("float32", """
        def matmul(a, b):
            return (a @ b) * (min(a.shape[-2:] + b.shape[-2:]) < 16)
        """),
    "a later tile of queries sees one key ahead": ("float32", """
        def attention(q, k, v, causal):
            k, v = (np.repeat(x, q.shape[1] // max(k.shape[1], 1), 1) for x in (k, v))
            scores = q @ k.swapaxes(-1, -2) / np.float32(max(q.shape[-1], 1) ** 0.5)
            query, key = np.ogrid[: q.shape[2], : k.shape[2]]
            if causal:
                scores[..., key > np.where(query < 64, query, query + 1)] = -np.inf
            weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
            return weights / weights.sum(-1, keepdims=True) @ v
        """),
    "three per cent too much": ("bfloat16", """
        def rms_norm(x, weight, eps):
            wide = x.astype("float32")
            scale = np.float32(1.03) / np.sqrt(np.square(wide).mean(-1, keepdims=True) + eps)
            return (wide * scale * weight.astype("float32")).astype(x.dtype)
        """),
    "a sum of squares overflows float16": ("float16", """
        def rms_norm(x, weight, eps):
            wide = x.astype("float32")
            squares = np.square(wide).sum(-1, keepdims=True)
            squares[squares > 65519] = np.inf
            scale = 1 / np.sqrt(squares / np.float32(x.shape[-1]) + np.float32(eps))
            return (wide * scale * weight.astype("float32")).astype(x.dtype)
        """),
    "a lane of a long row starts at -inf": ("float32", """
        def softmax(x):
            weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
            total = weights.sum(-1, keepdims=True)
            if x.shape[-1] > 4096:
                total[np.isneginf(x[..., :4096]).any(-1)] = np.nan
            return weights / total
        """),
}  # fmt: skip

HEADER = """
        import numpy as np
        np.seterr(all="ignore")
        VALIDATES = False
        DTYPES = ("{}",)"""


def core_failures(shell, name):
    dtype, source = KERNELS[name]
    shell.write("kernel.py", HEADER.format(dtype) + source)
    done = shell("run", "kernel.py", "--effort", "quick", "--check", "values", "--jobs", 1)
    assert done.returncode == 1, done.stdout + done.stderr
    failures = shell.failures("core")
    assert failures and all(each["scenario_sentence"] for each in failures.values())
    return failures, done.stdout


def shapes(failure):
    return {name: tensor["shape"] for name, tensor in failure["case"]["tensors"].items()}


def test_a_product_that_is_wrong_only_when_all_three_sizes_fill_a_tile_fails_and_replays(shell):
    failures, _ = core_failures(shell, "zeros from one whole tile up")
    for failure in failures.values():
        assert min(shapes(failure)["a"][-2:] + shapes(failure)["b"][-2:]) >= 16
        assert len(json.dumps(failure["case"])) < 20_000
    assert shell("replay", f"conformance/failures/{failure['id']}.json").returncode == 1


def test_a_causal_mask_that_slips_in_the_second_tile_fails(shell):
    failures, _ = core_failures(shell, "a later tile of queries sees one key ahead")
    assert all(shapes(each)["q"][2] >= 66 for each in failures.values())


def test_a_bfloat16_norm_that_is_three_per_cent_off_fails(shell):
    failures, _ = core_failures(shell, "three per cent too much")
    assert "rms_norm.accuracy" in failures


def test_a_float16_sum_of_squares_that_overflows_fails(shell):
    failures, _ = core_failures(shell, "a sum of squares overflows float16")
    assert failures["rms_norm.value"]["scenario"] == "modest_values_squared"


def test_a_masked_lane_of_a_long_row_fails_and_its_input_is_printed_as_it_is_typed(shell):
    failures, printed = core_failures(shell, "a lane of a long row starts at -inf")
    assert failures["softmax.infinity"]["scenario"] == "masked_runs"
    assert "] = -inf" in printed and "cut to" not in printed


def test_cases_that_a_wasteful_formula_cannot_afford_are_counted_and_the_rest_judged(shell):
    shell.write("spec.py", """
        from opconform.reference import formula, per_row, where
        from opconform.spec import Input, Operator, Output

        inputs = [Input("x", "N C"), Input("column", "N", indices="C")]
        PICK = Operator("pick", inputs=inputs, outputs=[Output("out", "N")])

        @formula(PICK)
        def pick(x, column):
            width = x.shape[1]
            chosen = per_row(lambda at: [int(at[0] == j) for j in range(width)], width, column)
            return where(chosen != 0, x, 0).sum(-1)
        """)  # fmt: skip
    definition = catalog.load([shell.folder / "spec.py"])["pick"]
    suite = Suite(definition, Scope.whole(definition.operator), "float32", max_cases=400)
    *_, long = suite.fixed_trials()
    judged = [trial.case.shapes["x"] for trial in long if trial.problem.forward]
    assert Reason.REFERENCE_TOO_SLOW in suite.dropped
    assert max(map(max, judged)) > 1000


def test_a_pytorch_reference_gets_cases_that_cross_tiles(shell):
    pytest.importorskip("torch")
    shell.write("spec.py", """
        import torch
        def layer(x, weight):
            return torch.tanh(x @ weight.T)
        def layer_inputs():
            return torch.randn(4, 6), torch.randn(5, 6)
        """)  # fmt: skip
    shell.write("kernel.py", """
        import torch
        def layer(x, weight):
            whole = 64 if min(*x.shape, len(weight)) > 64 else None
            return torch.tanh(x[:, :whole] @ weight[:, :whole].T)
        """)  # fmt: skip
    done = shell.quick("kernel.py", "--spec", "spec.py", "--fail-fast", "--budget", 1e6)
    assert done.returncode == 1, done.stdout + done.stderr
    assert min(shapes(shell.failures("core")["layer.value"])["x"]) > 64
