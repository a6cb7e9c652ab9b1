"""The library's formulas against PyTorch in float64, values and gradients, in both evaluators."""

from random import Random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from opconform.harness.checks.problem import Problem
from opconform.harness.generate.compose import compose
from opconform.harness.generate.extents import Form
from opconform.harness.generate.outline import plain
from opconform.harness.model.structure import Scope
from opconform.reference.dense import evaluate
from opconform.reference.ops import DEFINITIONS

CASES = 10


def attention(q, k, v, mask, causal, scale, window, softcap):
    allowed = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool)
    allowed = allowed.tril() if causal else allowed
    allowed = allowed.tril(window - 1).triu(1 - window) if window else allowed
    allowed = allowed if mask is None else allowed & mask
    if not softcap:
        return F.scaled_dot_product_attention(q, k, v, allowed, scale=scale, enable_gqa=True)
    k, v = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    capped = softcap * torch.tanh(q @ k.mT * (scale or q.shape[-1] ** -0.5) / softcap)
    return F.scaled_dot_product_attention(q * 0, k, v, capped.masked_fill(~allowed, -torch.inf))


def paged_attention(q, k_cache, v_cache, block_table, lengths, scale, window, softcap):
    def one(query, pages, length):
        tokens = (cache[pages].flatten(0, 1)[:length] for cache in (k_cache, v_cache))
        k, v = (each[-(window or length) :].transpose(0, 1)[None] for each in tokens)
        return attention(query[None, :, None], k, v, None, False, scale, None, softcap)[0, :, 0]

    return torch.stack(list(map(one, q, block_table, lengths)))


def rope(x, positions, frequencies, interleaved):
    turn = torch.exp(1j * positions[:, None, :, None] * frequencies.double())
    if interleaved:
        return torch.view_as_real(torch.complex(x[..., ::2], x[..., 1::2]) * turn).flatten(-2)
    turned = torch.complex(*x.chunk(2, -1)) * turn
    return torch.cat([turned.real, turned.imag], -1)


def batch_norm(x, running_mean, running_var, weight, bias, training, momentum, eps):
    out = F.batch_norm(x, running_mean, running_var, weight, bias, training, momentum, eps)
    return out, running_mean, running_var


def adamw(param, grad, exp_avg, exp_avg_sq, lr, step, beta1, beta2, eps, weight_decay):
    param.grad = grad
    optimiser = torch.optim.AdamW([param], lr, (beta1, beta2), eps, weight_decay)
    steps = torch.tensor(step - 1.0)
    optimiser.state[param] = {"step": steps, "exp_avg": exp_avg, "exp_avg_sq": exp_avg_sq}
    optimiser.step()
    return param, exp_avg, exp_avg_sq


def each_scale(x, scale, block_size):
    if scale.ndim < 2:
        return scale.reshape(-1, 1)
    return scale.repeat_interleave(block_size, 1)[:, : x.shape[1]]


def quantize(x, scale, dtype, block_size):
    ratio = x / each_scale(x, scale, block_size)
    if dtype == "int8":
        return ratio.round().clamp(-128, 127)
    largest = torch.finfo(getattr(torch, dtype)).max
    return ratio.clamp(-largest, largest).to(getattr(torch, dtype)).double()


def scaled_matmul(a, b, a_scale, b_scale, bias):
    return F.linear(a.double() * a_scale.reshape(-1, 1), (b.double() * b_scale).T, bias)


def reduction(function):
    return lambda x, axis, **rest: function(x, dim=axis, **rest)


def on_x(function):
    return lambda x, **rest: function(x, **rest)


PYTORCH = {
    **{
        name: on_x(getattr(F, name))
        for name in (
            "relu", "leaky_relu", "elu", "gelu", "silu", "sigmoid", "tanh", "softplus", "mish",
            "hardswish", "group_norm", "linear", "conv2d", "max_pool2d", "avg_pool2d", "kl_div",
            "mse_loss", "binary_cross_entropy_with_logits",
        )
    },
    **{
        name: reduction(getattr(torch, name))
        for name in (
            "softmax", "log_softmax", "logsumexp", "sum", "mean", "var", "amax", "argmax", "cumsum",
            "topk", "gather",
        )
    },
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "geglu": lambda gate, up, approximate: F.gelu(gate, approximate=approximate) * up,
    "rms_norm": lambda x, weight, eps: F.rms_norm(x, weight.shape, weight, eps),
    "layer_norm": lambda x, weight, bias, eps: F.layer_norm(x, weight.shape, weight, bias, eps),
    "add_rms_norm": lambda x, residual, weight, eps: (
        F.rms_norm(x + residual, weight.shape, weight, eps), x + residual
    ),
    "matmul": lambda a, b: a @ b,
    "cross_entropy": lambda logits, **rest: F.cross_entropy(logits, **rest),
    "embedding": lambda weight, indices, padding_idx: F.embedding(indices, weight, padding_idx),
    "scatter_add": lambda x, index, source, axis: x.scatter_add(axis, index, source),
    "dequantize": lambda x, scale, block_size: x * each_scale(x, scale, block_size),
    **{
        function.__name__: function
        for function in (
            attention, paged_attention, rope, batch_norm, adamw, quantize, scaled_matmul
        )
    },
}  # fmt: skip

LIBRARY = [name for name, definition in DEFINITIONS.items() if definition.operator.library]


def by_pytorch(op, case):
    """The outputs and then the gradients, by name."""
    tensors = {name: torch.tensor(array.values) for name, array in case.tensors.items()}
    wrt = {name: tensors[name].requires_grad_() for name in op.differentiable if name in tensors}
    inputs = {input.name: tensors.get(input.name) for input in op.inputs}
    results = PYTORCH[op.name](**inputs, **case.attributes)
    results = results if isinstance(results, tuple) else (results,)
    found = dict(zip((output.name for output in op.outputs), results, strict=True))
    if wrt:
        loss = sum((found[name] * tensors[grad]).sum() for name, grad in op.cotangents.items())
        found |= zip(wrt, torch.autograd.grad(loss, list(wrt.values())), strict=True)
    return {name: value.detach().double().numpy() for name, value in found.items()}


def cases(op):
    for seed in range(CASES):
        outline = plain(Form(least=1 + seed % 2, most=4), "normal", binades=seed % 3)
        yield compose(Scope.whole(op), "float64", outline, Random(seed))


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides", "ignore:var.*degrees of freedom")
@pytest.mark.parametrize("name", LIBRARY)
def test_values_and_gradients_are_pytorchs(name):
    definition, compared = DEFINITIONS[name], 0
    op = definition.operator
    for case in cases(op):
        problem = Problem(definition, case)
        if not problem.forward:
            continue
        truth = by_pytorch(op, case)
        inputs, cotangents = (
            {key: array.values for key, array in each.items()}
            for each in (case.inputs, case.cotangents)
        )
        outputs, dense = evaluate(definition, inputs, case.attributes, cotangents)
        dense |= zip((output.name for output in op.outputs), outputs, strict=True)
        gradients = problem.gradient.results if problem.gradient else ()
        results = {each.name: each for each in (*problem.forward.results, *gradients) if each}
        judged = []
        for key, expected in results.items():
            assert expected.shape == truth[key].shape, (key, case)
            judged.append(known := np.isfinite(expected.bound))
            for value in (expected.value, dense[key].ravel()):
                close = np.isclose(value, truth[key].ravel(), 1e-9, 1e-11, equal_nan=True)
                assert close[known].all(), (key, case)
        compared += results.keys() == truth.keys() and all(each.all() for each in judged)
    assert compared >= CASES // 2
