"""The typical error of a formula that is evaluated plainly in a kernel's precision.

The graph is evaluated a few times with each step's result moved up or down, at random, by that
step's typical rounding error. Errors that several elements share, or that cancel, then do so here
as they do in a kernel. The spread about the true values estimates each element's variance.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from random import Random
from typing import Any

import numpy as np

from ..graph import Node, ancestry
from ..precision import FP8_BLOCK, FP8_SUM_NOISE, ROUNDING_RMS, SPLIT_TERMS, Precision
from . import sums
from .arrays import Array, all_finite, in_blocks, shape_of, walked
from .functions import FUNCTIONS
from .rules import plain

# Float64's rounding cannot be added to a float64, so it is magnified by this and scaled back.
_FLOAT64_GAIN = 2.0**20

# Additions that truncate, or that lose small terms whole, err in one direction. A matrix unit
# that truncates once in eight terms is off by about u for every twenty.
_TERMS_PER_UNIT_OF_DRIFT = 20

# Cutting both operands to TF32 shortens a product by about this share of its worst case.
_TF32_MEAN_LOSS = 0.35

# The square of a sum of terms with random signs seldom passes this many times their squares' sum.
_BY_CHANCE = 16

_SIGNS = 1 << 16  # Two blocks' worth, and as many places to start from.

_KEPT_ELEMENTS = 1 << 18  # A node that is the same in each sample is kept, up to this size.

_SUMS = ("sum", "cumsum", "fold", "scatter", "contract")
_REARRANGING = ("reshape", "transpose", "negate")


@cache
def _signs() -> Array:
    """Random signs, of which each step takes a run from a random place."""
    return np.random.RandomState(0).randint(0, 2, _SIGNS) * 2.0 - 1


def variances(
    targets: Sequence[Node],
    true: Sequence[Array],
    precision: Precision,
    inputs: Mapping[str, Array],
    samples: int,
) -> list[Array]:
    """The mean squared error of each target's elements, whose true values are given."""
    noisy = _Noisy(precision, inputs, targets)
    totals = [np.zeros(value.shape) for value in true]
    for sample in range(samples if noisy.measurable else 0):
        noisy.sample = sample
        with np.errstate(all="ignore"):
            found = walked(targets, noisy.make, noisy.needs)
            for total, value, got in zip(totals, true, found, strict=True):
                total += np.square(got - value)
    # In float64 the true values are themselves as far off as a kernel's.
    scale = (1 if noisy.gain == 1 else 2 / noisy.gain**2) / samples
    return [total * scale for total in totals]


