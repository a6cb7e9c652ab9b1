"""Each adapter passes every argument to the right place: its results are the reference's."""

import importlib
from dataclasses import replace
from functools import partial
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

from opconform.harness.checks.problem import Problem
from opconform.harness.checks.values import core_parts
from opconform.harness.generate.compose import compose
from opconform.harness.generate.extents import Form
from opconform.harness.generate.outline import plain
from opconform.harness.model.structure import Scope
from opconform.harness.worker import arrays as kinds
from opconform.harness.worker import buffers
from opconform.reference.ops import DEFINITIONS
from opconform.spec.calling import parameters

# How many operators each offers, and how many cases of each it gets. JAX compiles for every one.
OFFERS = {
    "torch": (53, 4),
    "jax": (38, 1),
    "onnxruntime": (42, 4),
    "paddle": (44, 4),
    "numpy": (19, 4),
}


def adapter(library):
    pytest.importorskip(library)
    return importlib.import_module(f"opconform.impls.adapters.{library}_ops")


@pytest.mark.parametrize("library", OFFERS)
def test_an_adapter_shows_the_call_for_each_of_its_operators(library):
    module = adapter(library)
    assert set(module.CALLS) == {op for op in DEFINITIONS if hasattr(module, op)}
    assert len(module.CALLS) == OFFERS[library][0]


def test_a_call_is_read_from_the_source_and_a_composition_is_sent_no_invalid_call():
    module = adapter("torch")
    assert module.CALLS["elu"] == "F.elu(x, alpha)" and "elu" not in module.VALIDATES
    assert module.CALLS["swiglu"].startswith("composed") and module.VALIDATES["swiglu"] is False


def agreements(function, definition, arrays, count):
    """Whether the first output is right, on each of the first cases that the function takes."""
    whole, named = Scope.whole(definition.operator), parameters(function)
    scope = replace(whole, free=whole.free & set(named))
    for seed in range(4 * count):
        outline = plain(Form(least=2, most=4), "normal", optional=True)
        case = compose(scope, "float32", outline, Random(seed))
        if not count or not (problem := Problem(definition, case)).forward:
            continue
        given = {k: arrays.place(*buffers.filled(x)).tensor for k, x in case.inputs.items()}
        try:
            out = function(*map((case.attributes | given).get, named))
        except NotImplementedError:
            continue
        got, expected = out[0] if isinstance(out, tuple) else out, problem.forward.results[0]
        got = (arrays.read(got) if arrays.is_tensor(got) else np.asarray(got)).astype(float)
        within = np.abs(got.ravel() - expected.value) <= expected.bound
        parts = core_parts(problem, "forward", 0)
        yield got.shape == expected.shape and all(within[part].all() for part in parts)
        count -= 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("library", OFFERS)
def test_each_operator_gives_the_references_values(library):
    module, wrong = adapter(library), {}
    arrays = kinds.load(getattr(module, "ARRAYS", "numpy"), None)
    for name in (name for name in module.CALLS if DEFINITIONS[name].operator.library):
        try:
            found = list(
                agreements(getattr(module, name), DEFINITIONS[name], arrays, OFFERS[library][1])
            )
        except Exception as error:
            found = [False, repr(error)[:300]]
        if not (found and all(found)):
            wrong[name] = found
    assert not wrong, "\n".join(map(str, wrong.items()))


def test_pytorchs_precision_follows_its_flags_and_only_on_a_gpu(monkeypatch):
    module, torch = adapter("torch"), pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    assert module.PRECISION == {}
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    assert module.PRECISION == {"conv2d": "tf32"}
    allowing = SimpleNamespace(fp32_precision="tf32", allow_tf32=True)
    monkeypatch.setattr(torch.backends.cuda, "matmul", allowing)
    assert module.PRECISION["matmul"] == "tf32" and set(module.PRECISION) <= set(module.CALLS)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert module.PRECISION == {}


def test_pytorchs_adamw_takes_the_grouped_path_that_a_gpu_takes(monkeypatch):
    module, torch = adapter("torch"), pytest.importorskip("torch")
    attributes = 0.1, 3, 0.9, 0.99, 1e-8, 0.01
    plain = module.adamw(*torch.ones(4, 5), *attributes)
    monkeypatch.setattr(
        module.optimisers, "_adamw", partial(module.optimisers._adamw, foreach=True)
    )
    torch.testing.assert_close(module.adamw(*torch.ones(4, 5), *attributes), plain)


def test_pytorchs_soft_cap_passes_a_mask_of_the_datas_dtype(monkeypatch):
    module, torch = adapter("torch"), pytest.importorskip("torch")
    q = torch.ones(1, 2, 3, 4, dtype=torch.bfloat16)
    monkeypatch.setattr(module.attentions.F, "scaled_dot_product_attention", lambda *each: each[3])
    assert module.attention(q, q, q, None, True, None, None, 5.0).dtype == torch.bfloat16
