"""Shrinking a failing case: first its sizes and layouts, then its attributes and values.

A move gives variants of a case that are simpler in one respect, such as the length of one
dimension, with the boldest first. The first variant that still fails becomes the case, and the move
is made again until it finds none. Small variants are cheap to judge, so a large case costs little
more than the smallest one that fails.

The kernel is only ever called with what the generator could have made: a valid case stays valid,
and one that the plug-in accepts stays accepted.

Hypothesis's shrinker cannot serve here, as most cases come from scenarios and not from its choices.
"""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

from ...generate.layouts import consistent
from ...model.case import Case
from ...model.structure import Scope, in_domain, refusal_of
from . import simpler, smaller
from .edits import Move, mended

_PASSES = (
    smaller.small_corners,
    simpler.plain_options,
    smaller.shorter_dimensions,
    smaller.fewer_axes,
    simpler.plain_attributes,
    simpler.plain_shapes,
    simpler.plain_values,
)


@dataclass
class Allowance:
    """What shrinking may spend. A call costs 1, or more if it is large or crashes."""

    calls: float
    seconds: float
    clock: Callable[[], float] = time.monotonic

    @cached_property
    def _start(self) -> float:
        """The first time that it is asked, so that confirming the failure is not charged."""
        return self.clock()

    @property
    def spent(self) -> bool:
        return self.calls <= 0 or self._start + self.seconds < self.clock()


def shrink(scope: Scope, case: Case, fails: Callable[[Case], bool], allowance: Allowance) -> Case:
    """Take each simpler case that still fails, until none does or the allowance is spent."""
    tried = {_fingerprint(case)}
    is_valid, is_accepted = not refusal_of(scope.op, case), in_domain(scope, case)

    def step(move: Move, case: Case) -> Case | None:
        for variant in move(case):
            if allowance.spent:
                break
            candidate = variant and consistent(mended(scope, case, variant))
            if not candidate or (key := _fingerprint(candidate)) in tried:
                continue
            tried.add(key)
            if is_accepted and not in_domain(scope, candidate):
                continue
            if not (is_valid and refusal_of(scope.op, candidate)) and fails(candidate):
                return candidate
        return None

    while True:
        start = case
        for moves in _PASSES:
            for move in moves(scope, case):
                if allowance.spent:
                    return case
                while found := step(move, case):
                    case = found
        if case is start:
            return case


def _fingerprint(case: Case) -> Hashable:
    tensors = [
        (name, array.axes, array.layout, array.values.dtype, hash(array.values.tobytes()))
        for name, array in case.tensors.items()
    ]
    return (*tensors, repr((case.attributes, case.wrt, case.symbols)))
