"""Testing the harness: wrong kernels that it must catch, and right ones that it must pass.

Evaluating the reference is the main cost, so kernels that would get the same cases share them.
The cases come in batches of bounded size: each batch is put to every kernel that is still
undecided, and then dropped.
"""

import pkgutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from ...spec.clauses import LEVELS, Level
from ..checks.accuracy import Excess
from ..checks.subject import Subject
from ..checks.trial import Trial, examine, examined
from ..checks.verdict import Verdict
from ..generate.budgets import Effort
from ..model import catalog
from ..model.protocol import Load, Role
from ..model.sources import Source
from ..model.structure import Scope
from ..triage import witnesses
from ..triage.witnesses import Witness
from ..worker.client import Worker
from . import baseline
from .diagnosis import allowance
from .pool import Interruption
from .suite import Suite

LIBRARY = "opconform.impls.selftest"

# A batch ends once its cases store this many elements. With their results that is about 0.5 GB.
_BATCH_ELEMENTS = 1 << 22

# Most faults show early, so batches start this small, and double.
_FIRST_BATCH_TRIALS = 24

# Right kernels take turns, one in so many, at the cases that are long but mostly repeat.
_LONG, _TURNS = 1 << 20, 5

# For each seed, right kernels get one in so many of the dense cases again, with new values.
_RESEEDED_ONE_IN = 20

# No kernel of the library hangs, and some loop over millions of tiles in Python.
_TIMEOUT_SECONDS = 900.0

_NO_EXCESS = Excess(0.0, 1.0)


@dataclass(frozen=True)
class Kernel:
    """One operator of a library entry.

    A fault has the `level` that it should be caught at, and may name the `clause`. It lies in the
    function of one `role`, and if it `needs_size`, it cannot show on a handful of elements.
    A `control` is the right kernel that faults were put into. It gets each batch of cases that
    one of them gets, and those of quick effort in its last dtype.
    With a `load`, the plug-in and the operator's spec are those that it names.
    """

    name: str
    op: str
    level: Level | None = None
    clause: str | None = None
    role: Role | None = None
    needs_size: bool = False
    control: bool = False
    load: Load | None = None


@dataclass(frozen=True)
class Outcome:
    """`clause` is the first failed at the kernel's level or a stricter one; core, for a right one.

    `seeds` is how many of the seeds led to it. `worst_share` is the largest error at core as a
    share of its bound. `worst_whole` and `worst_slice` came closest to the accuracy test's limits.
    """

    kernel: Kernel
    baseline_fails: bool = False
    clause: str | None = None
    level: Level | None = None
    seeds: int = 0
    elements: int = 0
    summary: str = ""
    worst_share: float = 0.0
    worst_whole: Excess = _NO_EXCESS
    worst_slice: Excess = _NO_EXCESS

    @property
    def blames(self) -> bool:
        """A kernel that only differs in convention, or is not robust, is right at core too."""
        return self.level == "core" != self.kernel.level

    def misses(self, seeds: int) -> bool:
        return self.kernel.level is not None and self.seeds < seeds


