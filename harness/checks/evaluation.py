"""Running the reference on a case, with the evaluator that suits its size."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from ...reference import axes as geometry
from ...reference import marks as bits
from ...reference.axes import NotPlanted, NotStretchable, Stretch
from ...reference.call import CallGraph, Described
from ...reference.cost import Cost, cost
from ...reference.definition import Definition
from ...reference.dense import DenseEvaluator, variances
from ...reference.graph import Node
from ...reference.precision import FLOAT16_INPUT_LIMIT, Precision, narrowed, precision_for
from ...reference.scalar.evaluator import ScalarEvaluator
from ...reference.scalar.grid import Grid
from ...reference.scalar.wide import Wide
from ...reports.reasons import Reason
from ...spec.attributes import Scalar
from ..model.case import Array, Case, dtype_name
from .expected import Floats

# The pure-Python evaluator is used up to these estimates, in seconds, for a forward pass. Stretched
# axes are worth more, since the dense evaluator must first store every element of them.
_SCALAR_SECONDS = 0.008
_STRETCHED_SECONDS = 0.25
_EXPANDED_SECONDS = 0.15

# The accuracy test needs an input of this many elements, which the dense evaluator then takes.
_RANDOM_ELEMENTS = 256

# Noisy evaluations: enough to sample this many rows of each result, if they fit in this time, and
# within these limits. Each costs about this share of an evaluation with bounds.
_SAMPLED_ROWS, _NOISE_SECONDS, _LEAST_SAMPLES, _MOST_SAMPLES = 48, 0.005, 3, 12
_NOISE_SHARE = 0.25

# Only a case that is cheaper than this is evaluated again for the bounds of level robust.
_ROBUST_SECONDS = 0.01

# A backward pass, with the forward pass that it repeats, costs about this many forward passes.
_BACKWARD_PASSES = 3

MOST_BYTES = 3 << 30
MOST_SECONDS = 120.0

# The reference gives BLAS one thread. More would spin, waiting for cores that other judges hold.
_BLAS = ThreadpoolController().select(user_api="blas")

_SMALLEST = 5e-324  # The least positive float64.


class Flat(NamedTuple):
    """One node's stored entries."""

    value: Floats
    error: Floats
    marks: NDArray[np.uint32] | None


class Learnt(NamedTuple):
    """Some nodes' entries, and the robust clauses that would narrow their bounds."""

    results: list[Flat]
    tighter: frozenset[str]
    summed: bool


def described(tensors: Mapping[str, Array], whole: bool) -> dict[str, Described]:
    return {
        k: (a.shape if whole else a.axes, dtype_name(a.values.dtype)) for k, a in tensors.items()
    }


def _samples(nodes: Sequence[Node], seconds: float) -> int:
    shapes = (geometry.lengths(node.axes) for node in nodes)
    rows = min((math.prod(sorted(shape)[:-1]) for shape in shapes), default=1)
    wanted = min(_SAMPLED_ROWS / max(rows, 1), _NOISE_SECONDS / (seconds * _NOISE_SHARE))
    return min(max(int(wanted), _LEAST_SAMPLES), _MOST_SAMPLES)


def _with_noise(nodes: Sequence[Node], seconds: float) -> float:
    return seconds * (1 + _NOISE_SHARE * _samples(nodes, seconds))


def estimate(
    definition: Definition,
    dtype: str,
    shapes: Mapping[str, tuple[int, ...]],
    attributes: Mapping[str, Scalar],
    input_dtypes: Mapping[str, str] | None = None,
) -> tuple[float, int]:
    """The seconds and bytes that judging a dense case would take, forward and backward."""
    op = definition.operator
    usual = {input.name: input.dtypes[0] or dtype for input in op.inputs}
    inputs = {
        name: (shape, (usual | dict(input_dtypes or {}))[name]) for name, shape in shapes.items()
    }
    call = CallGraph(definition, dtype, inputs, {**op.defaults, **attributes})
    passes = [[node for node in call.outputs if node]]
    flows = {
        op.cotangents[output.name]: (node.axes, each)
        for output, node, each in zip(op.outputs, call.outputs, call.dtypes, strict=True)
        if node and output.name in op.cotangents
    }
    if op.differentiable:
        passes.append(list(call.gradients(flows).values()))
    costs = [cost(nodes) for nodes in passes]
    seconds = sum(map(_with_noise, passes, (each.dense for each in costs)))
    return seconds, max(each.memory for each in costs)


