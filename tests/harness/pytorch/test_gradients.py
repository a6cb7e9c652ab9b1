"""Gradients follow the example."""

import pytest

from opconform.harness import UsageError
from opconform.reports.reasons import Reason

torch = pytest.importorskip("torch")

FEW = {"MAX_CASES": 16}


def function_of(forward, backward):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, *inputs):
            context.save_for_backward(*inputs)
            return forward(context, *inputs)

        @staticmethod
        def backward(context, gradient):
            return backward(context, gradient, *context.saved_tensors)

    return Function.apply


def reasons(results):
    return [gap.reason for gap in results.coverage[0].reasons]


def test_an_input_is_owed_a_gradient_only_if_it_requires_one(passes, fails):
    kernel = function_of(lambda _, x, w: x * w, lambda _, g, x, w: (g * w, None))
    x, w = torch.randn(4, 8, requires_grad=True), torch.randn(4, 8)
    assert not reasons(passes(kernel, torch.mul, x, w, **FEW))
    (failure,) = fails(kernel, lambda x, w: x * w, x, w.requires_grad_(), **FEW)
    assert failure.summary == "w requires a gradient, and got none."


def test_with_no_such_input_no_gradient_is_judged_unless_asked_for(passes, fails):
    kernel = function_of(lambda _, x: x * x, lambda _, g, x: g * x)
    results = passes(kernel, torch.square, torch.randn(8), **FEW)
    assert reasons(results) == [Reason.NO_INPUT_REQUIRES_GRAD]
    assert fails(kernel, torch.square, torch.randn(8), GRADIENTS=True)[-1].check == "gradients"


def test_a_result_outside_the_graph_is_forward_only(passes):
    x = torch.randn(8, requires_grad=True)
    arguments = lambda x: x.detach() * 2, lambda x: x * 2, x
    assert reasons(passes(*arguments, **FEW)) == [Reason.OUTSIDE_AUTOGRAD]
    with pytest.raises(UsageError, match="no gradient was compared"):
        passes(*arguments, GRADIENTS=True, **FEW)


def test_the_forward_value_under_autograd_is_compared(fails):
    def forward(context, x):
        return x * (3 if context.needs_input_grad[0] else 2)

    kernel = function_of(forward, lambda _, g, x: g * 2)
    assert fails(kernel, lambda x: x * 2, torch.randn(8, requires_grad=True))[-1].check == "values"


def test_one_input_alone_may_require_a_gradient(fails):
    def backward(context, g, x, w):
        return (g * w, g * x) if context.needs_input_grad[0] else (None, None)

    x, w = torch.randn(2, 4, 8, requires_grad=True).unbind()
    (failure,) = fails(function_of(lambda _, x, w: x * w, backward), lambda x, w: x * w, x, w)
    assert failure.case.wrt == ["w"]


def test_an_expanded_gradient_is_sent_whatever_layouts_says(fails):
    kernel = function_of(lambda _, x: x * 2, lambda _, g, x: g * (2 if any(g.stride()) else 1))
    x = torch.randn(4, 8, requires_grad=True)
    (failure,) = fails(kernel, lambda x: x * 2, x, LAYOUTS="contiguous")
    assert (failure.condition.layouts, failure.remedy) == (["out_grad"], None)


def test_a_gradient_that_is_written_over_is_named(passes, fails):
    kernel = function_of(
        lambda _, x: x * 2, lambda _, g, x: g.mul_(2) if g.is_contiguous() else g * 2
    )
    arguments = kernel, lambda x: x * 2, torch.randn(4, 8, requires_grad=True)
    assert fails(*arguments)[-1].hint == 'OVERWRITES = ("out_grad",)'
    passes(*arguments, OVERWRITES=("out_grad",), **FEW)


@pytest.mark.parametrize("is_right", [True, False])
def test_a_modules_weights_are_judged_behind_a_backward_function(passes, fails, is_right):
    product = function_of(
        lambda _, x, w: x @ w.T, lambda _, g, x, w: (g @ w, g.T @ x * (1 if is_right else 0.5))
    )

    class Mine(torch.nn.Linear):
        def forward(self, x):
            return product(x, self.weight)

    mine, plain = (torch.nn.Sequential(each(16, 8, False)) for each in (Mine, torch.nn.Linear))
    mine.load_state_dict(plain.state_dict())
    if is_right:
        assert not reasons(passes(mine, plain, torch.randn(4, 16), **FEW))
    else:
        assert fails(mine, plain, torch.randn(4, 16))[-1].mismatch.output == "_0_weight"
    assert mine[0].weight.grad is None
