"""A function that autograd cannot follow has no gradient. A backward that raises is wrong."""

import pytest

from opconform.harness import passed
from opconform.reports import terminal

TORCH = "import numpy as np, torch\nARRAYS, MAX_CASES, MAX_ELEMENTS = 'torch', 12, 200\n"
PADDLE = "import numpy as np, paddle\nARRAYS, MAX_CASES, MAX_ELEMENTS = 'paddle', 12, 200\n"
JAX = "import jax, jax.numpy as jnp\nARRAYS, MAX_CASES, MAX_ELEMENTS = 'jax', 4, 200\n"

CUSTOM_OP = """
@torch.library.custom_op("tests::{0}", mutates_args=())
def _sizes(x: torch.Tensor) -> torch.Tensor:
    return x.abs()
def l1_norm(x): return _sizes(x).sum()
"""
FUNCTION = """
class Sizes(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.abs())
    backward = staticmethod(lambda context, gradient: {0})
def l1_norm(x): return Sizes.apply(x).sum()
"""
UNFOLLOWED = {
    "out": TORCH + "def l1_norm(x): return torch.abs(x, out=torch.empty_like(x)).sum()",
    "dlpack": TORCH + "def l1_norm(x): return torch.tensor(abs(np.from_dlpack(x)).sum())",
    "raw pointer": TORCH + "def l1_norm(x): return x.detach().abs().sum()",
    "its own words": TORCH + "def l1_norm(x):\n assert not x.requires_grad\n return x.abs().sum()",
    "custom operator": TORCH + CUSTOM_OP.format("forward_only"),
    "one input": TORCH + "def mse_loss(x, target): return ((x.detach() - target) ** 2).mean()",
    "paddle": PADDLE + "def l1_norm(x): return paddle.to_tensor(abs(x.numpy()).sum())",
    "paddle, one input": PADDLE + "def dist(x, y): return ((x.detach() - y) ** 2).sum().sqrt()",
    "callback": JAX
    + "def l1_norm(x): return jax.pure_callback(abs, jax.ShapeDtypeStruct(x.shape, x.dtype), x)"
    + ".sum()",
    "pallas": JAX
    + """
from jax.experimental.pallas import pallas_call
def _sizes(x, out): out[...] = abs(x[...])
def l1_norm(x):
    flat = jnp.append(x, jnp.zeros(1, x.dtype))
    return pallas_call(_sizes, out_shape=flat, interpret=True)(flat).sum()
""",
}
# Each raises with the words of an error that would mean no gradient, had autograd raised it.
RAISE = "\ndef refuse(*_): raise RuntimeError('does not require grad and does not have a grad_fn')"
BROKEN = {
    "function": TORCH + FUNCTION.format("refuse()") + RAISE,
    "function that drops it": TORCH + FUNCTION.format("None"),
    "custom operator": TORCH
    + CUSTOM_OP.format("broken")
    + RAISE
    + "\n_sizes.register_autograd(refuse)",
    "paddle": PADDLE
    + FUNCTION.format("refuse()").replace("torch.autograd.Function", "paddle.autograd.PyLayer")
    + RAISE,
    "custom_vjp": JAX
    + RAISE
    + """
_sizes = jax.custom_vjp(lambda x: abs(x))
_sizes.defvjp(lambda x: (abs(x), x), refuse)
def l1_norm(x): return _sizes(x).sum()
""",
}


@pytest.fixture
def judged(check_here):
    def judged(source):
        pytest.importorskip(source.partition("= '")[2].partition("'")[0])
        return check_here(source, checks=["values", "gradients"])

    return judged


@pytest.mark.parametrize("name", UNFOLLOWED)
def test_a_function_that_autograd_cannot_follow_passes_with_a_gap(judged, name):
    results = judged(UNFOLLOWED[name])
    assert passed(results), [failure.summary for failure in results.failures]
    assert "autograd cannot follow it" in " ".join(terminal.summary(results, color=False).split())


@pytest.mark.parametrize("name", BROKEN)
def test_a_backward_function_that_exists_and_goes_wrong_fails(judged, name):
    failed = {each.check for each in judged(BROKEN[name]).failures if each.level == "core"}
    assert failed == {"gradients"}


def test_autograd_is_not_asked_for_a_gradient_that_is_declared_absent(judged):
    results = judged(BROKEN["function"] + "\nl1_norm_grad = None")
    assert passed(results)
    assert "l1_norm_grad = None" in results.implementations[0].declarations["l1_norm"]