class Evaluation:
    """A case's graph, and its evaluations. `skipped` says why it is too costly, if it is.

    `looks_up` becomes true once the formula has looked up rows of a stretched table.
    `time_factor` multiplies the time that a case with stretched axes may take.
    """

    def __init__(self, definition: Definition, case: Case, time_factor: float = 1.0) -> None:
        self.definition, self.case, self._time_factor = definition, case, time_factor
        self.random = case.random_data and case.elements >= _RANDOM_ELEMENTS
        self.looks_up = False
        self._tensors = dict(case.tensors)
        self._evaluators: dict[frozenset[str], ScalarEvaluator] = {}
        stretched = any(array.stretched for array in case.tensors.values())
        try:
            self._build(whole=False)
            if stretched:
                self.dense = self.cost.scalar > _STRETCHED_SECONDS * time_factor
            else:
                self.dense = self.cost.scalar > _SCALAR_SECONDS * (not self.random)
        except NotStretchable:
            self.dense = True
        self.expanded = stretched and self.dense
        if self.expanded:
            self._build(whole=True)

    def _build(self, whole: bool) -> None:
        inputs = described({name: self._tensors[name] for name in self.case.inputs}, whole)
        self.call = CallGraph(self.definition, self.case.dtype, inputs, self.case.attributes)
        self.cost: Cost = cost([node for node in self.call.outputs if node])
        self._evaluators.clear()

    @property
    def seconds(self) -> float:
        forward = self.cost.dense if self.dense else self.cost.scalar
        if self.random:
            forward = _with_noise([node for node in self.call.outputs if node], forward)
        return forward * (1 + _BACKWARD_PASSES)

    @property
    def skipped(self) -> Reason | None:
        if not self.dense:
            return None
        if self.cost.memory > MOST_BYTES:
            return Reason.REFERENCE_TOO_LARGE
        if self.cost.dense > (
            _EXPANDED_SECONDS * self._time_factor if self.expanded else MOST_SECONDS
        ):
            return Reason.REFERENCE_TOO_SLOW
        return None

    @property
    def affords_robust(self) -> bool:
        return not self.dense or self.cost.dense < _ROBUST_SECONDS

    @property
    def cotangents(self) -> dict[str, Described]:
        return described({k: self._tensors[k] for k in self.case.cotangents}, self.expanded)

    @cached_property
    def magnitudes(self) -> Floats:
        """Of the floating-point inputs: the least that is not zero, and the largest finite one."""
        inputs = (a for k, a in self.case.inputs.items() if k in self.definition.operator.floating)
        sizes = np.concatenate([np.abs(array.values.astype(float)).ravel() for array in inputs])
        least = sizes.min(where=sizes > 0, initial=math.inf)
        return np.array([least, sizes.max(where=sizes < math.inf, initial=0.0)])

    def precision(self, strict: frozenset[str] = frozenset()) -> Precision:
        declared = self.definition.precision
        if not any(dtype.startswith("float8") for _, dtype in self.call.inputs.values()):
            declared -= {"fp8-sums"}
        dtype = narrowed(self.case.dtype, declared)
        within_limit = dtype != "float16" or bool(self.magnitudes[1] <= FLOAT16_INPUT_LIMIT)
        return precision_for(dtype, declared, strict, within_limit)

    def add_input(self, name: str, array: Array) -> None:
        self._tensors[name] = array
        self._evaluators.clear()

    def plant(self, missing: NotPlanted) -> None:
        """Start again, with entries of their own for the rows that the formula looks up."""
        self.looks_up = True
        self._tensors = {name: _planted(array, missing) for name, array in self._tensors.items()}
        self._build(whole=False)

    def forget(self) -> None:
        self._evaluators.clear()

    def evaluated(self, nodes: Sequence[Node], strict: frozenset[str] = frozenset()) -> Learnt:
        """Raises NotPlanted, after which `plant` makes a new graph."""
        run: Any
        targets = [*nodes, *self.call.attributes]
        with self.call.blaming("formula"):
            if self.dense:
                run = DenseEvaluator(self.precision(strict), self._arrays())
                with _BLAS.limit(limits=1):
                    made = run.evaluate(targets)[: len(nodes)]
                results = [
                    Flat(
                        x.value.ravel(),
                        np.zeros(x.value.size) if x.error is None else x.error.ravel(),
                        None if x.marks is None else x.marks.ravel(),
                    )
                    for x in made
                ]
            else:
                if strict not in self._evaluators:
                    lists = {
                        k: a.values.astype(float).ravel().tolist() for k, a in self._tensors.items()
                    }
                    self._evaluators[strict] = ScalarEvaluator(self.precision(strict), lists)
                run = self._evaluators[strict]
                results = [
                    _flat(grid, "range" in run.tighter)
                    for grid in run.evaluate(targets)[: len(nodes)]
                ]
        if run.everywhere:
            results = [
                marked(each, run.everywhere, np.ones(len(each.value), bool)) for each in results
            ]
        return Learnt(results, frozenset(run.tighter), run.summed)

    def noise(
        self, nodes: Sequence[Node], true: Sequence[Floats], samples: int | None = None
    ) -> tuple[list[Floats], int]:
        """The plain formula's variances, and how many samples they come from."""
        samples = samples or _samples(nodes, cost(nodes).dense)
        shaped = [
            value.reshape(geometry.lengths(n.axes)) for n, value in zip(nodes, true, strict=True)
        ]
        with _BLAS.limit(limits=1):
            found = variances(nodes, shaped, self.precision(), self._arrays(), samples)
        return [np.ravel(each) for each in found], samples

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {k: (a.expanded() if a.stretched else a).values for k, a in self._tensors.items()}


def marked(flat: Flat, bit: int, where: NDArray[np.bool_]) -> Flat:
    extra = np.where(where, np.uint32(bit), np.uint32(0))
    return flat._replace(marks=extra if flat.marks is None else flat.marks | extra)


def _flat(grid: Grid, may_be_wide: bool) -> Flat:
    pairs = np.fromiter(chain.from_iterable(grid.data), np.float64, 2 * len(grid.data))
    flat = Flat(pairs[::2], pairs[1::2], np.array(grid.marks, np.uint32) if grid.marks else None)
    if may_be_wide:  # What float64 cannot hold must not pass for an exact zero or infinity.
        wide = np.array([Wide in (type(value), type(error)) for value, error in grid.data], bool)
        flat.error[wide & (flat.value == 0) & (flat.error == 0)] = _SMALLEST
        if (beyond := wide & np.isinf(flat.value)).any():
            flat = marked(flat, bits.LARGE | bits.UNJUDGED, beyond)
    return flat


def _planted(array: Array, missing: NotPlanted) -> Array:
    old = missing.stretch
    new = Stretch(old.length, old.period, old.positions + missing.positions)
    values = array.values
    for at, axis in enumerate(array.axes):
        if axis == old:
            copies = [position % old.period for position in missing.positions]
            values = values.take([*range(old.stored), *copies], at)
    return Array(values, tuple(new if axis == old else axis for axis in array.axes))
