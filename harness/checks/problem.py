"""A valid case with what the reference expects of it, worked out once for any number of kernels."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference.axes import NotPlanted, NotStretchable
from ...reference.definition import Definition
from ...reference.graph import Node
from ...reports.reasons import Reason
from ...spec.calling import call_by_name
from ..model.case import OUT_GRAD, Array, Case, cast
from .elements import RANGE, expectation
from .evaluation import Evaluation
from .expected import Expectation


class Problem:
    """`forward` and `gradient` are None where the spec leaves the result open, or it is `skipped`.

    `notes` is where the checks keep what they have worked out about it. `time_factor` is as for
    an Evaluation.
    """

    def __init__(self, definition: Definition, case: Case, time_factor: float = 1.0) -> None:
        self.definition = definition
        self.time_factor = time_factor
        self.op = definition.operator
        self.case = case
        self.notes: dict[object, Any] = {}

    def varied(self, case: Case) -> "Problem":
        """A case with the same values, in another layout or with another `wrt`."""
        other = Problem(self.definition, case)
        vars(other).update(forward=self.forward, gradient=self.gradient, evaluation=self.evaluation)
        return other

    @cached_property
    def evaluation(self) -> Evaluation:
        return Evaluation(self.definition, self.case, self.time_factor)

    @property
    def skipped(self) -> Reason | None:
        """Why the reference cannot afford the case, if it cannot."""
        return self.evaluation.skipped

    @property
    def seconds(self) -> float:
        """About how long the reference takes, known before anything is evaluated."""
        return self.evaluation.seconds

    @property
    def looks_up(self) -> bool:
        return self.evaluation.looks_up

    @cached_property
    def forward_case(self) -> Case:
        return self.case.forward_only()

    @cached_property
    def non_finite(self) -> dict[str, NDArray[np.float64]]:
        """The infinities and NaNs of each floating-point input that has some."""
        floating = ((k, a.values) for k, a in self.case.inputs.items() if k in self.op.floating)
        with np.errstate(invalid="ignore"):
            odd = {name: values[~np.isfinite(values)] for name, values in floating}
            return {name: values.astype(float) for name, values in odd.items() if values.size}

    @property
    def finite(self) -> bool:
        return not self.non_finite

    @cached_property
    def only_masked(self) -> bool:
        """Whether all that is not finite is -inf, in inputs where that is a mask."""
        maskable = {input.name for input in self.op.inputs if input.maskable}
        return all(k in maskable and (odd == -math.inf).all() for k, odd in self.non_finite.items())

    @cached_property
    def arguments(self) -> dict[str, object]:
        """What the declaration's functions are called with."""
        absent = dict.fromkeys(input.name for input in self.op.inputs)
        return {**absent, **self.case.shapes, **self.case.attributes}

    @cached_property
    def differentiable(self) -> bool:
        when = self.op.differentiable_when
        wanted = OUT_GRAD in self.case.tensors and bool(self.op.differentiable)
        return wanted and (when is None or bool(call_by_name(when, self.arguments)))

    @cached_property
    def forward(self) -> Expectation | None:
        while not self.skipped:
            try:
                return self._forward()
            except NotPlanted as missing:
                self.evaluation.plant(missing)
        return None

    @cached_property
    def gradient(self) -> Expectation | None:
        if not (self.forward and self.only_masked and self.differentiable):
            return None
        return self._backward(self.evaluation.call.gradients)

    @cached_property
    def directions(self) -> dict[str, Array]:
        """What each gradient is multiplied by, to take second derivatives."""
        rng = np.random.default_rng(0)
        present = ((k, a) for k, a in self.case.inputs.items() if k in self.op.differentiable)
        return {
            name: Array(cast(rng.integers(-8, 9, a.values.shape) / 4, a.values.dtype), a.axes)
            for name, a in present
        }

    @cached_property
    def second_derivative(self) -> Expectation | None:
        if not (self.gradient and self.finite) or self.looks_up:
            return None
        names = {name: f"direction of {name}" for name in self.directions}
        for name, array in self.directions.items():
            self.evaluation.add_input(names[name], array)
        return self._backward(lambda flows: self.evaluation.call.second_derivatives(flows, names))

    def _forward(self) -> Expectation | None:
        call = self.evaluation.call
        if call.builder.open_if:
            conditions = self.evaluation.evaluated(
                call.builder.open_if, RANGE if self.evaluation.dense else frozenset()
            )
            if any(each.value.any() or each.error.any() for each in conditions.results):
                return None
        names = (output.name for output in self.op.outputs)
        wanted = list(zip(names, call.outputs, call.dtypes, strict=True))
        return expectation(self.evaluation, wanted, self.finite)

    def _backward(self, differentiate: Callable[..., dict[str, Node]]) -> Expectation | None:
        evaluation = self.evaluation
        try:
            found = differentiate(evaluation.cotangents)
        except NotStretchable:
            return None
        dtypes = {name: dtype for name, (_, dtype) in evaluation.call.inputs.items()}
        wanted = [(name, found.get(name), dtypes.get(name, "")) for name in self.op.differentiable]
        expected = expectation(evaluation, wanted, self.finite, forward=self.forward)
        evaluation.forget()
        return expected
