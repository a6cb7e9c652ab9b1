"""Testing the harness: wrong kernels that it must catch, and right ones that it must pass."""

import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, cycle, islice, takewhile, tee
from random import Random
from typing import Any

import numpy as np

from ...reference.ops import DEFINITIONS
from ...spec.clauses import LEVELS, Level
from ..checks import results
from ..checks.problem import Problem
from ..checks.subject import Subject
from ..checks.trial import Trial, examined
from ..checks.verdict import Verdict
from ..generate import attributes
from ..generate.compose import Recipe, compose
from ..generate.extents import Form
from ..model.protocol import Load, Result
from ..model.sources import Source
from ..model.structure import Scope
from ..triage import witnesses
from ..worker.client import Worker
from .judge import allowance
from .ledger import Witness
from .pool import Interruption
from .suite import Suite

LIBRARY = "opconform.impls.selftest"

_COSTLY, _SHARED_AMONG = 1 << 20, 5


@dataclass(frozen=True)
class Kernel:
    """One operator of a library entry. A fault has the `level` that it should be caught at."""

    name: str
    op: str
    level: Level | None = None


@dataclass(frozen=True)
class Outcome:
    """`clause` is the first failed at the kernel's level or a stricter one; core, for a right one.

    `seeds` is how many of the seeds led to it.
    """

    kernel: Kernel
    baseline_fails: bool
    clause: str | None = None
    level: Level | None = None
    seeds: int = 0
    elements: int = 0
    summary: str = ""
    worst_share: float = 0.0

    @property
    def blames(self) -> bool:
        """A kernel that only differs in convention, or is not robust, is right at core too."""
        return self.level == "core" != self.kernel.level

    def misses(self, seeds: int) -> bool:
        return self.kernel.level is not None and self.seeds < seeds


@dataclass
class Examiner:
    """Judges the kernels of one operator at a time, on trials that are worked out only once."""

    seeds: Sequence[int]
    _streams: dict[tuple[object, ...], Iterator[Trial]] = field(default_factory=dict)
    _worker: Worker | None = None

    def serve(self, job: Sequence[Kernel], interruption: Interruption) -> Iterator[Outcome]:
        self._streams.clear()
        for kernel in job:
            load = Load(Source(kernel.name, kernel.name, LIBRARY, "build", kernel.name))
            self._worker = self._worker or Worker(load, 120.0)
            self._worker.switch(load)
            interruption.hooks[:] = [self._worker.abandon]
            subject = Subject(DEFINITIONS[kernel.op], self._worker)
            outcome = self._judged(subject, kernel, interruption) if subject.functions else None
            if interruption():
                return
            if outcome:
                yield outcome

    def close(self) -> None:
        if self._worker:
            self._worker.stop()

    def _shared(self, key: tuple[object, ...], trials: Iterator[Trial]) -> Iterator[Trial]:
        self._streams[key], copy = tee(self._streams.get(key, trials))
        return copy

    def _judged(self, subject: Subject, kernel: Kernel, stopping: Interruption) -> Outcome:
        """The fixed trials are the same for every seed, so they come first, and run once."""
        dtypes, scope = subject.worker.description.implementation.dtypes, subject.scope
        outcome = Outcome(kernel, baseline_fails=False)
        suites = [Suite(subject.definition, scope, dtype) for dtype in dtypes]
        stages = enumerate(zip(*(suite.fixed_trials() for suite in suites), strict=True))
        rounds = [
            [
                self._shared((scope.free, dtype, "fixed", at), trials)
                for at, stage in stages
                for dtype, trials in zip(dtypes, stage, strict=True)
            ]
        ]
        rounds += [
            [
                self._shared((scope.free, s.dtype, seed), replace(s, seed=seed).drawn_trials())
                for s in suites
            ]
            for seed in self.seeds
        ]
        for at, streams in enumerate(rounds):
            trials = chain(*streams) if kernel.level else _for_right_kernel(chain(*streams), kernel)
            for trial, verdicts in examined(subject, takewhile(lambda _: not stopping(), trials)):
                graded = [
                    (LEVELS.index(subject.op.all_clauses[v.claim.clause].level), v)
                    for v in verdicts
                ]
                shares = [v.share or 0.0 for level, v in graded if not level]
                outcome = replace(outcome, worst_share=max([outcome.worst_share, *shares]))
                limit = LEVELS.index(kernel.level or "core")
                if caught := [(level, v) for level, v in graded if v.failed and level <= limit]:
                    outcome = _caught(subject, outcome, trial, min(caught, key=lambda c: c[0])[1])
                    outcome = replace(outcome, seeds=outcome.seeds + 1 if at else len(self.seeds))
                    break
            if outcome.seeds == len(self.seeds):
                break
        # A fresh build, since a kernel with state has been changed by what it was given.
        subject.worker.switch(subject.worker.load)
        usual = chain(
            *(
                self._shared((scope.free, d, "usual"), _usual_trials(subject, scope, d))
                for d in dtypes
            )
        )
        return replace(outcome, baseline_fails=any(_baseline_fails(subject, t) for t in usual))


