"""The scripts that measure the figures in docs/pytorch.md."""

import importlib
from pathlib import Path

import pytest

pytest.importorskip("torch")

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x.tanh()

get_inputs, get_init_inputs = lambda: [torch.rand(4, 8)], list
MAX_CASES = 24
"""


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3])
    return lambda name: importlib.import_module(f"scripts.{name}")


def test_a_problem_passes_against_itself_and_fails_when_off(script, shell):
    problem = shell.write("problem.py", PROBLEM)
    judged = script("kernelbench").judged([problem], ["self", "off"], shell.folder / "scratch")
    assert {kind: verdict.word for _, kind, verdict in judged} == {"self": "pass", "off": "fail"}


def test_a_tiled_kernel_with_a_dropped_tail_fails_against_its_pytorch_reference(script):
    failure = script("tiled_kernels.judging").failure
    assert failure("rms_norm/dropped-row-tail", "rms_norm", "quick", 0).startswith("rms_norm.")


def test_a_usual_check_sees_a_dropped_tail_only_at_ragged_sizes(script):
    verdicts = script("tiled_kernels.usual").verdicts
    kernel = ("rms_norm/dropped-row-tail", "rms_norm", "float16")
    seen = [verdicts(*kernel, ragged=ragged)["twice PyTorch's error"] for ragged in (False, True)]
    assert seen == [False, True]