class _Examinee:
    """A kernel under examination. All take turns in one worker, each built afresh for its turn."""

    def __init__(self, kernel: Kernel, worker: Worker) -> None:
        self.kernel, self.outcome, self.failed = kernel, Outcome(kernel), False
        worker.switch(_load(kernel))
        self.subject = Subject(catalog.load([*map(Path, worker.load.specs)])[kernel.op], worker)
        self.dtypes = worker.description.dtypes_of(kernel.op)

    def take_turn(self) -> None:
        self.subject.worker.switch(_load(self.kernel))

    def concerns(self, trial: Trial) -> bool:
        return self.kernel.role in (None, trial.role)

    def judge(self, trials: Iterable[Trial]) -> None:
        self.take_turn()
        for trial, verdicts in examined(self.subject, filter(self.concerns, trials)):
            self._enter(trial, verdicts)
            if self.failed:
                return

    def steer(self, tried: list[Trial], trial: Trial) -> float:
        """Judge one trial of a search, and keep it in `tried` for other kernels."""
        tried.append(trial)
        return 0.0 if self.failed else self._enter(trial, examine(self.subject, trial))

    def _level(self, verdict: Verdict) -> int:
        return LEVELS.index(self.subject.op.all_clauses[verdict.claim.clause].level)

    def _counts(self, verdict: Verdict) -> bool:
        if self.kernel.clause and self._level(verdict):
            return verdict.claim.clause == self.kernel.clause
        return self._level(verdict) <= LEVELS.index(self.kernel.level or "core")

    def _enter(self, trial: Trial, verdicts: list[Verdict]) -> float:
        for verdict in verdicts:
            if verdict.share and not self._level(verdict):
                self._measure(verdict.share, verdict.excesses)
        if failures := [v for v in verdicts if v.failed and self._counts(v)]:
            self.failed = True
            if not self.outcome.clause:
                self._describe(Witness(trial, min(failures, key=self._level)))
        return max((verdict.share or 0.0 for verdict in verdicts), default=0.0)

    def _measure(self, share: float, excesses: Sequence[Excess]) -> None:
        if not excesses and share > self.outcome.worst_share:
            self.outcome = replace(self.outcome, worst_share=share)
        for excess in excesses:
            if excess.axis is None and excess.share > self.outcome.worst_whole.share:
                self.outcome = replace(self.outcome, worst_whole=excess)
            elif excess.axis is not None and excess.share > self.outcome.worst_slice.share:
                self.outcome = replace(self.outcome, worst_slice=excess)

    def _describe(self, witness: Witness) -> None:
        clause = self.subject.op.all_clauses[witness.verdict.claim.clause]
        case, evidence = witness.trial.case, witness.verdict.evidence
        if not self.kernel.needs_size:
            shrunk = witnesses.minimise(self.subject, witness, allowance("quick"))
            case, evidence = shrunk.trial.case, shrunk.verdict.evidence
        assert evidence
        details = f"{case.dtype}, {case.shapes}, {dict(case.attributes)}"
        self.outcome = replace(
            self.outcome,
            clause=f"{self.kernel.op}.{clause.name}",
            level=clause.level,
            elements=case.elements,
            summary=f"{evidence.summary} ({details}, scenario {witness.trial.case.scenario})",
        )


def _load(kernel: Kernel) -> Load:
    return kernel.load or Load(Source(kernel.name, kernel.name, LIBRARY, "build", kernel.name))


# A suite, and the kernels that it serves.
_Group = tuple[Suite, list[_Examinee]]


def _meets_dense_cases_first(kernel: Kernel) -> bool:
    return kernel.needs_size or not kernel.level


# The order in which kernels meet the groups of Suite.fixed_trials, which changes only the cost.
_SMALL, _INVALID, _DENSE, _LONG_AXES = range(4)
_STAGES: tuple[tuple[int, Callable[[Kernel], bool]], ...] = (
    (_DENSE, _meets_dense_cases_first),
    (_INVALID, lambda _: True),
    (_SMALL, lambda _: True),
    (_LONG_AXES, lambda _: True),
    (_DENSE, lambda kernel: kernel.control or not _meets_dense_cases_first(kernel)),
)


