"""Shrinking a failing case: first its layouts and sizes, then its attributes and values."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from ...generate.layouts import consistent
from ...model.case import Case
from ...model.structure import Scope
from . import simpler, smaller


@dataclass
class Allowance:
    """What shrinking may spend. A call costs 1, or more if it is large or crashes."""

    calls: float
    seconds: float

    def __post_init__(self) -> None:
        self._deadline = time.monotonic() + self.seconds

    @property
    def spent(self) -> bool:
        return self.calls <= 0 or time.monotonic() > self._deadline


def shrink(scope: Scope, case: Case, fails: Callable[[Case], bool], allowance: Allowance) -> Case:
    """Take each simpler case that still fails, until none does or the allowance is spent."""
    passes = (
        simpler.plain_options,
        smaller.shorter_stretches,
        smaller.fewer_entries,
        smaller.fewer_axes,
        simpler.plain_attributes,
        simpler.plain_shapes,
        simpler.plain_values,
    )
    tried: set[bytes] = {_fingerprint(case)}
    improved = True
    while improved:
        improved = False
        for candidates in passes:
            progress = True
            while progress:
                progress = False
                for candidate in filter(None, map(consistent, candidates(scope, case))):
                    if allowance.spent:
                        return case
                    if (key := _fingerprint(candidate)) in tried:
                        continue
                    tried.add(key)
                    if fails(candidate):
                        case, progress, improved = candidate, True, True
                        break
    return case


def _fingerprint(case: Case) -> bytes:
    tensors = [(name, a.axes, a.layout, a.values.tobytes()) for name, a in case.tensors.items()]
    return repr((tensors, case.attributes, case.wrt, case.symbols)).encode()
