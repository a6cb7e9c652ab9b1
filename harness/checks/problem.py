"""A valid case with what the reference expects of it, worked out once for any number of kernels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from ...reference import axes as geometry
from ...reference.arithmetic import KINK, SLACK, Arithmetic
from ...reference.axes import Axes, NotPlanted, NotStretchable, Stretch
from ...reference.definition import Definition, Evaluation, Values
from ...reference.functions import Unspecified
from ...reference.tensor import Tensor
from ...spec.dtypes import FORMATS
from ...spec.signature import call_by_name
from ..model.case import OUT_GRAD, Array, Case

# A formula that cannot use a stretched axis is evaluated in full, up to this many elements.
_EXPANDABLE = 600


@dataclass(frozen=True, eq=False)
class Expected:
    """One result's stored entries, flat. An infinite bound leaves an entry unjudged.

    `tight` is the bound at level robust, where that is narrower. `marks` index the citations.
    """

    name: str
    axes: Axes
    value: NDArray[np.float64]
    bound: NDArray[np.float64]
    marks: NDArray[np.int64] | None = None
    tight: NDArray[np.float64] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return geometry.lengths(self.axes)


@dataclass(frozen=True, eq=False)
class Expectation:
    """The outputs, or a gradient for each differentiable input; None for one that is absent."""

    results: tuple[Expected | None, ...]
    citations: tuple[str, ...]
    ordinary: bool
    tighter: tuple[str, ...]
    summed: bool


class Problem:
    """`forward` and `gradient` are None where the spec leaves the result open."""

    def __init__(self, definition: Definition, case: Case) -> None:
        self.definition = definition
        self.op = definition.operator
        self.case = case
        self.evaluable = True
        self.looks_up = False
        self._tensors = dict(case.tensors)
        self._evaluations: dict[frozenset[str], Evaluation] = {}

    def varied(self, case: Case) -> "Problem":
        """A case with the same values, in another layout or with another `wrt`."""
        other = Problem(self.definition, case)
        vars(other).update(forward=self.forward, gradient=self.gradient, evaluable=self.evaluable)
        return other

    @cached_property
    def forward_case(self) -> Case:
        return self.case.forward_only()

    @cached_property
    def magnitudes(self) -> NDArray[np.float64]:
        floating = [a for name, a in self.case.inputs.items() if name in self.op.floating]
        return np.concatenate([np.abs(a.values.astype(np.float64)).ravel() for a in floating])

    @cached_property
    def finite(self) -> bool:
        return bool(np.isfinite(self.magnitudes).all())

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
        try:
            evaluation = self._evaluation()
        except Unspecified:
            return None
        except NotStretchable:
            self.evaluable = False
            return None
        arithmetic = evaluation.arithmetic
        own = [t for t, o in zip(evaluation.outputs, self.op.outputs, strict=True) if not o.aliases]
        numbers = [number for tensor in own if tensor is not None for number in tensor.grid.data]
        if (arithmetic.narrow or not arithmetic.ordinary) and not (
            arithmetic.representable and all(map(arithmetic.holds, numbers))
        ):
            return None
        # Regrouping can spread a NaN that infinities made to results which the formula spares.
        if not self.finite and any(error == math.inf for _, error in numbers):
            return None
        return self._expectation([output.name for output in self.op.outputs], gradient=False)

    @cached_property
    def gradient(self) -> Expectation | None:
        if not (self.forward and self.finite and self.differentiable):
            return None
        expectation = self._expectation(self.op.differentiable, gradient=True)
        representable = self._evaluation().arithmetic.representable
        self._evaluations.clear()
        return expectation if representable else None

    def _evaluation(self, strict: frozenset[str] = frozenset()) -> Evaluation:
        while strict not in self._evaluations:
            inputs = {name: _values(a) for name, a in self._tensors.items() if name != OUT_GRAD}
            format = FORMATS[self.case.dtype]
            try:
                self._evaluations[strict] = Evaluation(
                    self.definition, format, inputs, self.case.attributes, strict
                )
            except NotPlanted as missing:
                self.looks_up = True
                self._tensors = {name: _planted(a, missing) for name, a in self._tensors.items()}
            except NotStretchable:
                if self.case.elements > _EXPANDABLE:
                    raise
                self._tensors = {name: a.expanded() for name, a in self._tensors.items()}
        return self._evaluations[strict]

    def _tensors_of(self, strict: frozenset[str], gradient: bool) -> Sequence[Tensor | None]:
        evaluation = self._evaluation(strict)
        if not gradient:
            return evaluation.outputs
        found = evaluation.gradients(_values(self._tensors[OUT_GRAD]))
        return [found.get(name) for name in self.op.differentiable]

    def _expectation(self, names: Sequence[str], gradient: bool) -> Expectation:
        strict: frozenset[str] = frozenset()
        tensors = self._tensors_of(strict, gradient)
        learnt = self._evaluation().arithmetic
        if learnt.narrow and not learnt.ordinary:
            strict = frozenset({"range"})
            tensors = self._tensors_of(strict, gradient)
        arithmetic = self._evaluation(strict).arithmetic
        tighter = tuple(sorted(arithmetic.tighter & self.op.all_clauses.keys(), reverse=True))
        tights = self._tensors_of(strict | set(tighter), gradient) if tighter else tensors
        kinks = next((c.name for c in self.op.all_clauses.values() if c.kinks), None)
        results = []
        for name, tensor, tight in zip(names, tensors, tights, strict=True):
            expected = None if tensor is None else self._expected(name, tensor, arithmetic)
            if expected and tight is not None and tighter:
                narrowed = self._expected(name, tight, arithmetic)
                # A sum can be so long that, in any order, nothing is known of what follows from it.
                value = np.where(np.isinf(expected.bound), narrowed.value, expected.value)
                tightest = np.minimum(narrowed.bound, expected.bound)
                expected = replace(expected, value=value, tight=tightest)
            if expected and expected.marks is not None:
                expected = _with_kinks(expected, arithmetic.bit(KINK), gradient, bool(kinks))
            results.append(expected)
        citations = tuple(kinks or "" if name == KINK else name for name in arithmetic.citations)
        return Expectation(tuple(results), citations, learnt.ordinary, tighter, bool(learnt.summed))

    def _expected(self, name: str, tensor: Tensor, arithmetic: Arithmetic) -> Expected:
        grid = tensor.grid
        pairs = np.fromiter(chain.from_iterable(grid.data), np.float64, 2 * len(grid.data))
        value, bound = pairs[::2], pairs[1::2] * SLACK
        if "range" in arithmetic.strict:  # Constants were not rounded to storage, but results are.
            own = np.abs(value) * SLACK * arithmetic.format.roundoff
            bound = np.where(bound > 0, np.maximum(bound, own), bound)
        if arithmetic.narrow or not arithmetic.ordinary:
            bound[[not arithmetic.holds(number) for number in grid.data]] = math.inf
        if self.finite:  # A division by zero, say, has no right answer.
            bound[~np.isfinite(value)] = math.inf
        if counts := geometry.counts(grid.axes):
            bound[np.equal(counts, 0)] = math.inf
        return Expected(name, grid.axes, value, bound, np.array(grid.marks) if grid.marks else None)


def _with_kinks(expected: Expected, bit: int, gradient: bool, specified: bool) -> Expected:
    """Kinks do not affect values. A gradient at one is judged only if a clause specifies it."""
    assert expected.marks is not None
    if gradient and specified:
        return expected
    open_ = (expected.marks == bit) & gradient
    bound = np.where(open_, math.inf, expected.bound)
    tight = None if expected.tight is None else np.where(open_, math.inf, expected.tight)
    return replace(expected, marks=expected.marks & ~bit, bound=bound, tight=tight)


def _values(array: Array) -> Values:
    values = array.values if array.values.dtype.kind == "i" else array.values.astype(np.float64)
    return array.axes, values.ravel().tolist()


def _planted(array: Array, missing: NotPlanted) -> Array:
    """The same tensor, with entries of their own for the rows that the formula looks up."""
    old = missing.stretch
    new = Stretch(old.length, old.period, old.positions + missing.positions)
    values = array.values
    for at, axis in enumerate(array.axes):
        if axis == old:
            copies = [position % old.period for position in missing.positions]
            values = values.take([*range(old.stored), *copies], at)
    return Array(values, tuple(new if axis == old else axis for axis in array.axes))
