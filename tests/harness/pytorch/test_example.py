"""The example is compared first, exactly as it was given."""

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

FEW = {"MAX_CASES": 8}


def test_a_kernel_that_is_wrong_only_at_the_examples_size_fails(fails):
    def kernel(a, b):
        return a[:, :-8] @ b[:-8] if min(*a.shape, b.shape[1]) >= 200 else a @ b

    (failure,) = fails(kernel, torch.matmul, torch.randn(210, 205), torch.randn(205, 220), **FEW)
    assert failure.condition.example == "fails"
    assert [each.shape for each in failure.case.tensors.values()] == [[200, 200], [200, 200]]


@pytest.mark.parametrize("error", [NotImplementedError, RuntimeError])
def test_a_kernel_that_raises_on_the_example_fails(fails, error):
    def kernel(x):
        if x.shape[1] > 32:
            raise error("too wide")
        return x.relu()

    (failure,) = fails(kernel, torch.relu, torch.randn(2, 64))
    assert (failure.symptom, failure.case.tensors["x"].shape) == ("raised", [1, 33])


def test_the_kernel_gets_the_examples_strides_offset_and_shared_memory(passes):
    seen = []

    def kernel(a, b):
        seen.append((a.stride(), b.storage_offset(), b.data_ptr() - a.data_ptr(), a.tag))
        return a + b

    a, b = torch.randn(6, 2, 5).permute(1, 2, 0)
    a.tag = "mine"
    passes(lambda a, b: a + b if seen else kernel(a, b), torch.add, a, b, **FEW)
    assert seen == [((1, 10), 5, 20, "mine")]


@pytest.mark.parametrize(
    ("reference", "value"),
    [
        (lambda x: x.nan_to_num(0.0), torch.nan),
        (lambda x: x.clamp(-9, 9), torch.inf),
        (lambda x: x.masked_fill(x > 50, -torch.inf), 99.0),
        (lambda x: x.masked_fill(x > 50, torch.nan), 99.0),
        (lambda x: x.masked_fill(x > 50, torch.finfo(x.dtype).min), 99.0),
        (lambda x: x.half().float(), 0.1),
    ],
)
def test_every_element_of_the_example_counts(passes, fails, reference, value):
    x = torch.randn(8, 16).half().float()
    x[5, 7] = value
    passes(reference, reference, x, **FEW)
    assert fails(torch.clone, reference, x, **FEW)[-1].condition.example == "fails"


@pytest.mark.parametrize("mask", [-1e4, -1e9, torch.finfo(torch.float32).min, -torch.inf])
def test_a_mask_in_a_result_hides_no_error_beside_it(fails, mask):
    def reference(x, factor=2.0):
        return x * factor + torch.full_like(x, mask).triu(1)

    failure = fails(lambda x: reference(x, 2.002), reference, torch.randn(16, 64), **FEW)[0]
    assert failure.condition.example == "fails"


def test_attention_without_its_finite_mask_fails(fails):
    def reference(q, k, v):
        future = torch.ones(len(q), len(k), dtype=torch.bool).triu(1)
        return (q @ k.T / 4).masked_fill(future, torch.finfo(q.dtype).min).softmax(-1) @ v

    def unmasked(q, k, v):
        return (q @ k.T / 4).softmax(-1) @ v

    assert fails(unmasked, reference, *torch.randn(3, 32, 16))[-1].condition.example == "fails"


def test_a_recurrence_is_followed_to_its_end(passes, fails):
    def scan(x, forgets_at=0):
        state, states = torch.zeros_like(x[0]), []
        for step, each in enumerate(x, 1):
            state = each + (0 if step == forgets_at else 0.5 * state)
            states.append(state)
        return torch.stack(states)

    x, only = torch.randn(1200, 2), {"sizes": "given", "MAX_CASES": 1}
    passes(lambda x: scan(x.double()).float(), lambda x: scan(x), x, **only)
    failure = fails(lambda x: scan(x, 1100), lambda x: scan(x), x, **only)[-1]
    assert failure.mismatch.worst.index[0] >= 1099


def test_a_keyword_of_the_reference_is_no_option(passes, fails):
    def reference(x, seed=0, out=None):
        return x + seed

    fails(lambda x, seed: x.clone(), reference, torch.randn(4), seed=3, **FEW)
    results = passes(lambda x, seed: seed + x, reference, torch.randn(4), seed=3, SEED=5, **FEW)
    assert results.runs[0].seed == 5


def test_two_modules_are_judged_with_their_own_weights(fails):
    layers = torch.nn.Linear(16, 8), torch.nn.Linear(16, 8)
    assert fails(*layers, torch.randn(4, 16))[-1].condition.example == "fails"


def autocast_product(a, b):
    with torch.autocast("cpu", torch.bfloat16):
        return a @ b.T


def write_rows(cache, new):
    cache[: len(new)] = new


def only_float32(a, b):
    assert a.dtype == torch.float32
    return a * torch.finfo(a.dtype).eps + b