class _Noisy:
    def __init__(
        self, precision: Precision, inputs: Mapping[str, Array], targets: Sequence[Node]
    ) -> None:
        self.precision, self.inputs, self.sample = precision, inputs, 0
        formats = {precision.of(node.dtype).format.name for node in ancestry(targets)}
        self.gain = _FLOAT64_GAIN if formats == {"float64"} else 1.0
        self.measurable = self.gain > 1 or "float64" not in formats  # One gain must suit all.
        self._random = Random(0)
        self._exact: set[Node] = set()  # The nodes that no noise reaches.
        self._kept: dict[Node, Array] = {}
        self._sums: dict[Node, tuple[Array | None, Array]] = {}

    def needs(self, node: Node) -> tuple[Node, ...]:
        if node in self._kept:
            return ()
        if node.primitive.name == "tolerating":  # Either form is right, so they take turns.
            return (node.operands[self.sample % 2 == 0],)
        return node.operands

    def make(self, node: Node, *operands: Array) -> Array:
        if node in self._kept:
            return self._kept[node]
        name, precision = node.primitive.name, self.precision.of(node.dtype)
        exact = name != "tolerating" and self._exact.issuperset(node.operands)
        if name in _SUMS and not precision.exact:
            return self._sum(node, operands, exact)
        if name in FUNCTIONS and not precision.exact:
            return self._function(node, operands)
        value = plain(node, self.inputs, *operands)
        if name in ("number", "attribute"):
            error = getattr(precision, "literal" if name == "number" else name)(float(value))
            if error:
                return self._moved(value, error / 2)
        elif name == "numbers" and not precision.exact:
            return self._moved(value, value * precision.noise("add"))
        elif name == "round_to" and node.params["rounds"]:
            return self._moved(
                value, self._floored(value, ROUNDING_RMS * precision.format.roundoff, precision)
            )
        if exact:
            self._exact.add(node)
            if value.size <= _KEPT_ELEMENTS:
                self._kept[node] = value
        return value

    def _moved(self, value: Array, deviation: Any) -> Array:
        return in_blocks(value.shape, self._moved_block, value, deviation)

    def _moved_block(self, value: Array, deviation: Any) -> Array:
        start = self._random.randrange(_SIGNS - value.size)
        moved = _signs()[start : start + value.size].reshape(value.shape) * deviation
        if self.gain > 1:
            moved *= self.gain
        moved += value
        return moved if all_finite(moved, moved) else np.where(np.isfinite(moved), moved, value)

    def _floored(self, scale: Array, share: float, precision: Precision) -> Array:
        """A share of each scale, but in float16 no less than what a subnormal is off by."""
        if precision.storage.name != "float16":
            return scale * share
        size = np.abs(scale)
        return np.asarray(np.maximum(size * share, np.minimum(size, precision.underflow / 3)))

    def _function(self, node: Node, operands: Sequence[Array]) -> Array:
        rule, precision = FUNCTIONS[node.primitive.name], self.precision.of(node.dtype)
        costs = node.primitive.costs
        share, floor = precision.noise(costs[0]), precision.rates.get(f"{costs[0]}_floor", 0.0) / 2
        by_exponent = precision.rates.get(f"{costs[0]}_exponent", 0.0) / 2
        started = _started_terms(node)

        def block(*given: Array) -> Array:
            value = np.asarray(rule.value(*given))
            deviation = self._floored(
                rule.scale(value, *given) if rule.scale else value, share, precision
            )
            if floor:
                deviation = np.abs(deviation) + floor
            if by_exponent:
                deviation = np.abs(deviation) + np.abs(by_exponent * value * given[1])
            for terms, start in zip(started, reversed(given), strict=False):
                if terms > 1:  # An accumulator that starts here rounds it at every addition.
                    each = ROUNDING_RMS * precision.accumulator.roundoff * math.sqrt(terms)
                    value = self._moved_block(value, each * start)
            return self._moved_block(value, deviation)

        return in_blocks(shape_of(node), block, *operands)

    def _sum(self, node: Node, operands: Sequence[Array], exact: bool) -> Array:
        """The deviation is the same in each sample, and so is the sum itself if its terms are."""
        known, deviation = self._sums.get(node, (None, None))
        value = plain(node, self.inputs, *operands) if known is None else known
        if deviation is None:
            deviation = _deviation_of_sum(node, self.precision.of(node.dtype), value, operands)
            self._sums[node] = value if exact else None, deviation
        return self._moved(value, deviation)


def _started_terms(node: Node) -> list[int]:
    """For each operand of an addition, how many terms it has if it is itself a sum."""
    found = []
    for operand in node.operands if node.primitive.name == "add" else ():
        while operand.primitive.name in _REARRANGING:
            operand = operand.operands[0]
        found.append(
            sums.term_counts(operand) if operand.primitive.name in ("sum", "contract") else 0
        )
    return found


def _deviation_of_sum(
    node: Node, precision: Precision, value: Array, operands: Sequence[Array]
) -> Array:
    """The typical error of adding the terms one after another, from their sum and their squares.

    Of n terms in random order, with sum S and sum of squares Q, the partial sums have a mean
    square of about S²/3 + Q/2, and each is rounded once.
    """
    if node.primitive.name == "contract":
        terms = sums.term_counts(node)
        squares = sums.product(node.params["labels"], *map(np.square, operands))
    else:
        summed = sums.linear_map(node, *operands[1:])
        terms, squares = sums.term_counts(node, summed), summed(np.square(operands[0]))
    unit = precision.accumulator.roundoff * node.params.get("roundings", 1)
    rounding, storing = (ROUNDING_RMS * unit) ** 2, (ROUNDING_RMS * precision.stored) ** 2
    either = (unit * terms / _TERMS_PER_UNIT_OF_DRIFT) ** 2 / 2 + storing * (
        terms >= SPLIT_TERMS
    ) / 2
    if node.primitive.name == "contract":
        either += (_TF32_MEAN_LOSS * precision.truncated) ** 2
    of_total, of_squares = (
        rounding * terms / 3 + storing + either,
        rounding * (terms / 2 + 1) + either,
    )

    def deviation(value: Array, squares: Array, of_total: Any, of_squares: Any) -> Any:
        variance = of_total * np.square(value) + of_squares * squares
        if precision.fp8_sums and node.primitive.name == "contract":
            # Cutting toward zero adds up only as far as the terms agree in sign beyond chance.
            depth, agreeing = max(terms, FP8_BLOCK), np.square(value) - _BY_CHANCE * squares
            variance += FP8_SUM_NOISE**2 * depth * (squares + depth * np.maximum(agreeing, 0.0))
        found = np.sqrt(variance)
        if precision.storage.name != "float16":
            return found
        return np.maximum(found, np.minimum(np.abs(value), precision.underflow / 3))

    return in_blocks(value.shape, deviation, value, squares, of_total, of_squares)