@dataclass
class Examiner:
    """Judges the kernels of one operator at a time."""

    seeds: Sequence[int]
    effort: Effort = "standard"
    _worker: Worker | None = None

    def serve(self, job: Sequence[Kernel], interruption: Interruption) -> Iterator[Outcome]:
        self._worker = self._worker or Worker(_load(job[0]), _TIMEOUT_SECONDS)
        interruption.hooks[:] = [self._worker.abandon]
        candidates = [_Examinee(kernel, self._worker) for kernel in job]
        groups = _groups(candidates, self.effort)
        for suite, members in groups:
            _try_baseline(suite, members)
            controls = [m for m in members if m.kernel.control and suite.dtype == m.dtypes[-1]]
            _put(replace(suite, effort="quick").trials(), controls, controls, interruption)
        # The fixed trials are the same for every seed, so a failure among them counts for all.
        for stage, is_due in _STAGES:
            for suite, members in groups:
                due = [each for each in members if is_due(each.kernel)]
                _put(suite.fixed_trials()[stage], due, _subjects(due), interruption)
                for each in [each for each in candidates if each.failed and not interruption()]:
                    candidates.remove(each)
                    yield replace(each.outcome, seeds=len(self.seeds))
        for seed in self.seeds:
            for suite, members in groups:
                seeded = replace(suite, seed=seed)
                right = [each for each in _subjects(members) if not each.kernel.level]
                _put(seeded.reseeded(_RESEEDED_ONE_IN), right, right, interruption)
                if not interruption():
                    _search(seeded, _subjects(members))
            for each in candidates:
                each.outcome = replace(each.outcome, seeds=each.outcome.seeds + each.failed)
                each.failed = False
        if not interruption():
            yield from (each.outcome for each in candidates)

    def close(self) -> None:
        if self._worker:
            self._worker.stop()


def _groups(candidates: Sequence[_Examinee], effort: Effort) -> list[_Group]:
    """Kernels share cases if they take the same arguments and declare the same domain.

    A fault outside the gradient gets the cases of a plug-in whose gradient is right.
    """
    groups: dict[tuple[object, ...], _Group] = {}
    for each in candidates:
        op, own = each.subject.op, each.subject.scope
        scope = Scope(op, own.free | set(op.cotangents.values()), own.domain)
        for dtype in each.dtypes:
            key = (scope.free, repr(scope.domain), dtype)
            suite = Suite(each.subject.definition, scope, dtype, effort)
            groups.setdefault(key, (suite, []))[1].append(each)
    return sorted(groups.values(), key=lambda group: -len(group[1]))


def _subjects(members: Sequence[_Examinee]) -> list[_Examinee]:
    return [each for each in members if not each.kernel.control]


def _put(
    trials: Iterator[Trial],
    members: Sequence[_Examinee],
    awaited: Sequence[_Examinee],
    stopping: Interruption,
) -> None:
    """Put the trials to each member until it fails. None is made once all the awaited have."""
    turn, most = 0, _FIRST_BATCH_TRIALS
    while not all(each.failed for each in awaited) and not stopping():
        batch, stored = [], 0
        for trial in islice(trials, most):
            turn += _is_long(trial)
            batch.append((turn, trial))
            stored += sum(array.values.size for array in trial.case.tensors.values())
            if stored > _BATCH_ELEMENTS:
                break
        if not batch:
            return
        most *= 2
        sharing = sum(not each.kernel.level for each in members) >= _TURNS
        for place, each in enumerate(members):
            skips = sharing and not each.kernel.level
            own = (t for at, t in batch if not (skips and _is_long(t) and (at + place) % _TURNS))
            if not each.failed:
                each.judge(takewhile(lambda _: not stopping(), own))


def _is_long(trial: Trial) -> bool:
    return trial.case.elements >= _LONG and not trial.case.random_data


def _search(suite: Suite, members: Sequence[_Examinee]) -> None:
    """A wrong kernel steers its own search, as in a run. The right ones take turns to steer one."""
    undecided = [each for each in members if not each.failed]
    right = [each for each in undecided if not each.kernel.level]
    teams = [[each] for each in undecided if each.kernel.level] + [right] * bool(right)
    for team in teams:
        leader = team[suite.seed % len(team)]
        tried: list[Trial] = []
        leader.take_turn()
        suite.search(partial(leader.steer, tried))
        for each in team:
            if each is not leader:
                each.judge(tried)


def _try_baseline(suite: Suite, members: Sequence[_Examinee]) -> None:
    library = pkgutil.resolve_name(f"{LIBRARY}.baseline")
    trials = list(baseline.trials(suite, library.CASES))
    for each in members:
        if not each.outcome.baseline_fails:
            each.take_turn()
            own = filter(each.concerns, trials)
            fails = any(baseline.fails(each.subject, trial, library.agrees) for trial in own)
            each.outcome = replace(each.outcome, baseline_fails=fails)
