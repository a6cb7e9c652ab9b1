"""A function under torch.compile is judged compiled, or the verdict says that it was not."""

import sys

import numpy as np
import pytest

from opconform.harness import passed
from opconform.harness.model import sources
from opconform.harness.model.case import Array, Case
from opconform.harness.model.protocol import Load, Request
from opconform.harness.worker import torch_compile
from opconform.harness.worker.local import LocalWorker

torch = pytest.importorskip("torch")

# Compiled, it gives 1, and eagerly 0.
TELLS = """
import torch
ARRAYS = "torch"
@torch.compile(backend="eager", dynamic=False, fullgraph={fullgraph})
def l1_norm(x):
    if x.ndim == 2:
        {on_a_matrix}
    return x.sum() * 0 + torch.compiler.is_compiling()
"""


@pytest.fixture(autouse=True)
def fresh_dynamo(monkeypatch):
    monkeypatch.setattr(torch_compile, "_RECOMPILATIONS", 2)
    monkeypatch.setattr(sys, "path", [*sys.path])
    torch._dynamo.reset()
    with torch._dynamo.config.patch({torch_compile.limit_name(torch._dynamo.config): 2}):
        yield


def replies(shell, shapes, on_a_matrix="pass", fullgraph=False):
    path = shell.write("compiled.py", TELLS.format(on_a_matrix=on_a_matrix, fullgraph=fullgraph))
    worker = LocalWorker(Load(sources.resolve(str(path))), 30)
    cases = (Case("float32", {"x": Array.dense(np.ones(shape, "f"))}, {}) for shape in shapes)
    return [worker.call(Request("l1_norm", "forward", case, ((),))) for case in cases]


def was_compiled(reply):
    return reply.results[0].packed.values == 1 and not reply.remark


@pytest.mark.parametrize("fullgraph", [False, True])
def test_calls_past_the_limit_on_recompilations_are_compiled(shell, fullgraph):
    assert all(map(was_compiled, replies(shell, range(1, 6), fullgraph=fullgraph)))


@pytest.mark.parametrize("on_a_matrix", ["raise ValueError('a matrix')", "return x"])
def test_one_call_with_nothing_to_compile_leaves_later_ones_compiled(shell, on_a_matrix):
    assert was_compiled(replies(shell, [(2, 2), 3], on_a_matrix)[-1])


def test_a_call_that_cannot_be_compiled_is_remarked_on_and_so_are_later_ones(shell):
    found = replies(shell, [2, (2, 2), 3], "for _ in range(2): torch._dynamo.graph_break()")
    assert [reply.remark for reply in found] == ["", torch_compile.EAGER, torch_compile.EAGER]


def test_the_verdict_says_so_if_compiling_is_turned_off(check_here):
    source = "import torch\nARRAYS, MAX_CASES = 'torch', 4\n"
    source += "@torch.compile\ndef l1_norm(x): return x.abs().sum()"
    with torch.compiler.set_stance("force_eager"):
        results = check_here(source, checks=["values"], ops=["l1_norm"])
    assert torch_compile.DISABLED in results.coverage[0].gaps


def test_a_compiled_backward_pass_that_reuses_its_buffers_passes(check_here):
    results = check_here(
        """
        import torch
        ARRAYS, VALIDATES, MAX_CASES, MAX_ELEMENTS = "torch", False, 3, 100
        ACCEPTS = {"...": 0, "M": 3, "K": 4, "N": 5}
        LAYOUTS = "contiguous"
        @torch.compile(backend="aot_eager")
        def matmul(a, b):
            return (a * 4) @ (b / 4)
        """,
        checks=["values", "gradients"],
    )
    assert passed(results) and torch_compile.EAGER not in results.coverage[0].gaps
    assert ("matmul.gradient", "pass") in {(row.clause, row.status) for row in results.results}
