"""Checks on an operator's own definition, so that its author's mistakes are not put on a kernel."""

from itertools import islice

import numpy as np

from ...reference.definition import Definition
from ...spec import SpecError
from ..checks.problem import Problem
from ..checks.values import core_parts
from ..checks.verdict import shown
from ..generate.compose import compose
from ..generate.scenarios.sweeps import small_cases
from ..model.structure import Scope

_CASES = 120  # The small cases on which a definition is tried.


def vet(definition: Definition) -> None:
    """Raises SpecError if the formula fails, or disagrees with its shape rule or its gradient."""
    op, judged = definition.operator, 0
    scope = Scope.whole(op)
    derived = Definition(op, definition.forward)
    for outline, random in islice(small_cases(scope, "vet"), _CASES):
        case = compose(scope, "float64", outline, random)
        problem = case and Problem(definition, case)
        if problem and problem.forward:
            judged += 1
            if problem.gradient and definition.written_gradient:
                _compare(problem, Problem(derived, problem.case))
    if not judged:
        raise SpecError(
            f"{definition.file}: no valid case could be made for {op.name}. Check that its "
            "shapes, domains and refusals leave some."
        )


def _compare(written: Problem, derived: Problem) -> None:
    """At level core, a written gradient must be the one that reverse mode finds."""
    if not (written.gradient and derived.gradient):
        return
    pairs = zip(written.gradient.results, derived.gradient.results, strict=True)
    for position, (own, true) in enumerate(pairs):
        if own is None or true is None:
            continue
        smooth = np.isfinite(true.bound) & (true.marks is None or true.marks == 0)
        with np.errstate(invalid="ignore"):
            differs = smooth & (np.abs(own.value - true.value) > own.bound + true.bound)
        for part in core_parts(written, "gradient", position):
            if (differs & part).any():
                at, case = int((differs & part).argmax()), written.case
                shapes = ", ".join(f"{name} {shown(shape)}" for name, shape in case.shapes.items())
                raise SpecError(
                    f"{written.definition.file}: the written gradient of {written.op.name} for "
                    f"{own.name} gives {own.value[at]:.9g} where the formula's derivative is "
                    f"{true.value[at]:.9g} ({shapes}; {dict(case.attributes)}). Mend it, or delete "
                    "it and let reverse mode derive it."
                )
