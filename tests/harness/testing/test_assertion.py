"""assert_conforms, called in this process as a user's test would call it."""

import faulthandler
import importlib
import random
import re
import runpy
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from opconform.harness import UsageError, assert_conforms  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::opconform.harness.ConformanceWarning")

nn = torch.nn
EXAMPLES = Path(__file__).parents[3] / "examples" / "pytorch"
# With these limits on time, a slow machine judges the same cases.
FEW = {"MAX_CASES": 24, "MAX_ELEMENTS": 1 << 14, "timeout": 300.0, "budget": 1e6}
FACTOR = 2.0


@pytest.fixture(autouse=True)
def seeded_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def double(x):
    return x * 2


def scaled(x):
    return x * FACTOR


def failure_of(*arguments, **keywords):
    with pytest.raises(AssertionError) as caught:
        assert_conforms(*arguments, **FEW | {"checks": ["values", "gradients"]} | keywords)
    return str(caught.value)


def test_closures_and_lambdas_pass_in_one_line_and_leave_no_files(tmp_path, capsys):
    offset = torch.tensor(0.5)

    def shifted(x):
        return offset + x

    assert_conforms(shifted, lambda x: x + 0.5, torch.randn(4, 8), **FEW)
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("PASS: shifted passes core") and "float32" in line
    results = assert_conforms(partial(torch.mul, other=2), double, torch.randn(8), **FEW)
    assert any(row.status == "pass" and row.check == "values" for row in results.results)
    assert not list(tmp_path.iterdir())


def test_a_global_is_judged_with_the_value_that_the_test_gave_it(monkeypatch):
    assert_conforms(scaled, double, torch.randn(8), **FEW)
    monkeypatch.setitem(globals(), "FACTOR", 2.001)
    assert "FAIL [core] scaled: double.value" in failure_of(scaled, double, torch.randn(8))


def test_a_kernel_that_is_right_only_on_the_unit_interval_fails_on_one_element():
    text = failure_of(lambda x: x.clone(), torch.relu, torch.rand(64, 64))
    assert re.search(r"input \| \w+ = float32\[1, 1\] \[\[-", text), text


def test_keywords_of_the_example_reach_both_functions_and_vary():
    def reference(x, *, alpha):
        return x * alpha

    assert_conforms(lambda x, alpha: alpha * x, reference, torch.randn(8), alpha=3.0, **FEW)
    text = failure_of(lambda x, alpha: 3 * x, reference, torch.randn(8), alpha=3.0)
    assert float(re.search(r"call \| reference\(x, alpha=(.*)\)", text)[1]) != 3


