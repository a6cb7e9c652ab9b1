"""Wrong, less precise and limited are told apart, and a failure says when it happens."""

import json

import pytest

from opconform.harness import assert_conforms
from opconform.harness.testing.warning import ConformanceWarning
from opconform.reports.reasons import SizeRule

torch = pytest.importorskip("torch")
randn = torch.randn

SOME = {"MAX_CASES": 30}


def tf32(x):
    return (x.contiguous().view(torch.int32) & -(1 << 13)).view(torch.float32)


def product(a, b):
    return a @ b


def test_tf32_is_one_finding_and_passes_with_the_line_that_it_gives(passes, fails):
    example = lambda a, b: tf32(a) @ tf32(b), product, randn(64, 128), randn(128, 32)
    (failure,) = fails(*example, **SOME)
    assert failure.hint == 'PRECISION = "tf32"'
    passes(*example, PRECISION="tf32")


@pytest.mark.parametrize("depth", [128, 100])
def test_tf32_hides_no_dropped_tail(fails, depth):
    def kernel(a, b):
        whole = a.shape[1] // 32 * 32 or None
        return tf32(a[:, :whole]) @ tf32(b[:whole])

    imprecise, wrong = fails(kernel, product, randn(64, depth), randn(depth, 32))
    assert imprecise.hint == 'PRECISION = "tf32"'
    assert not wrong.hint.startswith("PRECISION") and wrong.case.tensors["a"].shape[1] % 32 == 1


def test_a_float32_result_that_was_computed_in_bfloat16_is_less_precise(passes, fails):
    example = lambda x: (x * 1.2345).float(), lambda x: x.float() * 1.2345, randn(8, 64).bfloat16()
    assert [each.hint for each in fails(*example, **SOME)] == ['PRECISION = "bfloat16"']
    passes(*example, PRECISION="bfloat16", **SOME)


def test_a_small_fault_is_not_taken_for_a_precision(fails):
    def norm(x, eps=1e-6):
        return x * (x.square().mean(1, keepdim=True) + eps).rsqrt()

    (failure,) = fails(lambda x: norm(x, 1.01e-6), lambda x: norm(x), randn(8, 64))
    assert not failure.hint.startswith("PRECISION")


@pytest.mark.parametrize(
    ("takes", "limit"),
    [
        (lambda x: x.shape[1] <= 8192, SizeRule("x_1", "at_most", 8192)),
        (lambda x: x.shape[0] <= 65535, SizeRule("x_0", "at_most", 65535)),
        (lambda x: x.shape[1] % 16 == 0, SizeRule("x_1", "multiple", 16)),
        (lambda x: x.shape[1].bit_count() == 1, SizeRule("x_1", "power_of_two")),
        (lambda x: x.shape[0] == x.shape[1], SizeRule("x_0", "equal", other="x_1")),
    ],
)
def test_a_refusal_by_a_rule_on_sizes_is_a_limit_and_a_warning(takes, limit):
    def kernel(x):
        if not takes(x):
            raise RuntimeError("not supported")
        return x.softmax(1)

    with pytest.warns(ConformanceWarning, match=limit.dimension):
        results = assert_conforms(kernel, lambda x: x.softmax(1), randn(64, 64), budget=1e6)
    (coverage,) = results.coverage
    (found,) = coverage.limits
    assert {found.dimension, found.other} == {limit.dimension, limit.other}
    assert (found.relation, found.size) == (limit.relation, limit.size)
    assert sum(coverage.scenarios.values()) > 80


def test_a_fault_inside_a_limit_is_still_found(fails):
    def kernel(x):
        assert x.shape[1] % 16 == 0
        return x * (2 if x.shape[1] < 200 else 3)

    assert fails(kernel, lambda x: x * 2, randn(4, 64))[-1].case.tensors["x"].shape == [1, 208]


def test_a_limit_fails_under_strict_and_inside_accepts(fails):
    def kernel(x):
        assert len(x) <= 100
        return x * 2

    example = kernel, lambda x: x * 2, randn(8)
    assert fails(*example, ACCEPTS={"x_0": range(1, 1000)})[-1].symptom == "raised"
    with pytest.raises(AssertionError, match="x_0 is at most 100"):
        assert_conforms(*example, strict=True)


