"""Faults that the example does not show, each of which needs one kind of generated case."""

import itertools

import pytest

from opconform.harness import UsageError
from opconform.reports.reasons import Reason

torch = pytest.importorskip("torch")
F, randn = torch.nn.functional, torch.randn


def segment_sums(x, offsets):
    bounds = offsets.tolist()
    return torch.stack([x[a:b].sum() for a, b in itertools.pairwise(bounds)])


@pytest.mark.parametrize(
    "is_mishandled", [lambda n, total: n == 0, lambda n, total: n == 1, lambda n, total: n == total]
)
def test_segments_are_empty_single_and_whole_and_stay_valid_when_shrunk(fails, is_mishandled):
    def kernel(x, offsets):
        assert offsets[0] == 0 and offsets[-1] == len(x) and (offsets.diff() >= 0).all()
        wrong = is_mishandled(offsets.diff(), len(x)) & (len(offsets) > 2)
        return segment_sums(x, offsets) + wrong

    (failure,) = fails(kernel, segment_sums, randn(50), torch.tensor([0, 7, 30, 50]))
    assert failure.symptom == "values" and failure.elements <= 4


def test_what_the_reference_never_reads_is_nan(passes, fails):
    def reference(x, lengths):
        return torch.stack([row[:n].sum() for row, n in zip(x, lengths.tolist(), strict=True)])

    def live(x, lengths):
        return torch.arange(x.shape[1]) < lengths[:, None]

    example = randn(3, 32), torch.tensor([5, 32, 17])
    passes(lambda x, n: torch.where(live(x, n), x, 0).sum(1), reference, *example, MAX_CASES=30)
    (failure,) = fails(lambda x, n: (x * live(x, n)).sum(1), reference, *example)
    assert failure.got == "nan"


def test_memory_that_the_reference_reads_and_then_masks_holds_no_nan(passes):
    def reference(x, lengths):
        return (x * 2).masked_fill(torch.arange(x.shape[1]) >= lengths[:, None], 0)

    def kernel(x, lengths):
        return x * 2 * (torch.arange(x.shape[1]) < lengths[:, None])

    passes(kernel, reference, randn(3, 32), torch.tensor([5, 32, 17]), MAX_CASES=30)


def test_slots_that_are_written_are_distinct(passes):
    def write(cache, new, slots):
        cache[slots] = new

    def backwards(cache, new, slots):
        assert len(slots.unique()) == len(slots)
        cache[slots.flip(0)] = new.flip(0)

    passes(backwards, write, randn(64, 4), randn(5, 4), torch.randperm(64)[:5], MAX_CASES=60)


def test_an_ignored_label_is_tried_though_the_example_has_none(passes, fails):
    def reference(x, y):
        return F.cross_entropy(x, y)

    def counting_all(x, y):
        return F.cross_entropy(x, y, reduction="sum") / len(y)

    example = randn(16, 30), torch.randint(30, (16,))
    assert -100 in fails(counting_all, reference, *example)[-1].case.tensors["y"].preview
    refusing = passes(
        lambda x, y: -x.log_softmax(1).gather(1, y[:, None]).mean(), reference, *example
    )
    assert Reason.SOME_REFUSED in [gap.reason for gap in refusing.coverage[0].reasons]


@pytest.mark.parametrize("is_boolean", [True, False])
def test_a_whole_tile_of_keys_is_hidden(fails, is_boolean):
    def scores(x, mask):
        return x.masked_fill(mask, -torch.inf) if is_boolean else x.tanh() + mask

    def by_tiles(x, mask):
        tiles = scores(x, mask).split(32, 1)
        return torch.stack(
            [(t - t.amax(1, True)).exp().sum(1).log() + t.amax(1) for t in tiles]
        ).logsumexp(0)

    mask = torch.rand(4, 64) > 0.7 if is_boolean else randn(4, 64)
    failure = fails(by_tiles, lambda x, mask: scores(x, mask).logsumexp(1), randn(4, 64), mask)[-1]
    assert failure.got == "nan"


def test_a_built_modules_sizes_vary_with_its_weights(passes, fails):
    class Tiled(torch.nn.RMSNorm):
        def forward(self, x):
            mean = torch.stack([tile.square().mean(-1) for tile in x.split(32, -1)]).mean(0)
            return x * (mean[..., None] + self.eps).rsqrt() * self.weight

    tiled, plain = Tiled(128, 1e-6), torch.nn.RMSNorm(128, 1e-6)
    (failure,) = fails(tiled, plain, randn(4, 128))
    assert failure.case.tensors["weight"].shape == [33]
    assert tiled.weight.shape == plain.normalized_shape == (128,)
    tiled.packed = tiled.weight.detach() * 2  # It might be made from the weight, and go stale.
    results = passes(tiled, plain, randn(4, 128), MAX_CASES=20)
    assert Reason.FIXED_WEIGHTS in [gap.reason for gap in results.coverage[0].reasons]