def test_constants_and_given_sizes_narrow_the_cases_and_are_stated(capsys):
    def in_pairs(x):
        out = x * 2
        out[:, x.shape[1] // 2 * 2 :] = 0
        return out

    x = torch.randn(3, 8)
    assert "double.value" in failure_of(in_pairs, double, x)
    assert_conforms(in_pairs, double, x, accepts={"x_1": range(2, 1 << 20, 2)}, **FEW)
    assert 'ACCEPTS = {"x_1": range(2' in capsys.readouterr().out
    (coverage,) = assert_conforms(in_pairs, double, x, sizes="given", **FEW).coverage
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

    text = failure_of(Square.apply, torch.square, torch.randn(8, requires_grad=True))
    assert "FAIL [core] Square: square.gradient" in text
    assert "square.value" not in text


class Affine(nn.Module):
    def __init__(self, uses_bias):
        super().__init__()
        self.gain, self.shift = nn.Parameter(torch.ones(8)), nn.Parameter(torch.zeros(8))
        self.uses_bias = uses_bias

    def forward(self, x):
        out = nn.functional.layer_norm(x, (8,)) * self.gain
        return out + self.shift if self.uses_bias else out


def test_two_modules_are_given_the_same_varied_weights():
    reference = nn.Sequential(nn.LayerNorm(8), nn.Dropout(0.5)).eval()
    assert_conforms(Affine(True), reference, torch.randn(4, 8), **FEW)
    assert "FAIL [core] Affine" in failure_of(Affine(False), reference, torch.randn(4, 8))


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((torch.ones(2), torch.ones(2)), {}, "the kernel and the reference themselves, uncalled"),
        ((double, double, 2.0), {}, "The example holds no tensor"),
        ((double, double, torch.ones(2)), {"atol": 0.1}, "Drop atol"),
        ((double, double, torch.ones(2)), {"efort": "deep"}, "Did you mean 'effort'"),
        ((double, lambda x: x.view(3), torch.ones(2)), {}, r"test_assertion.py, line \d+"),
    ],
)
def test_misuse_is_no_failure_of_the_kernel(arguments, keywords, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        assert_conforms(*arguments, **keywords)
    assert not list(tmp_path.iterdir())


def test_the_readmes_kernel_passes_assert_close_and_fails_here():
    example = runpy.run_path(EXAMPLES / "test_rms_norm.py")
    example["test_before"]()
    with pytest.raises(AssertionError, match=r"FAIL \[core\] tiled: rms_norm.value"):
        example["test_after"]()


def test_the_attention_example_passes(capsys):
    runpy.run_path(EXAMPLES / "test_attention.py")["test_attention"]()
    assert capsys.readouterr().out.startswith("PASS: attention passes core")


def test_a_shared_matrix_may_get_a_rounded_gradient_from_each_batch():
    def batch_by_batch(a, b):
        return torch.bmm(a, b.expand(len(a), *b.shape))

    a, b = (torch.randn(shape, dtype=torch.bfloat16) for shape in ((4, 2, 200), (200, 40)))
    only = {"sizes": "given", "checks": ["gradients"], "GRADIENTS": True}
    assert_conforms(batch_by_batch, torch.matmul, a, b, **FEW | only)


def test_gradients_that_were_asked_for_and_never_compared_are_no_pass():
    def detached(x):
        return x.detach() * 2

    with pytest.raises(UsageError, match="no gradient was compared"):
        assert_conforms(detached, double, torch.randn(8), **FEW | {"GRADIENTS": True})


def process_state():
    return {
        "threads": torch.get_num_threads(),
        "torch's generator": torch.get_rng_state().tolist(),
        "NumPy's generator": repr(np.random.get_state()[1].tolist())
        + str(np.random.get_state()[2]),
        "Python's generator": random.getstate(),
        "autograd": torch.is_grad_enabled(),
        "default dtype": torch.get_default_dtype(),
        "matmul": torch.get_float32_matmul_precision(),
        "faulthandler": faulthandler.is_enabled(),
    }


@pytest.mark.parametrize(("judge", "factor"), [(assert_conforms, 2), (failure_of, 3)])
def test_the_callers_threads_flags_and_random_state_are_used_and_kept(judge, factor):
    threads = []

    def drawing(x):
        threads.append(torch.get_num_threads())
        torch.rand(1), np.random.rand(), random.random()
        return x * factor

    x = torch.randn(4, 8)
    torch.set_num_threads(3)
    with torch.no_grad():
        before = process_state()
        judge(drawing, double, x, **FEW)
        assert process_state() == before
    assert threads[0] == 3


def test_the_callers_tensors_keep_their_values_and_gradients():
    def accumulate(total, x):
        return total.add_(x.detach()) * x

    total, x = torch.randn(4, 8), torch.randn(4, 8, requires_grad=True)
    x.grad = gradient = torch.ones(4, 8)
    before = total.clone(), x.detach().clone()
    assert_conforms(accumulate, accumulate, total, x, **FEW)
    assert torch.equal(total, before[0]) and torch.equal(x, before[1])
    assert x.grad is gradient and gradient.eq(1).all()
    assert total._version == 0 and not total.requires_grad


def test_the_callers_modules_keep_their_weights_statistics_and_mode():
    def built():
        torch.manual_seed(1)
        return nn.Sequential(nn.Linear(8, 4), nn.BatchNorm1d(4))

    kernel, reference = built(), built()
    weights = [*kernel.parameters(), *reference.parameters()]
    assert_conforms(kernel, reference, torch.randn(6, 8, requires_grad=True), **FEW)
    for module in kernel, reference:
        torch.testing.assert_close(module.state_dict(), built().state_dict(), rtol=0, atol=0)
        assert module.training and repr(module) == repr(built())
    assert list(map(id, weights)) == list(map(id, [*kernel.parameters(), *reference.parameters()]))
    assert all(each.grad is None for each in weights)


def test_threads_each_get_their_own_verdict():
    def verdict(factor):
        try:
            assert_conforms(lambda x: x * factor, double, x, **FEW)
        except AssertionError as error:
            return str(error).rpartition("Reports: ")[2]
        return None

    x = torch.randn(4, 8)
    with ThreadPoolExecutor(4) as pool:
        right, wrong, also_right, also_wrong = pool.map(verdict, [2, 3, 2, 3])
    assert right is also_right is None
    assert wrong != also_wrong and Path(wrong).is_file() and Path(also_wrong).is_file()


def test_a_hang_is_a_failure_and_the_test_goes_on():
    def endless(x):
        while len(x) == 77:
            time.sleep(0.01)
        return x * 2

    text = failure_of(endless, double, torch.randn(77), timeout=0.5)
    assert "did not return within" in text and "77" in text


def test_a_report_is_in_a_folder_of_its_own_under_the_kernels_name(tmp_path):
    def tripled(x):
        return x * 3

    texts = [failure_of(tripled, double, torch.randn(8), out="reports") for _ in range(2)]
    pages = {tmp_path / text.rpartition("Reports: ")[2] for text in texts}
    assert len(pages) == 2 and pages == set(tmp_path.glob("reports/tripled-*/report.html"))
    assert len(list(tmp_path.glob("*/*"))) == 2


def test_a_closures_failure_is_replayed_by_its_test(inline):
    text = failure_of(lambda x: x * 3, double, torch.randn(8))
    assert re.search(r"replay \| pytest \S+::test_a_closures_failure_is_replayed_by_its_test", text)
    done = inline("replay", *inline.folder.glob("conformance/*/failures/*.json"))
    assert done.returncode == 2 and "Only the test that found this failure" in done.stderr


def test_a_failure_replays_until_the_kernels_file_is_mended(inline, monkeypatch):
    source = inline.write("mendable.py", "def twice(x):\n    return x * 2.5\n")
    inline.write("its_reference.py", "def double(x):\n    return x * 2\n")
    monkeypatch.syspath_prepend(inline.folder)
    kernel, reference = map(importlib.import_module, ["mendable", "its_reference"])
    text = failure_of(kernel.twice, reference.double, torch.randn(8))
    del sys.modules["mendable"], sys.modules["its_reference"]
    command = re.search(r"replay \| opconform (.*)", text)[1].split()
    assert inline(*command).returncode == 1
    source.write_text("def twice(x):\n    return x + x\n")
    assert inline(*command).returncode == 0