def test_a_failure_gives_its_condition_in_about_twelve_lines(fails):
    def tiled(x):
        return torch.stack([tile.mean(1) for tile in x.split(128, 1)]).mean(0)

    with pytest.raises(AssertionError) as caught:
        assert_conforms(tiled, lambda x: x.mean(1), randn(8, 512), budget=1e6)
    said = str(caught.value)
    assert "when x_1 is over 128 and no multiple of it, for any values; the example passes" in said
    assert len(said.strip().splitlines()) <= 14


def test_a_kernel_that_compiles_for_each_shape_gets_few_shapes(passes):
    from dataclasses import replace

    from opconform.harness.pytorch.kernels.candidate import Here

    shapes, call = [], Here.call

    def slow_at_first(self, order):
        shape = order.call.tensors["x"].shape
        shapes.append(shape)
        return replace(call(self, order), seconds=3.0 if shapes.count(shape) == 1 else 1e-3)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Here, "call", slow_at_first)
        (coverage,) = passes(lambda x: x * 2, lambda x: x * 2, randn(16, 64)).coverage
    assert any("compiles for each shape" in gap for gap in coverage.gaps)
    assert len(set(shapes[:40])) <= 6


@pytest.mark.parametrize("independent", [True, False])
def test_an_example_too_large_for_float64_is_judged_in_blocks_or_by_itself(
    passes, fails, monkeypatch, independent
):
    from opconform.harness.pytorch.oracle.oracle import Oracle

    run = Oracle._run

    def scarce(self, *arguments):
        if self.call.elements > 1000:
            raise MemoryError
        return run(self, *arguments)

    def reference(x):
        return x.cumsum(1) + (0 if independent else x.mean(0))

    def spoilt(x):
        out = reference(x)
        out[40:41, 3:4] += 0.1
        return out

    monkeypatch.setattr(Oracle, "_run", scarce)
    x, only = randn(64, 64), {"MAX_CASES": 1, "MAX_ELEMENTS": 100}
    (coverage,) = passes(lambda x: reference(x) * (1 + 6e-7), reference, x, **only).coverage
    assert any("reference's own result" in gap for gap in coverage.gaps) != independent
    assert fails(spoilt, reference, x, **only)[-1].condition.example == "fails"


@pytest.mark.parametrize("widths", [(24,), (64, 128), (32, 64, 96, 256)])
def test_a_list_of_sizes_is_one_limit(passes, widths):
    def kernel(x):
        assert x.shape[1] in widths
        return x.softmax(1)

    (coverage,) = passes(kernel, lambda x: x.softmax(1), randn(4, widths[0]), **SOME).coverage
    assert coverage.limits == [SizeRule("x_1", "one_of", sizes=widths)]


def test_an_ignored_argument_caps_the_sizes_only_if_it_may_be_a_workspace(passes):
    def reference(x, other):
        assert other.ndim == 1 or len(other) == len(x)
        return x * 2

    for other, is_capped in (randn(8, 5), False), (torch.zeros(500), True):
        (coverage,) = passes(reference, reference, randn(8, 16), other, **SOME).coverage
        assert any("workspace" in gap for gap in coverage.gaps) == is_capped
        assert (coverage.sizes["x_1"][1] == 16) == is_capped


def test_a_wrong_factor_is_no_loss_of_precision_even_where_much_cancels(fails):
    def reference(x):
        return (x + 64) - 64

    (failure,) = fails(lambda x: reference(x) * 1.05, reference, randn(8, 64), **SOME)
    assert failure.clause == "reference.value"


def test_a_problem_that_ends_its_judge_stops_no_other(shell):
    problem = "import torch\nf = lambda x: x * 2\nf_inputs = lambda: torch.randn(4)\n"
    for folder in "problems", "candidates":
        (shell.folder / folder).mkdir()
    for name, first in ("a", "import os; os._exit(9)\n"), ("b", ""):
        shell.write(f"problems/{name}.py", first + problem)
        shell.write(f"candidates/{name}.py", "MAX_CASES = 2\nf = lambda x: x + x")
    done = shell("run", "candidates", "--spec", "problems", "--jobs", "1", "--json")
    lost, judged = map(json.loads, done.stdout.splitlines())
    assert (lost["verdict"], judged["verdict"], done.returncode) == ("not_judged", "pass", 2)
    assert "ended with status 9" in lost["gaps"][0]
