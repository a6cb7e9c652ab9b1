"""From a case's evaluations to what each element is held to, and under which clauses.

A case is evaluated once for level core. If it leaves the ordinary range, it is evaluated again with
nothing lost to range, and if other robust clauses would narrow a bound, once more with those. The
three evaluations are called `core`, `ranged` and `tight` here.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from ...reference import axes as geometry
from ...reference import marks as bits
from ...reference.dense.elementwise import holds
from ...reference.graph import Node
from ...reference.precision import SLACK
from ...spec.dtypes import FORMATS
from .evaluation import Evaluation, Flat
from .expected import Expectation, Expected, Floats, Keys

Mask = NDArray[np.bool_]

# A result: its name, its node if it is present, and its dtype.
Wanted = tuple[str, Node | None, str]

RANGE = frozenset({"range"})

_NOT_CLAUSES = np.uint32(bits.UNJUDGED | bits.NON_FINITE | bits.JUMP | bits.SMALL)

# A narrow failure of the accuracy test is checked against this many noisy evaluations.
_CONFIRMING_SAMPLES = 24


def expectation(
    evaluation: Evaluation,
    wanted: Sequence[Wanted],
    finite: bool,
    forward: Expectation | None = None,
) -> Expectation | None:
    """For outputs, or with `forward` for gradients. None if no element can be judged.

    `finite` says whether all the inputs are.
    """
    op, gradient = evaluation.definition.operator, forward is not None
    present = [(name, node, dtype) for name, node, dtype in wanted if node]
    nodes = [node for _, node, _ in present]
    core = ranged = tight = evaluation.evaluated(nodes)
    leaves_range = core.tighter & RANGE
    tighter = sorted((core.tighter - RANGE) & op.all_clauses.keys(), reverse=True)
    if evaluation.affords_robust:
        ranged = tight = evaluation.evaluated(nodes, leaves_range) if leaves_range else core
        tight = evaluation.evaluated(nodes, leaves_range | set(tighter)) if tighter else ranged
    aliases = () if gradient else [output.name for output in op.outputs if output.aliases]
    with np.errstate(all="ignore"):
        results = [
            _merged(evaluation, each, core.results[at], ranged.results[at], tight.results[at])
            for at, each in enumerate(present)
        ]
        unheld: dict[str, Mask] = {}
        if leaves_range or "float16" in (evaluation.case.dtype, evaluation.precision().format.name):
            results = [_flushable(each) for each in results]
            unheld = {each.name: _unheld(each) for each in results if each.name not in aliases}
        any_unheld = forward.unheld if forward else any(each.any() for each in unheld.values())
        own = [each for each in results if each.name not in aliases]
        suspect = _suspect_marks(evaluation, own, finite, any_unheld)
        results = [_left_open(each, suspect, finite, unheld.get(each.name)) for each in results]
    own = [each for each in results if each.name not in aliases and each.value.size]
    if evaluation.random:
        results = _with_variances(evaluation, results, nodes, gradient)
    elif own and all(_wholly_unjudged(each) for each in own):
        return None
    kinks = next((c.name for c in op.all_clauses.values() if c.kinks), "") if gradient else ""
    citations = {bit: name for name, bit in evaluation.call.builder.citations.items()}
    citations |= {bits.KINK: kinks, bits.LARGE: _range_clause(evaluation) if leaves_range else ""}
    cited = {each.name: _cited(each, gradient, bool(kinks)) for each in results}
    return Expectation(
        tuple(cited.get(name) for name, _, _ in wanted),
        citations,
        not leaves_range or (evaluation.random and not any(map(_overflows, core.results))),
        (*tighter, *[citations[bits.LARGE]] * bool(leaves_range)),
        core.summed,
        any_unheld,
    )


def _overflows(flat: Flat) -> bool:
    return flat.marks is not None and bool((flat.marks & bits.LARGE).any())


def _range_clause(evaluation: Evaluation) -> str:
    """With fast-math, subnormal inputs may be flushed at any level."""
    precision = evaluation.precision()
    if evaluation.magnitudes[0] >= precision.format.tiny:
        return "range"
    return "" if precision.fast_math else "subnormal"


def _merged(
    evaluation: Evaluation, wanted: tuple[str, Node, str], core: Flat, ranged: Flat, tight: Flat
) -> Expected:
    """An element that is out of range answers only to the bound that loses no range."""
    name, node, dtype = wanted
    slack = SLACK if dtype in FORMATS else 1  # A quantised result's bound already has it.
    value, bound, marks, tightest = core.value, core.error * slack, core.marks, None
    if tight is not core:
        # A sum can be so long that, in any order, nothing is known of what follows from it.
        value, tightest = np.where(np.isinf(bound), tight.value, value), tight.error * slack
    if ranged is not core:
        stored = np.abs(value) * SLACK * (FORMATS[dtype].roundoff if dtype in FORMATS else 0.0)
        # Constants were not rounded to storage in these, but results are.
        lossless, tightest = (
            np.where(x.error > 0, np.fmax(x.error * slack, stored), 0.0) for x in (ranged, tight)
        )
        at_core, in_range = (
            np.zeros(len(value), np.uint32) if x.marks is None else x.marks for x in (core, ranged)
        )
        out_of_range = (at_core | in_range) & bits.OUT_OF_RANGE
        marks = np.where(out_of_range, in_range | out_of_range, at_core | in_range)
        bound = np.where(out_of_range, lossless, bound)
    if keys := _keys(evaluation, node):
        return Expected(name, node.axes, dtype, value, np.zeros(len(bound)), marks, keys=keys)
    tightest = None if tightest is None else np.minimum(tightest, bound)
    return Expected(name, node.axes, dtype, value, bound, marks, tightest)


def _keys(evaluation: Evaluation, node: Node) -> Keys | None:
    while node.primitive.name in ("reshape", "cast"):
        node = node.operands[0]
    if node.primitive.name != "tied":
        return None
    keys, shape = node.operands[1], geometry.lengths(node.operands[1].axes)
    (flat,) = evaluation.evaluated([keys]).results
    value, bound = flat.value.reshape(shape), SLACK * flat.error.reshape(shape)
    return Keys(value, bound, node.params["axis"], geometry.lengths(node.axes))


def _least(expected: Expected) -> Floats:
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
    tight = None if expected.tight is None else expected.tight + tiny * noise
    return replace(expected, bound=expected.bound + tiny * noise, tight=tight)


def _unheld(expected: Expected) -> Mask:
    """The elements that the result's dtype cannot hold as normal numbers."""
    if expected.dtype not in FORMATS:
        return np.zeros(len(expected.value), bool)
    return ~holds(FORMATS[expected.dtype], expected.value, _least(expected) / SLACK)