def _for_right_kernel(trials: Iterable[Trial], kernel: Kernel) -> Iterator[Trial]:
    """Those whose values are judged at core. The plug-ins take turns at the costliest."""
    turns = count(sum(kernel.name.encode()))
    for trial in trials:
        if trial.probe in ("forward", "gradient"):
            expectation = results.expectation_of(trial.problem, trial.role)
            if not (expectation and expectation.ordinary):
                continue
        if trial.case.elements < _COSTLY or next(turns) % _SHARED_AMONG == 0:
            yield trial


def _caught(subject: Subject, outcome: Outcome, trial: Trial, verdict: Verdict) -> Outcome:
    shrunk = witnesses.minimise(subject, Witness(trial, verdict), allowance("standard"))
    case, evidence = shrunk.trial.case, shrunk.verdict.evidence
    assert evidence
    return replace(
        outcome,
        clause=f"{subject.op.name}.{verdict.claim.clause}",
        level=subject.op.all_clauses[verdict.claim.clause].level,
        elements=case.elements,
        summary=f"{evidence.summary} ({case.dtype}, {case.shapes}, {dict(case.attributes)})",
    )


def _usual_trials(subject: Subject, scope: Scope, dtype: str) -> Iterator[Trial]:
    number = pkgutil.resolve_name(f"{LIBRARY}.baseline:CASES")
    random = Random(f"baseline/{scope.op.name}")
    for pinned in islice(cycle(attributes.settings(scope)[:5]), number):
        form = Form(random.randint(1, 3), (random.randint(2, 40),), least=2, most=4)
        recipe = Recipe(form, pinned, family="normal", scale=0.0, relation="none")
        if case := compose(scope, dtype, recipe, random):
            problem = Problem(subject.definition, case)
            yield from (Trial("forward", problem), Trial("gradient", problem))


def _baseline_fails(subject: Subject, trial: Trial) -> bool:
    agrees: Any = pkgutil.resolve_name(f"{LIBRARY}.baseline:agrees")
    role, expectation = trial.role, results.expectation_of(trial.problem, trial.role)
    if role not in subject.functions or expectation is None:
        return False
    reply = subject.call(results.request(trial.problem, role), "baseline")
    compared = expectation.results if role == "gradient" else expectation.results[:1]
    for expected, result in zip(compared, [*reply.results, *[None] * len(compared)], strict=False):
        if expected is None:
            continue
        if not (isinstance(result, Result) and result.packed and result.shape == expected.shape):
            return True
        judged = np.isfinite(expected.bound)
        if not agrees(
            result.packed.values.ravel()[judged], expected.value[judged], trial.case.dtype
        ):
            return True
    return False
