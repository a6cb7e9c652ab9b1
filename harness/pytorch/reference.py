"""What every form of spec comes to: a function of calls, and examples of them."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .calls import Call, Program, Scalar, Sizes, Tensors


@dataclass(frozen=True, eq=False)
class Reference:
    """An example that is too large to make has meta tensors, and `samples` of their values.

    A module that is built for each case gives its `weights` for the constructor's integers, which
    are among the scalars; with True, those that are large are meta tensors. A spec that knows its
    axes says which sizes are `fixed`, which are `equal`, which calls it `admits`, and its `aliases`
    for them. It may `draw` some tensors itself, from a seed, for given sizes. A plug-in need not
    take a parameter that the reference has `defaults` for. `synthetic` examples hold values that
    no user gave, so VALUES applies to them, and only the first is varied.
    """

    name: str
    program: Program
    examples: Sequence[Call]
    file: str = ""
    samples: Mapping[str, Tensor] = field(default_factory=dict)
    weights: Callable[[Mapping[str, Scalar], bool], Tensors] | None = None
    fixed: frozenset[str] = frozenset()
    equal: Sequence[Sequence[str]] = ()
    admits: Callable[[Call], bool] = lambda _: True
    aliases: Mapping[str, str] = field(default_factory=dict)
    draw: Callable[[Sizes, int], Tensors] | None = None
    notes: Sequence[str] = ()
    synthetic: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def eager(self) -> Program:
        """The program with torch.compile turned off, which would hide its steps."""
        return partial(_eagerly, self.program)


def _eagerly(program: Program, call: Call) -> Any:
    if "torch._dynamo" not in sys.modules:  # Nothing is compiled, and importing it takes seconds.
        return program(call)
    with torch.compiler.set_stance("force_eager"):
        return program(call)