def by_bits(a, b):
    return (a.view(torch.int32) & -(1 << 16)).view(torch.float32) * b


def rotated(a, b):
    turns = torch.polar(torch.ones_like(b[:, ::2]), b[:, ::2])
    return torch.view_as_real(torch.view_as_complex(a.contiguous().view(len(a), -1, 2)) * turns)


def half_written(a, b):
    out = torch.empty(2, *a.shape)
    out[0] = a * b
    return out[0], out.shape[0]


@pytest.mark.parametrize(
    "reference",
    [
        autocast_product,
        write_rows,
        only_float32,
        by_bits,
        rotated,
        half_written,
        lambda a, b: a[a > b.median().item()].square().sum(),
        lambda a, b: {"sum": a + b, "parts": [a * b, None]},
        lambda a, b: (a * 3).to(torch.float8_e4m3fn).float() * b,
        lambda a, b: (a * b, (a > 0).long() + (1 << 60)),
        lambda a, b: F.interpolate((a * b)[None, None], scale_factor=2, mode="bilinear"),
        lambda a, b: torch.fft.rfft(a).abs() + torch.lgamma(b.abs() + 1).sum(1, keepdim=True),
    ],
)
def test_whatever_pytorch_runs_is_a_reference(passes, fails, reference):
    def off(a, b):
        a = a.mul_(1) if reference is write_rows else a
        return reference(a if reference is write_rows else a * 1.25, b * 1.05)

    a, b = torch.randn(2, 8, 16)
    assert sum(passes(reference, reference, a, b, MAX_CASES=20).coverage[0].scenarios.values()) > 10
    assert fails(off, reference, a, b, sizes="given", **FEW)[-1].symptom == "values"


def test_lists_and_dictionaries_of_tensors_vary_too(fails):
    def reference(parts, options):
        return torch.cat(parts, 1) * options["scale"]

    def kernel(parts, options):
        return reference([parts[0], parts[1][:, :64]], options)

    parts, options = [torch.randn(4, 8), torch.randn(4, 12)], {"scale": torch.randn(4, 1)}
    (failure,) = fails(kernel, reference, parts, options)
    assert (failure.symptom, failure.case.tensors["parts_1"].shape) == ("shape", [1, 65])


def test_an_int64_is_compared_exactly(fails):
    large = torch.randint(1 << 60, 1 << 61, (8,))
    (failure,) = fails(lambda i: i + 2, lambda i: i + 1, large, **FEW)
    assert failure.mismatch.worst.got - failure.mismatch.worst.expected == 1


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        (lambda x: F.dropout(x, 0.1), r"test_example.py, line \d+ draws random numbers"),
        (lambda x: x * __import__("random").random(), "two runs of it give different results"),
        (
            lambda x: x @ x,
            r"fails on its own example, at .*test_example.py, line \d+: RuntimeError",
        ),
        (lambda x: None, "must return a tensor"),
    ],
)
def test_only_a_reference_with_no_one_result_is_refused(passes, reference, cause):
    from opconform.harness import UsageError

    with pytest.raises(UsageError, match=cause):
        passes(reference, reference, torch.randn(16, 32))


def test_an_argument_that_the_reference_only_prepares_need_not_change(passes, fails):
    def scaled(q, k):
        q *= 0.5
        return q @ k

    def updated(q, k):
        q += k
        return q @ k

    q, k = torch.randn(2, 8, 8).unbind()
    (coverage,) = passes(lambda q, k: (q * 0.5) @ k, scaled, q, k, **FEW).coverage
    assert any("q as scratch space" in gap for gap in coverage.gaps)
    assert fails(lambda q, k: (q + k) @ k, updated, q, k, **FEW)[-1].mismatch.output == "q"


def test_writing_to_an_empty_slice_loses_no_allowance(passes):
    def reference(x):
        out = torch.zeros_like(x)
        out[:] = x.softmax(-1) - 1 / x.shape[-1]
        out[:0] = x[:0]
        return out

    def kernel(x):
        return x.exp() / x.exp().sum(-1, keepdim=True) - 1 / x.shape[-1]

    passes(kernel, reference, torch.randn(64, 64), VALUES={"x": torch.tanh}, **FEW)


def test_a_compiled_reference_runs_uncompiled(passes):
    def refusing(graph, inputs):
        raise AssertionError("compiled")

    reference = torch.compile(lambda x: x.exp() - 1, backend=refusing)
    passes(lambda x: x.expm1(), reference, torch.randn(8, 16), **FEW)


def test_a_product_with_no_rows_loses_no_allowance(passes):
    def reference(x, w):
        return torch.cat([x[:0] @ w, x @ w]) - x.sum(1, keepdim=True)

    def kernel(x, w):
        return x.flip(1) @ w.flip(0) - x.sum(1, keepdim=True)

    passes(kernel, reference, torch.rand(8, 300), torch.ones(300, 4), MAX_CASES=1)
