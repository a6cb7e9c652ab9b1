"""A valid case with what the reference expects of it, worked out once for any number of kernels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...reference import axes as geometry
from ...reference import marks as bits
from ...reference.axes import NotPlanted, NotStretchable
from ...reference.definition import Definition
from ...reference.dense.elementwise import holds
from ...reference.graph import Node
from ...reference.precision import SLACK
from ...spec.dtypes import FORMATS
from ...spec.signature import call_by_name
from ..model.case import OUT_GRAD, Array, Case, cast
from .evaluation import Evaluation, Flat, estimate
from .expected import Expectation, Expected, Keys

__all__ = ["Expectation", "Expected", "Problem", "estimate"]

# A result: its name, its node if it is present, and its dtype.
Wanted = tuple[str, Node | None, str]

_RANGE = frozenset({"range"})
_NOT_CLAUSES = np.uint32(bits.UNJUDGED | bits.NON_FINITE | bits.JUMP | bits.SMALL)


class Problem:
    """`forward` and `gradient` are None where the spec leaves the result open, or it is `skipped`.

    `notes` is where the checks keep what they have worked out about it.
    """

    def __init__(self, definition: Definition, case: Case) -> None:
        self.definition = definition
        self.op = definition.operator
        self.case = case
        self.notes: dict[object, Any] = {}
        self._spoilt = False

    def varied(self, case: Case) -> "Problem":
        """A case with the same values, in another layout or with another `wrt`."""
        other = Problem(self.definition, case)
        vars(other).update(forward=self.forward, gradient=self.gradient, evaluation=self.evaluation)
        return other

    @cached_property
    def evaluation(self) -> Evaluation:
        return Evaluation(self.definition, self.case)

    @property
    def skipped(self) -> str:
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
                call.builder.open_if, _RANGE if self.evaluation.dense else frozenset()
            )
            if any(each.value.any() or each.error.any() for each in conditions.results):
                return None
        names = (output.name for output in self.op.outputs)
        return self._expectation(list(zip(names, call.outputs, call.dtypes, strict=True)), False)

    def _backward(self, differentiate: Callable[..., dict[str, Node]]) -> Expectation | None:
        evaluation = self.evaluation
        try:
            found = differentiate(evaluation.cotangents)
        except NotStretchable:
            return None
        dtypes = {name: dtype for name, (_, dtype) in evaluation.call.inputs.items()}
        wanted = [(name, found.get(name), dtypes.get(name, "")) for name in self.op.differentiable]
        expectation = self._expectation(wanted, True)
        evaluation.forget()
        return expectation

    def _expectation(self, wanted: Sequence[Wanted], gradient: bool) -> Expectation | None:
        """Evaluate once for core; again with nothing lost to range; and again for the other robust
        clauses. Most cases need only the first."""
        evaluation, clauses = self.evaluation, self.op.all_clauses
        present = [(name, node, dtype) for name, node, dtype in wanted if node]
        nodes = [node for _, node, _ in present]
        core = ranged = tight = evaluation.evaluated(nodes)
        strict = core.tighter & _RANGE
        tighter = sorted(core.tighter - _RANGE & clauses.keys(), reverse=True)
        if evaluation.affords_robust:
            ranged = tight = evaluation.evaluated(nodes, strict) if strict else core
            tight = evaluation.evaluated(nodes, strict | set(tighter)) if tighter else ranged
        aliases = () if gradient else [output.name for output in self.op.outputs if output.aliases]
        with np.errstate(all="ignore"):
            merged = [
                self._merged(*each, *flats, tight is not core)
                for each, *flats in zip(
                    present, core.results, ranged.results, tight.results, strict=True
                )
            ]
            results = self._left_open(merged, aliases, bool(strict), gradient)
        own = [each for each in results if each.name not in aliases and each.value.size]
        if evaluation.random:
            results = self._with_variances(results, nodes, gradient)
        elif own and all(_wholly(each, bits.UNJUDGED) for each in own):
            return None
        kinks = next((c.name for c in clauses.values() if c.kinks), "") if gradient else ""
        citations = {bit: name for name, bit in evaluation.call.builder.citations.items()}
        citations |= {bits.KINK: kinks, bits.LARGE: self._range_clause() if strict else ""}
        cited = {each.name: _cited(each, gradient, bool(kinks)) for each in results}
        overflows = (
            any(x.marks is not None and (x.marks & bits.LARGE).any() for x in core.results)
            if strict
            else False
        )
        return Expectation(
            tuple(cited.get(name) for name, _, _ in wanted),
            citations,
            not strict or (evaluation.random and not overflows),
            (*tighter, *[citations[bits.LARGE]] * bool(strict)),
            core.summed,
        )

    def _range_clause(self) -> str:
        """With fast-math, subnormal inputs may be flushed at any level."""
        precision = self.evaluation.precision()
        if self.evaluation.magnitudes[0] >= precision.format.tiny:
            return "range"
        return "" if precision.fast_math else "subnormal"

    def _merged(
        self,
        name: str,
        node: Node,
        dtype: str,
        core: Flat,
        ranged: Flat,
        tight: Flat,
        narrower: bool,
    ) -> Expected:
        """An element that is out of range answers only to the bound that loses no range."""
        slack = SLACK if dtype in FORMATS else 1  # A rounding's own doubt includes the slack.
        value, bound, marks, tightest = core.value, core.error * slack, core.marks, None
        if narrower:
            # A sum can be so long that, in any order, nothing is known of what follows from it.
            value, tightest = np.where(np.isinf(bound), tight.value, value), tight.error * slack
        if ranged is not core:
            stored = np.abs(value) * SLACK * (FORMATS[dtype].roundoff if dtype in FORMATS else 0.0)
            # Constants were not rounded to storage in these, but results are.
            lossless, tightest = (
                np.where(x.error > 0, np.fmax(x.error * slack, stored), 0.0)
                for x in (ranged, tight)
            )
            both = [
                np.zeros(len(value), np.uint32) if x.marks is None else x.marks
                for x in (core, ranged)
            ]
            out_of_range = (both[0] | both[1]) & bits.OUT_OF_RANGE
            marks = np.where(out_of_range, both[1] | out_of_range, both[0] | both[1])
            bound = np.where(out_of_range, lossless, bound)
        if tightest is not None:
            tightest = np.minimum(tightest, bound)
        keys = self._keys(node)
        bound = np.zeros(len(bound)) if keys else bound
        return Expected(
            name, node.axes, dtype, value, bound, marks, None if keys else tightest, keys=keys
        )

    def _keys(self, node: Node) -> Keys | None:
        while node.primitive.name in ("reshape", "cast"):
            node = node.operands[0]
        if node.primitive.name != "tied":
            return None
        keys, shape = node.operands[1], geometry.lengths(node.operands[1].axes)
        (flat,) = self.evaluation.evaluated([keys]).results
        value, bound = flat.value.reshape(shape), SLACK * flat.error.reshape(shape)
        return Keys(value, bound, node.params["axis"], geometry.lengths(node.axes))

    def _left_open(
        self, results: list[Expected], aliases: Sequence[str], strays: bool, gradient: bool
    ) -> list[Expected]:
        """Mark the elements that no kernel can be held to."""
        unheld = {}
        if strays or self.case.dtype == "float16":
            results = [_flushable(each) for each in results]
            unheld = {
                each.name: ~holds(FORMATS[each.dtype], each.value, _least(each) / SLACK)
                for each in results
                if each.dtype in FORMATS and each.name not in aliases
            }
        own = [each for each in results if each.name not in aliases]
        suspect = bits.UNJUDGED
        # An output that does not fit may spoil any result that is out of range itself.
        self._spoilt |= not gradient and any(each.any() for each in unheld.values())
        # The dense evaluator has no more range than float64.
        if self._spoilt or (self.evaluation.dense and self.case.dtype == "float64"):
            suspect |= bits.OUT_OF_RANGE
        # Regrouping can spread a NaN that infinities made to results which the formula spares.
        if not self.finite and any(np.isinf(_least(each)).any() for each in own):
            suspect |= bits.NON_FINITE
        found = []
        for each in results:
            # A division by zero, say, has no right answer.
            open_ = (
                ~np.isfinite(each.value)
                if self.finite and not each.keys
                else np.zeros(len(each.value), bool)
            )
            if each.marks is not None:
                open_ |= (each.marks & suspect) != 0
            if each.name in unheld:
                open_ |= unheld[each.name]
            if counts := geometry.counts(each.axes):
                open_ |= np.equal(counts, 0)
            found.append(_unjudged(each, open_) if open_.any() else each)
        return found

    def _with_variances(
        self, results: list[Expected], nodes: Sequence[Node], gradient: bool
    ) -> list[Expected]:
        """A rare large error is no noise, so elements near jumps and kinks are left to bounds."""
        found, samples = self.evaluation.noise(nodes, [each.value for each in results])
        excluded = (
            bits.UNJUDGED | bits.JUMP | bits.OUT_OF_RANGE | bits.NON_FINITE | bits.KINK * gradient
        )
        for variance, each in zip(found, results, strict=True):
            variance[~np.isfinite(variance)] = 0.0
            if each.marks is not None:
                variance[(each.marks & excluded) != 0] = 0.0
        return [
            replace(each, variance=variance, samples=samples) if each.dtype in FORMATS else each
            for each, variance in zip(results, found, strict=True)
        ]


def _least(expected: Expected) -> NDArray[np.float64]:
    return expected.bound if expected.tight is None else expected.tight


def _flushable(expected: Expected) -> Expected:
    """A result that cancels to below the normal range may be any number that small."""
    if expected.dtype not in FORMATS:
        return expected
    tiny, least = FORMATS[expected.dtype].tiny, _least(expected)
    noise = (least > 0) & (np.abs(expected.value) <= least) & (least < tiny)
    if expected.marks is not None:
        noise &= (expected.marks & bits.OUT_OF_RANGE) == 0
    if not noise.any():
        return expected
    bound, tight = (
        None if x is None else x + tiny * noise for x in (expected.bound, expected.tight)
    )
    return replace(expected, bound=bound, tight=tight)  # type: ignore[arg-type]


def _wholly(expected: Expected, bit: int) -> bool:
    return expected.marks is not None and bool((expected.marks & bit).all())


def _unjudged(expected: Expected, open_: NDArray[np.bool_]) -> Expected:
    marks = np.where(open_, np.uint32(bits.UNJUDGED), np.uint32(0))
    return replace(
        expected,
        bound=np.where(open_, math.inf, expected.bound),
        tight=None if expected.tight is None else np.where(open_, math.inf, expected.tight),
        marks=marks if expected.marks is None else marks | expected.marks,
    )


def _cited(expected: Expected, gradient: bool, kinks_specified: bool) -> Expected:
    """Keep only the marks that stand for clauses, with LARGE for either end of the range.

    Kinks do not affect values. A gradient at one is judged only if a clause specifies it.
    """
    if (marks := expected.marks) is None:
        return expected
    marks = np.where(marks & bits.SMALL, marks | np.uint32(bits.LARGE), marks) & ~_NOT_CLAUSES
    if not kinks_specified:
        if gradient:
            expected = _unjudged(expected, (marks & ~np.uint32(bits.LARGE)) == bits.KINK)
        marks = marks & ~np.uint32(bits.KINK)
    return replace(expected, marks=marks if marks.any() else None)
