"""What the tracer learns from one example: which calls are valid, and what may vary."""

import math
from fractions import Fraction
from random import Random

import pytest

from opconform.harness.generate.compose import compose
from opconform.harness.generate.extents import Form
from opconform.harness.generate.outline import plain
from opconform.harness.model.structure import Scope
from opconform.harness.tracing import client
from opconform.harness.tracing.declaration import defined
from opconform.harness.tracing.dimensions import UNBOUNDED
from opconform.harness.tracing.outline import Span


def spec(function, example):
    return f"f = {function}\ndef f_inputs():\n    return {example}\n"


def shapes(outline):
    return {each.name: " ".join(map(str, each.patterns[0])) for each in outline.tensors}


def spans(outline):
    return {each.name: each.span for each in outline.tensors}


def test_sizes_that_are_equal_by_chance_vary_apart(learn):
    text = spec("lambda a, b: a @ b", "randn(64, 64), randn(64, 64)")
    assert shapes(learn(text)) == {"a": "a_0 a_1", "b": "a_1 b_1"}
    assert shapes(learn(text, "tied")) == {"a": "a_0 a_0", "b": "a_0 a_0"}
    assert shapes(learn(text, "given")) == {"a": "64 64", "b": "64 64"}


def test_given_sizes_are_those_of_every_example(learn):
    outline = learn(spec("lambda x: x.exp()", "iter([randn(4, 64), randn(4, 96)])"), "given")
    assert (shapes(outline), outline.sizes) == ({"x": "4 x_1"}, {"x_1": (64, 96)})
    assert outline.gaps == ("judged only at the examples' sizes",)


def test_a_size_that_cannot_vary_is_a_gap(learn):
    outline = learn(spec("lambda x: F.layer_norm(x, (96,))", "randn(4, 96)"))
    assert outline.gaps == ("judged only at x_1 = 96, which could not be varied",)


def test_a_size_keeps_to_the_steps_and_limits_of_the_reference(learn):
    function = "lambda x: F.max_pool1d(x.unflatten(0, (-1, 8)), 5)"
    assert learn(spec(function, "randn(32, 40)")).sizes == {
        "x_0": range(8, UNBOUNDED, 8),
        "x_1": range(5, UNBOUNDED),
    }


def test_a_size_that_is_half_another_follows_it(learn):
    outline = learn(spec("lambda x, w: F.glu(x) * w", "randn(6, 64), randn(32)"))
    assert outline.ratios == {"w_0": ("x_1", Fraction(1, 2))}
    assert outline.sizes["x_1"] == range(2, UNBOUNDED, 2)


@pytest.mark.parametrize("heads", [(4, 2), (32, 8)])
def test_query_heads_are_any_multiple_of_key_heads(learn, heads):
    function = "lambda q, k: F.scaled_dot_product_attention(q, k, k, enable_gqa=True)"
    outline = learn(spec(function, "randn(3, {}, 20, 16), randn(3, {}, 24, 16)".format(*heads)))
    assert outline.multiples == {"q_1": "k_1"}


def test_an_optional_tensor_and_a_second_rank_come_from_further_examples(learn):
    examples = "iter([(randn(4, 8),), (randn(2, 4, 8), randn(8))])"
    x, bias = learn(spec("lambda x, bias=None: x if bias is None else x + bias", examples)).tensors
    assert [len(each) for each in x.patterns] == [2, 3]
    assert bias.optional and not x.optional


def test_examples_in_the_unit_interval_do_not_stand_for_all_inputs(learn):
    function = "lambda x, y, z: x.relu() + y.log() + z.atanh()"
    assert spans(learn(spec(function, "rand(4, 8), rand(4, 8), rand(4, 8)"))) == {
        "x": Span(),
        "y": Span(0.0, math.inf),
        "z": Span(-1.0, 1.0),
    }


def test_labels_keep_their_marker_and_logits_may_be_masked(learn):
    text = spec("lambda x, y: F.cross_entropy(x, y)", "randn(3, 50), torch.tensor([7, -100, 2])")
    logits, labels = learn(text).tensors
    assert logits.maskable and logits.differentiable
    assert labels.span.markers == (-100,) and not labels.differentiable


def test_scalars_vary_where_they_change_the_result(learn):
    function = (
        "lambda x, dim=1, eps=1e-6, flip=False, unused=3.0: (x * (1 - 2 * flip) + eps).sum(dim)"
    )
    scalars = learn(spec(function, "randn(4, 8)")).scalars
    assert {0, 1} <= set(scalars["dim"])
    assert scalars["eps"] == (1e-6, 0.125)
    assert (scalars["flip"], scalars["unused"]) == ((False, True), (3.0,))


@pytest.mark.parametrize(
    "example",
    ["rand(1 << 20, 1 << 20).cuda()", "torch.eye(1 << 20)", "rand(1 << 20, 1) * rand(1 << 20)"],
)
def test_an_example_of_terabytes_is_never_allocated(learn, example):
    outline = learn(spec("lambda x: x.softmax(1)", example))
    assert shapes(outline) == {"x": "x_0 x_1"}
    assert outline.gaps == ("judged at smaller sizes than the example's",)


def test_a_modules_sizes_follow_its_constructor_and_its_settings_stay(learn):
    outline = learn("""
        class Model(nn.Module):
            def __init__(self, into, out, size, stride, groups, bias_shape):
                super().__init__()
                self.conv = nn.Conv1d(into, out, size, stride)
                self.norm = nn.GroupNorm(groups, out, affine=False)
                self.bias = nn.Parameter(randn(bias_shape))

            def forward(self, x):
                return self.norm(self.conv(x)) + self.bias

        def get_inputs():
            return [rand(4096, 3, 1 << 20)]

        def get_init_inputs():
            return [3, 64, 3, 2, 8, (64, 1)]
    """)
    assert shapes(outline) == {
        "x": "x_0 x_1 x_2",
        "bias": "bias_0 1",
        "conv_weight": "bias_0 x_1 3",
        "conv_bias": "bias_0",
    }
    given = {"x": (2, 5, 9), "bias": (16, 1), "conv_weight": (16, 5, 3), "conv_bias": (16,)}
    assert outline.construction.numbers_for(given) == (5, 16, 3, 2, 8, 16, 1)


def test_a_long_axis_that_a_model_enlarges_gives_no_case(service, spec_of, monkeypatch):
    monkeypatch.setattr(client, "ask", service.answer)
    file = spec_of(spec("lambda x: x.repeat(8)", "randn(4)"))
    scope = Scope.whole(defined(file, service.answer(file, None)[0]).operator)
    short, long = (plain(Form(1, (length,))) for length in (1 << 10, 1 << 20))
    assert compose(scope, "float32", short, Random(0))
    assert compose(scope, "float32", long, Random(0)) is None
