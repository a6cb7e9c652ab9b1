"""Second derivatives, through a plug-in's own autograd."""

import pytest

PLUGIN = """
import torch
from torch.autograd.function import once_differentiable

ARRAYS = "torch"
VALIDATES = False


def square(x):
    return x * x


class Frozen(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, flow):
        (x,) = ctx.saved_tensors
        return flow * (x + x.detach())


class Once(Frozen):
    backward = staticmethod(once_differentiable(Frozen.backward))


def half_frozen(x):
    return Frozen.apply(x)


def once(x):
    return Once.apply(x)
"""

SPEC = """
from opconform.reference import formula
from opconform.spec import Input, Operator, Output

for name in ("square", "half_frozen", "once"):
    op = Operator(name, inputs=[Input("x", "N")], outputs=[Output("out", "N")])
    globals()[name] = formula(op)(lambda x: x * x)
"""


def test_a_wrong_second_derivative_is_found_behind_a_right_gradient(shell):
    pytest.importorskip("torch")
    shell.write("mine.py", PLUGIN)
    shell.write("squares.py", SPEC)
    assert shell.quick("mine.py", "--spec", "squares.py", "--jobs", 1).returncode == 0
    rows = {row["clause"]: row["status"] for row in shell.results()["results"]}
    names = ("square", "half_frozen", "once")
    assert [rows[f"{name}.gradient"] for name in names] == ["pass"] * 3
    assert [rows[f"{name}.second_derivative"] for name in names] == ["pass", "fail", "unsupported"]