def test_a_size_and_a_count_that_a_kernel_specialises_on_come_together(fails):
    def reference(x, k):
        return x.topk(k).values

    def kernel(x, k):
        return reference(x, k) * (2 if (x.shape[1], k) == (128, 8) else 1)

    (failure,) = fails(kernel, reference, randn(5, 40), 4)
    assert failure.condition.attributes == {"k": "8"}


@pytest.mark.parametrize(
    ("is_mishandled", "hint"),
    [
        (
            lambda x: x.is_contiguous(memory_format=torch.channels_last),
            'LAYOUTS = "last_contiguous"',
        ),
        (lambda x: x.stride(-1) == 1, 'LAYOUTS = "contiguous"'),
    ],
)
def test_a_layout_that_is_mishandled_is_named(fails, is_mishandled, hint):
    def kernel(x):
        return x.relu() + (not x.is_contiguous() and is_mishandled(x))

    (failure,) = fails(kernel, torch.relu, randn(2, 3, 4, 5), MAX_ELEMENTS=2000)
    assert (failure.clause, failure.hint) == ("relu.layout", hint)


def test_alignment_holds_for_every_tensor_and_row(passes, fails):
    def kernel(x):
        assert x.data_ptr() % 16 == 0 and (len(x) == 1 or x.stride(0) % 4 == 0)
        return x.relu()

    only = {"LAYOUTS": "last_contiguous", "MAX_ELEMENTS": 4096}
    narrowed = {"ACCEPTS": {"x_1": range(4, 1 << 20, 4)}, "LAYOUTS": "contiguous"}
    assert fails(kernel, torch.relu, randn(4, 8), **narrowed)[-1].hint == "ALIGNMENT = 16"
    assert not passes(kernel, torch.relu, randn(4, 8), ALIGNMENT=16, **only).coverage[0].limits


def test_values_outside_the_examples_range_are_named_with_the_line_to_add(passes, fails):
    example = lambda x: x.clone(), torch.abs, torch.linspace(0.5, 2, 64)[torch.randperm(64)]
    (failure,) = fails(*example)
    assert failure.hint == 'VALUES = {"x": lambda x: x.clamp(0.5, 2.0)}'
    passes(*example, VALUES={"x": lambda x: x.clamp(0.5, 2.0)})


@pytest.mark.parametrize("axis", [0, 1])
def test_each_axis_passes_65535_though_the_reference_loops(fails, axis):
    def reference(x):
        return torch.stack([row * 2 for row in x])

    def kernel(x):
        out = x * 2
        out.narrow(axis, min(65535, x.shape[axis]), max(x.shape[axis] - 65535, 0)).zero_()
        return out

    (failure,) = fails(kernel, reference, randn(4, 8), LAYOUTS="contiguous")
    (rule,) = failure.condition.sizes
    assert rule.dimension == f"x_{axis}" and rule.size >= 65535


def test_a_judged_case_is_repeated_past_the_limit_of_an_offset(fails, monkeypatch):
    from opconform.harness.pytorch.cases import plan
    from opconform.harness.pytorch.judging import enlarging

    def kernel(x):
        out = x * 2
        out.view(-1)[1 << 23 :] = 0
        return out

    monkeypatch.setattr(enlarging, "_INT32", 1 << 23)
    monkeypatch.setitem(plan._RANDOM_CASES, "standard", 0)
    x = randn(64, 32).bfloat16()
    (failure,) = fails(kernel, lambda x: x * 2, x, effort="standard", LAYOUTS="contiguous")
    assert failure.scenario == "past_int32" and failure.elements < 1000


def test_what_is_kept_from_one_call_to_the_next_is_found(fails):
    cached, buffers = {}, {}

    def by_address(x):
        return cached.setdefault((x.data_ptr(), x.shape, x.stride()), (x, x * 2))[1].clone()

    def into_one_buffer(x):
        return torch.mul(x, 2, out=buffers.setdefault(x.shape, torch.empty(x.shape)))

    assert fails(by_address, lambda x: x * 2, randn(4, 8))[-1].clause.endswith(".stateless")
    assert fails(into_one_buffer, lambda x: x * 2, randn(4, 8))[-1].symptom == "result_changed"


