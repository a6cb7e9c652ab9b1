"""assert_conforms, called as a user's test would call it. All the calls share one worker."""

import os
import re
import runpy
import signal
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn

from opconform.harness import UsageError, assert_conforms
from opconform.harness.testing import assertion
from opconform.harness.triage import witnesses

EXAMPLES = Path(__file__).parents[3] / "examples" / "pytorch"
FEW = {"MAX_CASES": 24, "MAX_ELEMENTS": 1 << 14, "timeout": 300.0}
FACTOR = 2.0


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def without_second_opinions(monkeypatch):
    """A failure is otherwise confirmed in a new worker, which takes seconds to import PyTorch."""
    monkeypatch.setattr(witnesses, "passes_afresh", lambda *_: False)


def double(x):
    return x * 2


def scaled(x):
    return x * FACTOR


def failure_of(*arguments, **keywords):
    with pytest.raises(AssertionError) as caught:
        assert_conforms(*arguments, **FEW | {"checks": ["values", "gradients"]} | keywords)
    return str(caught.value)


def test_closures_and_lambdas_pass_in_one_worker_and_leave_no_files(tmp_path):
    offset = torch.tensor(0.5)

    def shifted(x):
        return offset + x

    assert_conforms(shifted, lambda x: x + 0.5, torch.randn(4, 8), **FEW)
    first = assertion._SHARED.worker.pid
    results = assert_conforms(partial(torch.mul, other=2), double, torch.randn(8), **FEW)
    assert assertion._SHARED.worker.pid == first
    assert any(row.status == "pass" and row.check == "values" for row in results.results)
    assert not list(tmp_path.iterdir())


def test_a_global_is_judged_with_the_value_that_the_test_gave_it(monkeypatch):
    assert_conforms(scaled, double, torch.randn(8), **FEW)
    monkeypatch.setitem(globals(), "FACTOR", 2.001)
    assert "FAIL [core] scaled: double.value" in failure_of(scaled, double, torch.randn(8))


def test_a_kernel_that_is_right_only_on_the_unit_interval_fails_on_one_element():
    text = failure_of(lambda x: x.clone(), torch.relu, torch.rand(64, 64))
    assert re.search(r"input \| \w+ = float32\[1, 1\] \[\[-1.0", text), text


def test_keywords_of_the_example_reach_both_functions_and_vary():
    def reference(x, *, alpha):
        return x * alpha

    assert_conforms(lambda x, alpha: alpha * x, reference, torch.randn(8), alpha=3.0, **FEW)
    text = failure_of(lambda x, alpha: 3 * x, reference, torch.randn(8), alpha=3.0)
    assert re.search(r"call \| reference\(x, alpha=(1.875|5.25)\)", text)


def test_constants_and_given_sizes_narrow_the_cases_and_are_stated(capsys):
    def in_pairs(x):
        return x.view(-1, 2).mul(2).view(x.shape)

    x, narrow = torch.randn(3, 8), {"LAYOUTS": "contiguous", **FEW}
    assert "RuntimeError" in failure_of(in_pairs, double, x, **narrow)
    assert_conforms(in_pairs, double, x, accepts={"x_1": range(2, 1 << 20, 2)}, **narrow)
    assert 'ACCEPTS = {"x_1": range(2' in capsys.readouterr().out
    (coverage,) = assert_conforms(in_pairs, double, x, sizes="given", **narrow).coverage
    assert coverage.elements == 24
    assert "judged only at the examples' sizes" in capsys.readouterr().out


def test_an_autograd_functions_backward_is_judged():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(context, out_grad):
            return out_grad * context.saved_tensors[0]

    text = failure_of(Square.apply, torch.square, torch.randn(8))
    assert "FAIL [core] apply: square.gradient" in text
    assert "square.value" not in text


def test_two_modules_are_given_the_same_varied_weights():
    class Affine(nn.Module):
        def __init__(self, uses_bias):
            super().__init__()
            self.gain, self.shift = nn.Parameter(torch.ones(8)), nn.Parameter(torch.zeros(8))
            self.uses_bias = uses_bias

        def forward(self, x):
            out = nn.functional.layer_norm(x, (8,)) * self.gain
            return out + self.shift if self.uses_bias else out

    reference = nn.Sequential(nn.LayerNorm(8), nn.Dropout(0.5)).eval()
    assert_conforms(Affine(True), reference, torch.randn(4, 8), **FEW)
    assert "FAIL [core] Affine" in failure_of(Affine(False), reference, torch.randn(4, 8))


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((torch.ones(2), torch.ones(2)), {}, "the kernel and the reference themselves, uncalled"),
        ((double, double, torch.ones(2)), {"atol": 0.1}, "Drop atol"),
        ((double, double, torch.ones(2)), {"efort": "deep"}, "Did you mean 'effort'"),
        (
            (double, lambda x: x.lgamma(), torch.ones(2)),
            {},
            r"test_assertion.py, line \d+: .*lgamma",
        ),
    ],
)
def test_misuse_is_no_failure_of_the_kernel(arguments, keywords, message):
    with pytest.raises(UsageError, match=message):
        assert_conforms(*arguments, **keywords)


def test_a_kernel_that_is_never_judged_does_not_pass():
    def unfinished(x):
        raise NotImplementedError

    with pytest.raises(UsageError, match="NOTHING JUDGED"):
        assert_conforms(unfinished, double, torch.randn(8), **FEW)


def test_the_readmes_kernel_passes_assert_close_and_fails_here():
    example = runpy.run_path(EXAMPLES / "test_rms_norm.py")
    example["test_before"]()
    with pytest.raises(AssertionError, match=r"FAIL \[core\] tiled: rms_norm.value"):
        example["test_after"]()


def test_the_attention_example_passes(capsys):
    runpy.run_path(EXAMPLES / "test_attention.py")["test_attention"]()
    assert capsys.readouterr().out.startswith("PASS: attention passes core")


def test_a_failure_replays_until_the_kernels_file_is_mended(inline, monkeypatch):
    source = inline.write("mendable.py", "def twice(x):\n    return x * 2.5\n")
    monkeypatch.syspath_prepend(inline.folder)
    text = failure_of(__import__("mendable").twice, double, torch.randn(8))
    command = re.search(r"replay \| opconform (.*)", text)[1].split()
    assert inline(*command).returncode == 1
    source.write_text("def twice(x):\n    return x + x\n")
    assert inline(*command).returncode == 0


def test_a_crash_is_a_failure_and_ends_only_the_worker():
    def fragile(x):
        if x.numel() == 77:
            os.kill(os.getpid(), signal.SIGSEGV)
        return x * 2

    assert "SIGSEGV" in failure_of(fragile, double, torch.randn(77))


def test_a_shared_matrix_may_get_a_rounded_gradient_from_each_batch():
    def batch_by_batch(a, b):
        return torch.bmm(a, b.expand(len(a), *b.shape))

    a, b = (torch.randn(shape, dtype=torch.bfloat16) for shape in ((4, 2, 200), (200, 40)))
    only = {"sizes": "given", "checks": ["gradients"], "GRADIENTS": True}
    assert_conforms(batch_by_batch, torch.matmul, a, b, **FEW | only)


def test_gradients_that_were_asked_for_and_never_compared_are_no_pass():
    def detached(x):
        return x.detach() * 2

    with pytest.raises(UsageError, match="no gradient was compared: autograd cannot follow it"):
        assert_conforms(detached, double, torch.randn(8), **FEW | {"GRADIENTS": True})
