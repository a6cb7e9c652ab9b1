"""From outlines to problems that the reference can afford. Whatever is dropped is counted."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from ...reference.definition import Definition
from ...reports.reasons import Reason
from ..checks.evaluation import MOST_BYTES, MOST_SECONDS, estimate
from ..checks.problem import Problem
from ..checks.reach import roles_judged_at_core
from ..generate.compose import compose, cut_to_fit, filled, smallest, valid_frame
from ..generate.frame import Frame
from ..generate.outline import Outline
from ..model.structure import Scope
from ..triage.resizing import aligned

ASSURED = 4  # So many cases of a group run whatever they cost, or nothing might be judged.

# No share of the time for dense cases is less, since their settings alone can add this much.
_LEAST_SHARE = 0.005

# Cutting for time stops at these sizes: past the smallest tile, or fewer beside a long dimension.
_LEAST_SIZE, _LEAST_BESIDE_LONG = 21, 5

# A case in up to three dimensions may take twice its share, rather than fit in one tile of 64.
_PAST_ONE_TILE, _FEW_DIMENSIONS = 70, 3

# So dense cases together may overrun their time, by this factor.
_OVERRUN = 3

# A long sum of values near 1 may leave the ordinary range. These powers of its length are tried as
# divisors: about 1/4, 1/2 and others between, which suit sums of fourth powers, squares and so on.
_DIVIDING_POWERS = (0.0, 0.27, 0.5, 0.39, 0.0, 0.6)

# A group's time counts as used up once so many cases in a row have not fitted into it.
_MISFITS = 8


@dataclass
class Meter:
    """The modelled seconds that a group of cases has left. Its first `assured` cases always run."""

    seconds: float
    assured: int = 0
    misfits: int = 0

    def admits(self, seconds: float) -> bool:
        if seconds > self.seconds and self.assured <= 0:
            self.misfits += 1
            return False
        self.seconds, self.assured, self.misfits = self.seconds - seconds, self.assured - 1, 0
        return True


@dataclass
class _Costs:
    """Estimates for dense frames. Their seconds leave out the `fixed` part, which no cut saves."""

    definition: Definition
    fixed: float = 0.0
    _known: dict[str, tuple[float, int]] = field(default_factory=dict)

    def of(self, frame: Frame) -> tuple[float, int]:
        call = (frame.dtype, frame.shapes, frame.attributes, frame.dtypes)
        if (key := repr(call)) not in self._known:
            self._known[key] = estimate(self.definition, *call)
        seconds, size = self._known[key]
        return max(seconds - self.fixed, 0.0), size


@dataclass(frozen=True)
class Problems:
    """Makes the problems of one operator and dtype. A `group` names the seeds of its cases."""

    definition: Definition
    scope: Scope
    dtype: str
    max_elements: int | None
    dropped: Counter[Reason]

    def seed(self, group: str) -> str:
        return f"{self.scope.op.name}/{self.dtype}/{group}"

    def one(self, outline: Outline, random: Random, meter: Meter) -> Problem | None:
        if meter.misfits >= _MISFITS:  # Even finding what a case would cost takes time.
            self.dropped[Reason.EFFORT_SPENT] += 1
            return None
        case = compose(self.scope, self.dtype, outline, random)
        if case is None:
            self.dropped[Reason.NO_VALID_CALL] += 1
            return None
        return self.admitted(Problem(self.definition, case), meter)

    def admitted(self, problem: Problem, meter: Meter) -> Problem | None:
        if not self.scope.backward:  # Then no time goes into gradients that nobody compares.
            problem = Problem(self.definition, problem.forward_case)
        if (case := aligned(self.scope, problem.case)) is None:
            self.dropped[Reason.MISALIGNED] += 1
            return None
        if case is not problem.case:
            problem = Problem(self.definition, case)
        if reason := problem.skipped or (
            None if meter.admits(problem.seconds) else Reason.EFFORT_SPENT
        ):
            self.dropped[reason] += 1
        return None if reason else problem

    def each(self, outlines: Iterable[Outline], group: str, meter: Meter) -> Iterator[Problem]:
        for at, outline in enumerate(outlines):
            if problem := self.one(outline, Random(f"{self.seed(group)}/{at}"), meter):
                yield problem

    def in_range(self, outlines: Iterable[Outline], group: str, meter: Meter) -> Iterator[Problem]:
        """Long cases. Each is made again with smaller values until core clauses apply to it."""
        for at, outline in enumerate(outlines):
            if problem := self.one_in_range(outline, Random(f"{self.seed(group)}/{at}"), meter):
                yield problem

    def one_in_range(self, outline: Outline, random: Random, meter: Meter) -> Problem | None:
        best, most = None, -1
        binades = math.log2(max(outline.form.lengths, default=2))
        for power in _DIVIDING_POWERS:
            smaller = replace(outline, binades=-round(power * binades), balance=1)
            problem = self.one(smaller, random, meter)
            if problem is None:
                return best
            if problem.forward and (judged := roles_judged_at_core(problem)) > most:
                best, most = problem, judged
                if judged == 2:  # Both its values and its gradients are.
                    break
        if best is None:
            self.dropped[Reason.UNSPECIFIED_WHEN_LONG] += 1
        return best

    def dense(self, outlines: Sequence[Outline], group: str, seconds: float) -> Iterator[Problem]:
        """Dense cases, the costliest cut down to an even share before any tensor is allocated."""
        seeds = [f"{self.seed(group)}/{at}" for at in range(len(outlines))]
        frames = [
            valid_frame(self.scope, self.dtype, outline, Random(seed))
            for outline, seed in zip(outlines, seeds, strict=True)
        ]
        valid, costs = [frame for frame in frames if frame], _Costs(self.definition)
        if valid:
            costs.fixed = costs.of(smallest(valid[0]))[0]
        share = _even_share([(costs.of(each)[0], each.outline.shares) for each in valid], seconds)
        meter = Meter(seconds * _OVERRUN, ASSURED)
        for frame, seed in zip(frames, seeds, strict=True):
            frame = frame and cut_to_fit(frame, seed, lambda f: self._excess(f, share, costs))
            needed, size = costs.of(frame) if frame else (0.0, 0)
            if size > MOST_BYTES:
                self.dropped[Reason.REFERENCE_TOO_LARGE] += 1
            elif needed > MOST_SECONDS or not meter.admits(needed):
                self.dropped[Reason.EFFORT_SPENT] += 1
            elif not (case := frame and filled(frame, Random(seed))):
                self.dropped[Reason.NO_VALID_CALL] += 1
            elif problem := self.admitted(Problem(self.definition, case), Meter(math.inf)):
                yield problem

    def _excess(self, frame: Frame, share: float, costs: _Costs) -> float:
        """How many times too large a frame is: for its time, for memory, or for MAX_ELEMENTS."""
        sizes, kept = frame.outline.form.sizes, frame.outline.kept
        seconds, size = costs.of(frame)
        longest = max((n for name, n in sizes.items() if name not in kept), default=0)
        is_few = sum(size > _LEAST_SIZE for size in sizes.values()) <= _FEW_DIMENSIONS
        share *= frame.outline.shares * (2 if is_few and longest <= _PAST_ONE_TILE else 1)
        if longest <= (_LEAST_BESIDE_LONG if kept else _LEAST_SIZE):
            share = math.inf
        elements = max(map(math.prod, frame.shapes.values())) / (self.max_elements or math.inf)
        return max(seconds / min(share, MOST_SECONDS), size / MOST_BYTES, elements)


def _even_share(claims: Sequence[tuple[float, int]], seconds: float) -> float:
    """The seconds in one share, if each claim of (cost, shares) gets the lesser of the two."""
    shares = sum(own for _, own in claims)
    for cost, own in sorted(claims, key=lambda claim: claim[0] / claim[1]):
        if cost / own > seconds / shares:
            return max(seconds / shares, _LEAST_SHARE)
        seconds, shares = seconds - cost, shares - own
    return math.inf
