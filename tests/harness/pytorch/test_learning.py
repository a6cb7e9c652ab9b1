"""What is learnt from one example: which sizes vary together, and what its tensors are for."""

import inspect
import math

import pytest

torch = pytest.importorskip("torch")
F, randn = torch.nn.functional, torch.randn


def learnt(function, *example, mode="varied"):
    from opconform.harness.pytorch.calls import Call
    from opconform.harness.pytorch.learning.signature import Signature
    from opconform.harness.pytorch.reference import Reference

    names = tuple(inspect.signature(function).parameters)
    call = Call.of(dict(zip(names, example, strict=True)), names)
    return Signature(Reference("f", lambda call: call.applied(function), [call]), call, mode)


def groups(signature):
    return {" ".join(sorted(each.members)) for each in signature.space.dimensions}


def test_sizes_that_are_equal_by_chance_vary_apart():
    example = lambda a, b: a @ b, randn(64, 64), randn(64, 64)
    assert groups(learnt(*example)) == {"a_0", "a_1 b_0", "b_1"}
    assert groups(learnt(*example, mode="tied")) == {"a_0 a_1 b_0 b_1"}
    assert not groups(learnt(*example, mode="given"))


def test_queries_and_keys_vary_apart_and_sizes_that_never_meet_do_not():
    attention = learnt(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v), *randn(3, 2, 3, 32, 8)
    )
    assert groups(attention) == {"k_0 q_0 v_0", "k_1 q_1 v_1", "q_2", "k_2 v_2", "k_3 q_3 v_3"}
    rope = learnt(lambda q, k, c: (q * c, k * c), randn(4, 24), randn(4, 24), randn(24))
    assert groups(rope) == {"k_0 q_0", "c_0 k_1 q_1"}


@pytest.mark.parametrize("heads", [(8, 2), (32, 8)])
def test_query_heads_are_any_multiple_of_key_heads(heads):
    def attention(q, k):
        return F.scaled_dot_product_attention(q, k, k, enable_gqa=True)

    space = learnt(attention, randn(3, heads[0], 20, 16), randn(3, heads[1], 24, 16)).space
    sizes = space.resized(space.base, space.dimension_of("k_1"), 3)
    sizes = space.resized(sizes, space.dimension_of("q_1"), 14)
    assert (sizes["q_1"], sizes["k_1"]) == (15, 3)


def test_a_table_that_the_reference_slices_keeps_its_proportion():
    def scaled(x, scales):
        return x * scales.repeat_interleave(128)[: len(x)]

    (dimension,) = learnt(scaled, randn(4096), randn(32)).space.dimensions
    assert (dimension.members, dimension.step) == (("x_0", "scales_0"), 128)


def test_a_product_of_sizes_follows_both():
    space = learnt(lambda x, y: x.flatten(1) + y, randn(3, 4, 32), randn(3, 128)).space
    sizes = space.resized(space.base, space.dimension_of("x_1"), 5)
    assert space.resized(sizes, space.dimension_of("x_2"), 7)["y_1"] == 35


def test_a_size_that_cannot_vary_is_held():
    assert learnt(lambda x: F.layer_norm(x, (96,)), randn(4, 96)).space.held == ["x_1"]


def test_a_probe_is_stopped_before_it_takes_the_square_of_a_long_axis():
    from opconform.harness.pytorch.cases.fitting import LONG

    signature = learnt(lambda x: (x[:, None] - x).abs().sum(1), randn(64))
    assert signature.affords({"x_0": 512}, LONG) is True
    assert signature.affords({"x_0": 1 << 20}, LONG) is False  # It would take 4 TB.


def test_values_leave_the_examples_range_as_far_as_the_reference_is_finite():
    reals = learnt(lambda x, y, z: x.relu() + y.log() + z.atanh(), *torch.rand(3, 4, 8)).reals
    domains = [each.domain for each in reals.values()]
    assert domains == [(-math.inf, math.inf), (0.0, math.inf), (-1.0, 1.0)]


def test_only_what_reaches_a_softmax_may_be_masked():
    reals = learnt(lambda x, bias, after: (x * 2 + bias).softmax(1) + after, *randn(3, 4, 8)).reals
    assert [each.maskable for each in reals.values()] == [True, True, False]


@pytest.mark.parametrize(
    ("example", "kept"),
    [
        (randn(8, 8).repeat(1, 2), "equal halves"),
        (F.normalize(randn(8, 16)), "unit rows"),
        (randn(8, 16).softmax(1), "probabilities"),
        (randn(8, 8).tril(), "lower triangular"),
    ],
)
def test_a_property_of_the_examples_values_is_kept(example, kept):
    assert learnt(lambda x: x * 2, example).reals["x"].properties == (kept,)


