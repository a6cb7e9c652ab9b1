"""The least loss of precision under which a kernel's wrong values are right.

A loose enough precision excuses many a real fault on some case: one term lost from a long sum
looks like rounding to 16 bits. But rounding shows on small random data too, where a lost term is
absent or gross. So that is asked of a 16-bit loss, and of any loss that leaves errors behind.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

from ...reference.precision import NARROWINGS
from ..checks.problem import Problem
from ..checks.subject import Subject
from ..checks.trial import Trial, attempt, core_verdicts, examine
from ..checks.verdict import TOO_WIDE, WRONG_VALUES
from ..generate.compose import compose
from ..generate.tiling import Tiling
from ..model.structure import Scope
from .resizing import aligned
from .witnesses import Witness

Losses = frozenset[str]

# The sizes of the small calls: under any tile, then whole tiles, which a fault in a tail spares.
# At the later ones a lost term is within 16 bits' bound.
_SIZES, _SIZES_FOR_16_BITS = (8, 32, 128), (8,)
_MOST_SECONDS = 1.0  # That the reference may take on one.

# An error under this share of a loss's bound is not that loss's doing. Rounding reaches about 0.1.
_LEAST_SHARE = 1 / 64


def share_under(subject: Subject, trial: Trial, losses: Losses) -> float | None:
    """The trial's error as a share of what these losses allow. None if they do not mend it."""
    definition = replace(trial.problem.definition, precision=losses)
    lowered = replace(trial, problem=Problem(definition, trial.problem.case))
    own = core_verdicts(lowered, attempt(subject, lowered))
    if not own or not all(v.status == "pass" or v.gap == TOO_WIDE for v in own):
        return None
    return max(verdict.share or 0.0 for verdict in own)


@dataclass
class LossSearch:
    """`failing` are the witnesses of wrong values so far, of which there is at least one."""

    subject: Subject
    scope: Scope
    failing: list[Trial]

    def __post_init__(self) -> None:
        self._small: dict[int, Sequence[Witness]] = {}

    def least(self) -> Losses | None:
        """The PRECISION to go on at, if any."""
        self.failing.sort(key=lambda trial: trial.case.elements)  # The cheapest refutation first.
        choices = list(self._choices())
        for losses in choices:
            mends = all(share_under(self.subject, t, losses) is not None for t in self.failing)
            if mends and (self._is_plausible(losses) or self.witness(losses)):
                return losses
        return next((losses for losses in choices if self.witness(losses)), None)

    def witness(self, losses: Losses) -> Witness | None:
        """A small call on random data that is wrong, by about as much as these losses allow."""
        for size in _SIZES if losses.isdisjoint(NARROWINGS) else _SIZES_FOR_16_BITS:
            if size not in self._small:
                self._small[size] = list(self._wrong_at(size))
            for each in self._small[size]:
                if (share_under(self.subject, each.trial, losses) or 0.0) >= _LEAST_SHARE:
                    return each
        return None

    def _is_plausible(self, losses: Losses) -> bool:
        """A library may use its matrix unit only at large sizes, but then on any data."""
        added = losses - self.subject.domain.precision
        is_dense = any(trial.case.random_data for trial in self.failing)
        return added.isdisjoint(NARROWINGS) and (is_dense or "tf32" not in added)

    def _wrong_at(self, size: int) -> Iterator[Witness]:
        dtype = self.failing[0].case.dtype
        tiling = Tiling(self.scope, dtype, Random(0))
        case = compose(self.scope, dtype, tiling.without_options(tiling.outline([size])), Random(0))
        case = case and aligned(self.scope, case)
        problem = case and Problem(self.subject.definition, case)
        if not problem or problem.seconds > _MOST_SECONDS:
            return
        for probe in dict.fromkeys(each.probe for each in self.failing):
            trial = Trial(probe, problem)
            own = core_verdicts(trial, examine(self.subject, trial))  # Not where such calls hang.
            if wrong := next((v for v in own if v.symptom in WRONG_VALUES), None):
                yield Witness(trial, wrong)

    def _choices(self) -> Iterator[Losses]:
        """The declarations to try, the smallest loss first."""
        declared, dtype = self.subject.domain.precision, self.failing[0].case.dtype
        unfused = declared - {"fused"}
        if declared != unfused:
            yield unfused
        given = (array.values.dtype.name for t in self.failing for array in t.case.inputs.values())
        additions = [{"fp8-sums"}] if any(name.startswith("float8") for name in given) else []
        if dtype != "float64":
            additions.append({"fast-math"})
        if dtype == "float32":
            additions += [{"tf32"}, {"tf32", "fast-math"}]
        yield from (declared | each for each in additions if not each & declared)
        narrower = NARROWINGS[NARROWINGS.index(dtype) + 1 :] if dtype in NARROWINGS else NARROWINGS
        yield from (unfused | {name} for name in narrower if name not in declared)
