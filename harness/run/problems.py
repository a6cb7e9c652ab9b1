"""From outlines to problems that the reference can afford. Whatever is dropped is counted."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from ...reference.definition import Definition
from ..checks.evaluation import MOST_BYTES
from ..checks.problem import Problem, estimate
from ..checks.reach import roles_judged_at_core
from ..generate.compose import compose, filled, frame_within
from ..generate.frame import Frame
from ..generate.outline import Outline
from ..model.structure import Scope

NO_VALID_CALL = "no valid call has the shapes that a scenario asks for"
OVER_TIME = "the reference's time for this effort was used up"
OVER_MEMORY = "a case is too large for the reference's memory"

ASSURED = 4  # So many cases of a group run whatever they cost, or nothing might be judged.

# Most dense cases need less than an even share of the time that is left, so one may take two.
# None is cut below a quarter of the usual limit, so together they may overrun by a half.
_MOST_SHARES, _LEAST_SHARE, _OVERRUN = 2, 4, 1.5

# A long sum of values near 1 may leave the ordinary range. These powers of its length are tried as
# divisors: about 1/4, 1/2 and others between, which suit sums of fourth powers, squares and so on.
_DIVIDING_POWERS = (0.0, 0.27, 0.5, 0.39, 0.0, 0.6)


@dataclass
class Meter:
    """The modelled seconds that a group of cases has left. Its first `assured` cases always run."""

    seconds: float
    assured: int = 0

    def admits(self, seconds: float) -> bool:
        if seconds > self.seconds and self.assured <= 0:
            return False
        self.seconds, self.assured = self.seconds - seconds, self.assured - 1
        return True


@dataclass(frozen=True)
class Problems:
    """Makes the problems of one operator and dtype. A `group` names the seeds of its cases."""

    definition: Definition
    scope: Scope
    dtype: str
    max_elements: int | None
    dropped: Counter[str]

    def seed(self, group: str) -> str:
        return f"{self.scope.op.name}/{self.dtype}/{group}"

    def one(self, outline: Outline, random: Random, meter: Meter) -> Problem | None:
        case = compose(self.scope, self.dtype, outline, random)
        if case is None:
            self.dropped[NO_VALID_CALL] += 1
        return case and self.admitted(Problem(self.definition, case), meter)

    def admitted(self, problem: Problem, meter: Meter) -> Problem | None:
        if not self.scope.backward:  # Then no time goes into gradients that nobody compares.
            problem = Problem(self.definition, problem.forward_case)
        if reason := problem.skipped or ("" if meter.admits(problem.seconds) else OVER_TIME):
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
            self.dropped["the formula's result is unspecified on a long case"] += 1
        return best

    def dense(
        self, outlines: Sequence[Outline], group: str, seconds: float, seconds_each: float
    ) -> Iterator[Problem]:
        """Dense cases, each cut down to its share of the time before any tensor is allocated."""
        meter = Meter(seconds * _OVERRUN, ASSURED)
        for at, outline in enumerate(outlines):
            share = _MOST_SHARES * max(seconds, 0.0) / (len(outlines) - at)
            limit = min(max(share, seconds_each / _LEAST_SHARE), seconds_each)
            seed = f"{self.seed(group)}/{at}"
            frame = frame_within(
                self.scope, self.dtype, outline, seed, partial(self._excess, limit)
            )
            cost, size = self._cost(frame) if frame else (0.0, 0)
            if size > MOST_BYTES:
                self.dropped[OVER_MEMORY] += 1
            elif not meter.admits(cost):
                self.dropped[OVER_TIME] += 1
            elif not (case := frame and filled(frame, Random(seed))):
                self.dropped[NO_VALID_CALL] += 1
            elif problem := self.admitted(Problem(self.definition, case), Meter(math.inf)):
                seconds -= cost
                yield problem

    def _excess(self, seconds: float, frame: Frame) -> float:
        """How many times too large a frame is: for this time, for memory, or for MAX_ELEMENTS."""
        cost, size = self._cost(frame)
        elements = max(map(math.prod, frame.shapes.values())) / (self.max_elements or math.inf)
        return max(cost / seconds, size / MOST_BYTES, elements)

    def _cost(self, frame: Frame) -> tuple[float, int]:
        return estimate(self.definition, self.dtype, frame.shapes, frame.attributes, frame.dtypes)