def test_pages_and_lengths_get_their_limits():
    def paged(cache, table, lengths):
        rows = zip(table, lengths.tolist(), strict=True)
        return torch.stack([cache[pages].flatten()[:length].sum() for pages, length in rows])

    table, lengths = torch.randperm(40)[:15].view(3, 5), torch.tensor([7, 40, 18])
    table, lengths = learnt(paged, randn(40, 8), table, lengths).integers.values()
    assert (table.role, table.limit, table.distinct) == ("index", ("cache_0",), "if possible")
    assert (lengths.role, set(lengths.limit)) == ("length", {"cache_1", "table_1"})


def test_offsets_counts_and_the_longest_length_are_recognised():
    def segments(x, offsets, counts, longest):
        parts = x.tensor_split(offsets[1:-1].tolist()), x.split(counts.tolist())
        return tuple(torch.stack([each.sum() for each in own]) for own in parts)

    signature = learnt(
        segments, randn(50), torch.tensor([0, 7, 30, 50]), torch.tensor([20, 30]), 23
    )
    roles = [(x.role, x.limit, x.cumulative) for x in signature.integers.values()]
    assert roles == [("segments", ("x_0",), True), ("segments", ("x_0",), False)]
    assert signature.longest == {"longest": "offsets"}


def test_a_label_gets_the_marker_that_the_reference_looks_for():
    labels = learnt(lambda x, y: F.cross_entropy(x, y), randn(6, 50), torch.randint(50, (6,)))
    assert labels.integers["y"].markers == (-100,)
    rows = learnt(lambda x, y: x[y], randn(50, 4), torch.randint(50, (6,)))
    assert rows.integers["y"].markers == ()


def test_scalars_vary_where_they_change_the_result():
    def function(x, dim, eps, flip, unused):
        return (x * (1 - 2 * flip) + eps).sum(dim)

    settings = learnt(function, randn(4, 8), 1, 1e-6, False, 3.0).settings
    assert settings == {"dim": [0], "eps": [0.125], "flip": [True]}


def test_a_loss_is_judged_at_other_sizes(fails):
    def kernel(x):
        return x[: len(x) // 32 * 32 or None].sum()

    assert fails(kernel, torch.sum, torch.randn(64))[-1].case.tensors["x"].shape == [33]


@pytest.mark.parametrize("is_logarithm", [True, False])
def test_a_decay_keeps_its_range(passes, is_logarithm):
    seen = []

    def reference(x, gate):
        state = torch.zeros_like(x[0])
        for step, own in zip(x, gate, strict=True):
            state = state * (own.exp() if is_logarithm else own) + step
        return state

    def kernel(x, gate):
        seen.append(gate.exp() if is_logarithm else gate.clone())
        return reference(x, gate)

    gate = torch.randn(24, 8).sigmoid()
    passes(
        kernel, reference, torch.randn(24, 8), gate.log() if is_logarithm else gate, MAX_CASES=20
    )
    assert len(seen) > 15 and all(0 <= each.min() <= each.max() <= 1 for each in seen)


def test_data_that_only_happens_to_be_positive_gets_both_signs(fails):
    assert fails(torch.clone, torch.relu, torch.rand(8, 16))[-1].condition.outside == ["arg0"]


def test_a_window_that_is_off_in_the_example_is_tried(fails):
    def reference(x, window):
        return x.tril().triu(1 - window) if window > 0 else x.tril()

    failure = fails(lambda x, window: x.tril(), reference, torch.randn(16, 16), 0)[-1]
    assert list(failure.condition.attributes) == ["window"]


def test_infinities_of_two_inputs_meet(fails):
    def kernel(a, b):
        top = torch.maximum(a, b)
        return top + ((a - top).exp() + (b - top).exp()).log()

    a, b = torch.randn(2, 8, 16).unbind()
    a[0], b[1] = -torch.inf, -torch.inf

    def reference(a, b):
        return torch.logaddexp(a, b).clamp(min=-50.0)

    assert fails(lambda a, b: kernel(a, b).clamp(min=-50.0), reference, a, b)[-1].got == "nan"


def test_expert_numbers_stay_under_the_number_of_experts(passes):
    def reference(ids, other, weights):
        return sum((ids == at) * weights[at] for at in range(len(weights))) + other.sum()

    def kernel(ids, other, weights):
        return weights[ids] + other.sum()

    example = torch.randint(6, (20,)), torch.randn(48), torch.randn(6)
    passes(kernel, reference, *example, MAX_CASES=60)
