"""An operator joined to its formula."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..spec import Operator, SpecError
from ..spec.calling import parameters

Formula = Callable[..., Any]


@dataclass(eq=False)
class Definition:
    """What `@formula(OPERATOR)` makes of a function. `precision` is a plug-in's PRECISION.

    `alternatives` has a second formula for some conventions, by clause. The convention that is
    `settled` is taken as given, so that the calls which it governs come under the other clauses.
    """

    operator: Operator
    forward: Formula
    written_gradient: Formula | None = None
    precision: frozenset[str] = frozenset()
    alternatives: dict[str, Formula] = field(default_factory=dict)
    settled: str = ""

    def alternative(self, clause: str) -> Callable[[Formula], Formula]:
        """Decorates the other usual answer on the calls for which a convention's `when` holds.

        At level core, a kernel may then give either, provided that it always gives the same one.
        """
        declared = self.operator.all_clauses.get(clause)
        if not (declared and declared.when and declared.level == "convention"):
            raise SpecError(
                f"an alternative needs a convention with `when`, and {clause!r} is none"
            )

        def define(function: Formula) -> Formula:
            _check_parameters(self.operator, function, [])
            self.alternatives[clause] = function
            return function

        return define

    def gradient(self, function: Formula) -> Formula:
        """Decorates a gradient formula, to use in place of reverse mode.

        It may also name outputs and their gradients, such as `out_grad`.
        What it returns is summed to the inputs' shapes.
        """
        outputs = [output.name for output in self.operator.outputs]
        _check_parameters(self.operator, function, [*outputs, *self.operator.cotangents.values()])
        self.written_gradient = function
        return function

    @property
    def file(self) -> str:
        return self.forward.__code__.co_filename


def formula(operator: Operator) -> Callable[[Formula], Definition]:
    """Decorates an operator's formula. It takes inputs and attributes by name."""
    if not isinstance(operator, Operator):
        raise SpecError("write @formula(OPERATOR), with the operator's declaration")

    def define(function: Formula) -> Definition:
        _check_parameters(operator, function, [])
        return Definition(operator, function)

    return define


def _check_parameters(operator: Operator, function: Formula, extra: list[str]) -> None:
    known = [*(input.name for input in operator.inputs), *operator.defaults, *extra]
    for name in parameters(function):
        if name not in known:
            raise SpecError(
                f"{function.__name__} takes {name!r}, which {operator.name} does not declare; "
                f"use {', '.join(known)}"
            )
