"""ModelNew as a plug-in: how it is given the weights of the spec's Model."""

from types import ModuleType

import pytest
import torch
from torch import nn

from opconform.harness import UsageError
from opconform.harness.model.protocol import Load
from opconform.harness.model.sources import Source
from opconform.harness.tracing import plugins
from opconform.harness.tracing.declaration import defined

PROBLEM = """
    class Model(nn.Module):
        def __init__(self, width):
            super().__init__()
            self.first, self.second = (nn.Linear(width, width, bias=False) for _ in "12")

        def forward(self, x):
            return self.second(self.first(x).relu())

    get_inputs, get_init_inputs = lambda: [rand(8, 64)], lambda: [64]
"""


class Renamed(nn.Module):
    """It draws its weights in the reference's order, and registers them in the other."""

    def __init__(self, width):
        super().__init__()
        inner, outer = (nn.Linear(width, width, bias=False).weight for _ in "12")
        self.outer, self.inner = outer, inner
        self.workspace = torch.empty(width)

    def forward(self, x):
        return (x @ self.inner.T).relu() @ self.outer.T


class Caching(Renamed):
    def __init__(self, width):
        super().__init__(width)
        self.transposed = self.inner.T.contiguous()


class Short(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Linear(width, width, bias=False)


@pytest.fixture
def adapt(learn, spec_of):
    def adapted(**members):
        op, module = defined(spec_of(PROBLEM), learn(PROBLEM)).operator, ModuleType("mine")
        vars(module).update(members)
        return plugins.adapted(module, {op.name: op}, Load(Source("mine", "mine.py")))

    return adapted


def test_weights_of_other_names_are_matched_by_how_the_seed_fills_them(adapt):
    x, first, second = torch.randn(3, 5, 5)
    got = adapt(ModelNew=Renamed).problem(x=x, first_weight=first, second_weight=second)
    assert torch.equal(got, (x @ first.T).relu() @ second.T)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"ModelNew": Caching}, "ModelNew makes transposed from its weights"),
        (
            {"ModelNew": Short},
            r"no parameter for the reference's second.weight of shape \[64, 64\]",
        ),
        ({"Model": Renamed}, "defines no class ModelNew"),
    ],
)
def test_a_candidate_that_cannot_take_the_weights_is_refused(adapt, members, message):
    with pytest.raises(UsageError, match=message):
        adapt(**members)