def test_a_write_past_the_end_of_an_input_is_found(fails):
    import ctypes

    def kernel(x):
        ctypes.memset(x.data_ptr() + x.untyped_storage().nbytes(), 0, 4)
        return x * 2

    assert fails(kernel, lambda x: x * 2, randn(4, 8))[-1].symptom == "out_of_bounds"


def test_shapes_are_judged_as_the_example_is(passes, fails):
    def kernel(x):
        if x.shape == (5, 777):
            raise NotImplementedError
        return x * (3 if x.shape == (1, 999) else 2)

    example = kernel, lambda x: x * 2, randn(1, 8)
    results = passes(*example, shapes=[{"x_0": n, "x_1": 40} for n in (2, 3)], MAX_CASES=1)
    assert results.coverage[0].scenarios["asked_shape"] == 6
    assert fails(*example, shapes="x_1=999")[-1].symptom == "values"
    assert fails(*example, shapes="x_0=5 x_1=777")[-1].symptom == "raised"
    with pytest.raises(UsageError, match="'y_0' is no axis"):
        passes(*example, shapes="y_0=4")


def test_a_budget_cuts_the_last_cases_and_never_the_example(passes, fails):
    results = passes(torch.relu, torch.relu, randn(4, 8), BUDGET=1e-6)
    assert results.coverage[0].scenarios == {"example": 1}
    assert Reason.BUDGET in [gap.reason for gap in results.coverage[0].reasons]
    fails(torch.abs, torch.relu, randn(4, 8), BUDGET=1e-6)


def test_a_run_within_its_budget_repeats_exactly(passes):
    runs = [], []
    x = randn(4, 8)
    for seen in runs:
        passes(
            lambda x, seen=seen: seen.append((x.stride(), x.sum().item())) or x * 2,
            lambda x: x * 2,
            x,
        )
    assert runs[0] == runs[1] and len(set(runs[0])) > 80


TRITON = """
import torch
import triton
import triton.language as tl

@triton.autotune([triton.Config({"BLOCK": n}) for n in (64, 32, 16)], key=["n"])
@triton.jit
def total(x, out, n, BLOCK: tl.constexpr, LEAST: tl.constexpr):
    sums = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, max(BLOCK, LEAST)):
        at = start + tl.arange(0, BLOCK)
        sums += tl.load(x + at, at < n, 0.0)
    tl.store(out, tl.sum(sums))

def kernel(x, least):
    out = x.new_empty(())
    total[(1,)](x, out, len(x), LEAST=least)
    return out
"""


def test_every_configuration_of_an_autotuner_is_judged(shell):
    pytest.importorskip("triton")
    shell.write(
        "reference.py", "import torch\nf = lambda x: x.sum()\nf_inputs = lambda: torch.randn(128)"
    )
    constants = '\nLAYOUTS, MAX_CASES = "contiguous", 12\nf = lambda x: kernel(x, {})'
    shell.write("right.py", TRITON + constants.format(1))
    shell.write("wrong.py", TRITON + constants.format(32))
    arguments = "--spec", "reference.py", "--effort", "quick", "--jobs", "1", "--fail-fast"
    done = shell("run", "right.py", "wrong.py", *arguments, TRITON_INTERPRET="1")
    (failure,) = shell.results()["failures"]
    assert failure["impl"] == "wrong", done.stdout
    assert failure["condition"]["configuration"].startswith("total(BLOCK=16,")
    assert failure["condition"]["example"] == "passes"
    assert "PyTorch's own" not in done.stdout


def test_a_tiles_mean_does_not_pass_for_the_rows(fails):
    def reference(x):
        return 300 + x.float().mean(-1).to(x.dtype)

    failure = fails(lambda x: reference(x[:, :1024]), reference, torch.randn(4, 64).half())[-1]
    assert failure.case.tensors["x"].shape[1] > 1024


def test_a_flag_is_tried_though_it_leaves_some_rows_with_no_key(fails):
    def reference(scores, mask, causal):
        mask = mask.tril() if causal else mask
        return scores.masked_fill(~mask, -torch.inf).softmax(-1)

    def kernel(scores, mask, causal):
        return reference(scores, mask, False)

    failure = fails(kernel, reference, torch.randn(16, 16), torch.rand(16, 16) < 0.5, False)[-1]
    assert failure.condition.attributes == {"causal": "True"}
