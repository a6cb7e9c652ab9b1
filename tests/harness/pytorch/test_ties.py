"""A right kernel may take the other side of a decision near a tie. A wrong one is still found."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

SOME = {"MAX_CASES": 25, "MAX_ELEMENTS": 1 << 15}


def wide(function):
    """The same steps in float64, which decides near a tie as no other dtype does."""

    def kernel(*tensors):
        results = function(*(each.double() for each in tensors))
        results = results if isinstance(results, tuple) else (results,)
        return tuple(x.to(tensors[0].dtype) if x.is_floating_point() else x for x in results)

    return kernel


def experts(x, gate, weights, top=2):
    shares, chosen = (x @ gate).softmax(-1).topk(top)
    return torch.einsum("tk,ti,tkio->to", shares, x, weights[chosen])


def routed(x, gate):
    return tuple((x @ gate).softmax(-1).topk(2))


def quantised(x):
    return (x / x.abs().amax(1, keepdim=True) * 127).round().to(torch.int8)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_experts_near_a_tie_may_swap_but_not_be_dropped(passes, fails, dtype):
    example = [torch.randn(shape).to(dtype) / 3 for shape in ((600, 16), (16, 8), (8, 16, 12))]

    def reference(x, gate, weights):
        return experts(x, gate, weights)

    def first_only(x, gate, weights):
        return experts(x, gate, weights, 1)

    passes(wide(reference), reference, *example, **SOME)
    assert fails(first_only, reference, *example, sizes="given")[-1].condition.example == "fails"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_indices_near_a_tie_may_swap(passes, dtype):
    passes(
        wide(routed),
        routed,
        torch.randn(500, 16).to(dtype),
        torch.randn(16, 32).to(dtype) / 8,
        **SOME,
    )


def last_of_equals(x):
    values, indices = x.flip(1).sort(dim=1, descending=True, stable=True)
    return values[:, :3], x.shape[1] - 1 - indices[:, :3]


def test_exact_ties_may_go_either_way(passes):
    passes(last_of_equals, lambda x: x.topk(3), torch.randn(32, 16).round(), **SOME)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda indices: indices[:, :1].expand(-1, 3).clone(),
        lambda indices: (indices + 1) % 16,
        lambda indices: indices + 16,
    ],
)
def test_among_ties_indices_must_still_be_distinct_and_as_good(fails, spoil):
    def kernel(x):
        values, indices = x.topk(3)
        return values, spoil(indices)

    x = torch.randint(2, (32, 16)).float()
    failure = fails(kernel, lambda x: x.topk(3), x, sizes="given", MAX_CASES=1)[-1]
    assert (failure.mismatch.output, failure.condition.example) == ("out1", "fails")


def test_an_unsorted_top_k_may_come_in_any_order_that_keeps_its_pairs(passes, fails):
    def reference(x):
        return x.topk(4, sorted=False)

    def rising(x):
        return tuple(each.flip(1) for each in x.topk(4))

    passes(rising, reference, torch.randn(16, 32), **SOME)
    fails(lambda x: (x.topk(4).values, rising(x)[1]), reference, torch.randn(16, 32), **SOME)


def test_a_quantiser_may_round_a_half_either_way_but_not_truncate(passes, fails):
    def by_reciprocal(x):
        return x * (127 / x.abs().amax(1, keepdim=True))

    x = torch.randn(256, 512).bfloat16().float()
    passes(lambda x: by_reciprocal(x).round().to(torch.int8), quantised, x, **SOME)
    fails(lambda x: by_reciprocal(x).to(torch.int8), quantised, x, sizes="given", MAX_CASES=1)


def test_a_gradient_at_a_kink_may_take_either_side(passes):
    x = torch.randn(8, 16).round().requires_grad_()
    passes(lambda x: torch.where(x >= 0, x, 0.0), torch.relu, x, **SOME)
    passes(lambda x: x.max(1).values, lambda x: x.amax(1), x, **SOME)


def test_a_row_whose_keys_are_all_hidden_is_left_open(passes):
    def reference(x, seen):
        hidden = ~seen | torch.ones_like(seen).triu(1)
        return x.masked_fill(hidden, torch.finfo(x.dtype).min).softmax(1)

    def zeros_there(x, seen):
        return (
            x.masked_fill(~seen | torch.ones_like(seen).triu(1), -torch.inf).softmax(1).nan_to_num()
        )

    seen = (torch.rand(16, 16) > 0.3).index_fill(1, torch.tensor(0), True)
    passes(zeros_there, reference, torch.randn(16, 16), seen, MAX_CASES=40)


def test_a_threshold_need_not_be_rounded_to_the_tensors_dtype(passes):
    def reference(x):
        return torch.where(x > 0.1, 1.0, x)

    x = torch.randn(8, 64).bfloat16()
    x[3, 5] = 0.1
    assert reference(x.float())[3, 5] != reference(x)[3, 5]
    passes(lambda x: reference(x.float()).bfloat16(), reference, x, MAX_CASES=2)


def test_a_tie_between_groups_may_change_several_experts(passes):
    def router(x, flipped=False):
        groups = x.unflatten(1, (2, -1))
        best = groups.amax(-1)
        first = (best[:, 0] > best[:, 1]) if flipped else best.argmax(1) == 0
        hidden = torch.stack([~first, first], 1)[..., None]
        return groups.masked_fill(hidden, -torch.inf).flatten(1).topk(3, sorted=False).indices

    x = torch.randn(32, 16)
    x[:, 0] = x[:, 8] = 9.0
    passes(lambda x: router(x, True), router, x, sizes="given", MAX_CASES=1)
