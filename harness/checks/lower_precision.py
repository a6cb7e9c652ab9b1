"""The least loss of precision under which a kernel's wrong values are right.

A loose enough precision excuses many a real fault on some case. So a loss counts only if it
explains every failure, or else if it shows wherever random data can show it, as rounding does.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...reference.precision import NARROWINGS
from ..generate.large import LARGE
from .problem import Problem
from .subject import Subject
from .trial import Trial, attempt, core_verdicts
from .verdict import Verdict

Losses = frozenset[str]

WRONG_VALUES = ("values", "accuracy")

# So many failing cases of random data are kept, for each of the two roles.
_SAMPLED = 24

# Errors under this share of a precision's typical ones are not that precision's doing.
_LEAST_NOISE = 1 / 16

# One lost term of a long sum looks like 16-bit rounding, so that takes this many cases to believe.
_LEAST_CASES_FOR_16_BITS = 3


@dataclass
class Sample:
    """The first calls on random data: those with wrong values, and by role how many were right."""

    wrong: list[tuple[Trial, Verdict]] = field(default_factory=list)
    right: Counter[str] = field(default_factory=Counter)

    def enter(self, trial: Trial, verdicts: Sequence[Verdict]) -> None:
        own = core_verdicts(trial, verdicts)
        if not own or not trial.problem.evaluation.random or trial.case.elements > 4 * LARGE:
            return
        if sum(each.role == trial.role for each, _ in self.wrong) >= _SAMPLED:
            return
        if wrong := next((v for v in own if v.symptom in WRONG_VALUES), None):
            self.wrong.append((trial.on(trial.problem.case), wrong))  # Without its evaluations.
        else:
            self.right[trial.role] += any(verdict.excesses for verdict in own)


def noise_under(subject: Subject, trial: Trial, losses: Losses) -> float | None:
    """The trial's error as a multiple of these losses' typical one, or 0 if that is not measured.

    None if they do not make it right.
    """
    definition = replace(trial.problem.definition, precision=losses)
    lowered = replace(trial, problem=Problem(definition, trial.problem.case))
    own = core_verdicts(lowered, attempt(subject, lowered))
    compared = any(v.status == "pass" and v.share is not None for v in own)
    if not compared or any(verdict.failed for verdict in own):
        return None
    return max((v.excesses[0].ratio for v in own if v.excesses), default=0.0)


def least_loss(subject: Subject, failing: Sequence[Trial], sample: Sample) -> Losses | None:
    """The PRECISION to go on at, if any. `failing` are the witnesses of wrong values so far."""
    if not failing:
        return None
    sampled = [trial for trial, _ in sample.wrong]
    choices = list(_choices(subject.domain.precision, failing[0]))
    for losses in choices:
        noises = []
        for trial in (*failing, *sampled):
            if (noise := noise_under(subject, trial, losses)) is None:
                break
            noises.append(noise)
        else:
            if losses.isdisjoint(NARROWINGS) or max(noises) >= _LEAST_NOISE:
                return losses
    if not choices or len(sampled) <= min(sample.right[t.role] for t in (*failing, *sampled)):
        return None
    loosest = frozenset().union(*choices) - {"fused"}
    near = [trial for trial in sampled if noise_under(subject, trial, loosest) is not None]
    for losses in choices:
        noisy = (t for t in near if (noise_under(subject, t, losses) or 0.0) >= _LEAST_NOISE)
        least = 1 if losses.isdisjoint(NARROWINGS) else _LEAST_CASES_FOR_16_BITS
        counts = Counter(trial.role for trial in noisy).items()
        if any(count >= least and count > sample.right[role] for role, count in counts):
            return losses
    return None


def _choices(declared: Losses, trial: Trial) -> Iterator[Losses]:
    """The declarations to try, the smallest loss first."""
    dtype, unfused = trial.case.dtype, declared - {"fused"}
    if declared != unfused:
        yield unfused
    additions = [] if dtype == "float64" else [{"fast-math"}]
    if dtype == "float32":
        additions += [{"tf32"}, {"tf32", "fast-math"}]
    inputs = trial.problem.op.inputs
    if any(each and each.startswith("float8") for input in inputs for each in input.dtypes):
        additions.append({"fp8-sums"})
    yield from (declared | each for each in additions if not each & declared)
    narrower = NARROWINGS[NARROWINGS.index(dtype) + 1 :] if dtype in NARROWINGS else NARROWINGS
    yield from (unfused | {name} for name in narrower if name not in declared)
