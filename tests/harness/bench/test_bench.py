import json
from pathlib import Path

import pytest

from opconform.harness.bench import table
from opconform.harness.bench.inputs import case_for
from opconform.harness.bench.session import TIME_FACTOR
from opconform.harness.checks.problem import Problem
from opconform.harness.model.structure import refusal_of
from opconform.reference.ops import DEFINITIONS
from opconform.reports.benchmark import Benchmark, to_html, to_markdown
from opconform.reports.schema import decode, encode
from opconform.spec.ops import OPERATORS
from opconform.spec.workloads import workloads

FIXTURE = Path(__file__).parents[2] / "fixtures/format-1/benchmark.json"


def test_each_timed_result_is_checked_and_a_wrong_one_is_marked(shell):
    shell.write("<b>wrong.py", "def l1_norm(x): return abs(x[:-1]).sum()")
    shell.write("broken.py", "def l1_norm(x): raise KeyError('<i>no')")
    arguments = ["--op", "l1_norm", "--dtype", "float64", "--size", "small", "--size", "medium"]
    done = shell("bench", "numpy", "<b>wrong.py", "broken.py", *arguments)
    assert done.returncode == 0 and "WRONG" in done.stdout
    stored = json.loads((shell.folder / "conformance/benchmark.json").read_text())
    assert [row["direction"] for row in stored["rows"]] == ["forward", "backward"] * 2
    right, wrong, broken = stored["rows"][2]["measurements"]
    assert [each["result"] for each in (right, wrong, broken)] == ["right", "core", "not_run"]
    assert right["speedup"] == wrong["seconds"] / right["seconds"]
    assert set(stored["bandwidth"]["cpu"]) == {"read", "copy"}
    page = (shell.folder / "conformance/benchmark.html").read_text()
    assert "<svg" in page and "<b>" not in page and "<i>no" not in page
    assert "WRONG" in (shell.folder / "conformance/benchmark.md").read_text()


def test_a_kernel_is_timed_within_its_declarations_on_the_first_ones_operators(shell):
    shell.write(
        "mine.py",
        """
        import numpy as np
        ACCEPTS, OVERWRITES = {"D": (16, 64)}, ("x",)
        def rms_norm(x, weight, eps):
            x *= weight / np.sqrt(np.square(x).mean(-1, keepdims=True) + eps)
            return x
        """,
    )
    shell.write("other.py", "def l1_norm(x): return abs(x).sum()")
    sizes = "--size", "small", "--size", "medium"
    assert shell("bench", "mine.py", "other.py", *sizes, "--dtype", "float64").returncode == 0
    rows = json.loads((shell.folder / "conformance/benchmark.json").read_text())["rows"]
    assert [(row["op"], row["variant"], row["measurements"][0]["result"]) for row in rows] == [
        ("rms_norm", "", "right"),
        ("rms_norm", "width 64", "right"),
    ]


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_has_valid_rows(name):
    op = OPERATORS[name]
    for workload in (each for each in workloads(op) if each.size != "large"):
        assert refusal_of(op, case_for(op, workload, "bfloat16")) is None


def test_a_wrong_size_or_thread_count_exits_2(shell):
    assert "Did you mean 'large'?" in shell("bench", "numpy", "--size", "larg").stderr
    assert shell("bench", "numpy", "--threads", "0").returncode == 2


def test_the_format_1_sample_opens_whole():
    stored = json.loads(FIXTURE.read_text())
    benchmark = decode(Benchmark, stored)
    for implementation in stored["implementations"]:  # The sample predates these two fields.
        implementation |= {"declarations": {}, "notes": []}
    assert encode(benchmark) == stored | {"baseline": "", "notes": []}
    assert benchmark.rows[0].label in to_html(benchmark) and "speed-up" in to_markdown(benchmark)


@pytest.mark.parametrize("name", ["hsigmoid_loss", "attention", "conv2d", "matmul"])
def test_the_reference_affords_the_costliest_rows(name):
    definition = DEFINITIONS[name]
    for workload in workloads(definition.operator):
        case = case_for(definition.operator, workload, "float32")
        assert not Problem(definition, case, TIME_FACTOR).skipped


@pytest.mark.parametrize("name", ["p_norm", "dist", "layer_norm", "cross_entropy"])
def test_a_gpus_large_rows_are_valid_outgrow_its_cache_and_can_be_judged(name):
    op = OPERATORS[name]
    large = [each for each in workloads(op, on_gpu=True) if each.size == "large"]
    assert len({each.variant for each in large}) == len(large) >= 4
    for workload in large:
        case = case_for(op, workload, "bfloat16")
        assert refusal_of(op, case) is None
        assert 256 << 20 <= 2 * case.elements < 257 << 20
        assert Problem(DEFINITIONS[name], case, TIME_FACTOR).forward


def test_liger_is_a_gpu_peer_just_where_it_is_installed(monkeypatch):
    monkeypatch.setattr(table.importlib.util, "find_spec", lambda name: True)
    assert [each.name for each in table.gpu_peers()] == ["torch", "torch-compile", "liger"]
    monkeypatch.setattr(table.importlib.util, "find_spec", lambda name: name == "torch" or None)
    assert [each.name for each in table.gpu_peers()] == ["torch", "torch-compile"]