def _suspect_marks(
    evaluation: Evaluation, results: Sequence[Expected], finite: bool, any_unheld: bool
) -> int:
    """The marks of the elements that no kernel can be held to in this case."""
    suspect = bits.UNJUDGED
    # An output that does not fit may spoil any result that is out of range itself. And the dense
    # evaluator has no more range than float64.
    if any_unheld or (evaluation.dense and evaluation.case.dtype == "float64"):
        suspect |= bits.OUT_OF_RANGE
    # Regrouping can spread a NaN that infinities made to results which the formula spares.
    if not finite and any(np.isinf(_least(each)).any() for each in results):
        suspect |= bits.NON_FINITE
    return suspect


def _left_open(expected: Expected, suspect: int, finite: bool, unheld: Mask | None) -> Expected:
    open_ = np.zeros(len(expected.value), bool) if unheld is None else unheld.copy()
    if finite and not expected.keys:  # A division by zero, say, has no right answer.
        open_ |= ~np.isfinite(expected.value)
    if expected.marks is not None:
        open_ |= (expected.marks & suspect) != 0
    if counts := geometry.counts(expected.axes):
        open_ |= np.equal(counts, 0)
    return _unjudged(expected, open_) if open_.any() else expected


def _wholly_unjudged(expected: Expected) -> bool:
    return expected.marks is not None and bool((expected.marks & bits.UNJUDGED).all())


def _unjudged(expected: Expected, open_: Mask) -> Expected:
    marks = np.where(open_, np.uint32(bits.UNJUDGED), np.uint32(0))
    return replace(
        expected,
        bound=np.where(open_, math.inf, expected.bound),
        tight=None if expected.tight is None else np.where(open_, math.inf, expected.tight),
        marks=marks if expected.marks is None else marks | expected.marks,
    )


def _with_variances(
    evaluation: Evaluation, results: list[Expected], nodes: Sequence[Node], gradient: bool
) -> list[Expected]:
    """A rare large error is no noise, so elements near jumps and kinks are left to bounds."""
    excluded = bits.UNJUDGED | bits.JUMP | bits.OUT_OF_RANGE | bits.NON_FINITE

    @cache
    def estimated(samples: int | None) -> tuple[list[Floats], int]:
        found, samples = evaluation.noise(nodes, [each.value for each in results], samples)
        for variance, each in zip(found, results, strict=True):
            variance[~np.isfinite(variance)] = 0.0
            if each.marks is not None:
                variance[(each.marks & (excluded | bits.KINK * gradient)) != 0] = 0.0
        return found, samples

    def resampled(at: int) -> Floats:
        return estimated(_CONFIRMING_SAMPLES)[0][at]

    found, samples = estimated(None)
    return [
        replace(each, variance=found[at], samples=samples, resampled=partial(resampled, at))
        if each.dtype in FORMATS
        else each
        for at, each in enumerate(results)
    ]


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
