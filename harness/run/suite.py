"""The trials for one operator and dtype. They are the same whichever checks are selected."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, combinations, count, islice, product, zip_longest
from random import Random

from ...reference.definition import Definition
from ...reports.reasons import Reason
from ..checks.problem import Problem
from ..checks.trial import Probe, Trial
from ..generate import earlier, invalid, symbolic
from ..generate.budgets import Budget, Effort, TimeShares, budget_for, time_shares_for
from ..generate.large import OVER_2_24, OVER_2_31
from ..generate.outline import Outline
from ..generate.scenarios import calls, long_axes, sweeps, tiles
from ..model.case import OUT_GRAD, Case
from ..model.structure import Scope, refusal_of
from .problems import ASSURED, Meter, Problems

# Some probes need not be made on every case, so each is made on one in so many.
_UNSPECIFIED_GRADIENT_ONE_IN = 3
_GRADIENT_SUBSET_ONE_IN = 4
_SECOND_DERIVATIVE_ONE_IN = 7
_AFTER_VALID_CALL_ONE_IN = 3

_SECOND_DERIVATIVE_ELEMENTS = 64  # Its graph is several times the size of the gradient's.
_BOTH_CALLS: tuple[Probe, ...] = ("forward", "gradient")
_DEEP_ROUNDS = 4
_SMALL_IN_A_TURN = 48  # About as costly as one dense case.
_DRAWS_FOR_A_VALID_CALL = 6
_CASES_FOR_A_CHART = 50  # A plug-in whose MAX_CASES is lower gets no chart of error by length.
_GIVEN_SHAPE_PATTERNS: dict[Effort, tuple[str, ...]] = {
    "quick": ("normal",),
    "standard": ("normal", "small_integers"),
    "deep": ("normal", "small_integers", "outlier_channels", "peaked", "positive"),
}


@dataclass(frozen=True)
class Suite:
    """`dropped` counts, by reason, the cases that could not be made so far."""

    definition: Definition
    scope: Scope
    dtype: str
    effort: Effort = "standard"
    seed: int = 0
    max_cases: int | None = None
    max_elements: int | None = None
    dropped: Counter[Reason] = field(default_factory=Counter, init=False, compare=False)

    @cached_property
    def budget(self) -> Budget:
        return budget_for(self.effort, self.dtype, self.max_cases)

    @cached_property
    def seconds(self) -> TimeShares:
        return time_shares_for(self.effort, self.scope.op, self.dtype)

    @cached_property
    def _problems(self) -> Problems:
        return Problems(self.definition, self.scope, self.dtype, self.max_elements, self.dropped)

    def trials(self) -> Iterator[Trial]:
        """Invalid calls come last, as one that gets through may corrupt memory."""
        return chain(self._small(), self._dense(), self._long(), self._invalid())

    def mixed_trials(self) -> Iterator[Trial]:
        """The same trials, so ordered that any first part has small, dense and long cases."""
        small, dense, long = self._small(), self._dense(), self._long()
        turns = ((small, _SMALL_IN_A_TURN), (dense, len(_BOTH_CALLS)), (long, len(_BOTH_CALLS)))
        while turn := [trial for group, most in turns for trial in islice(group, most)]:
            yield from turn
        yield from self._invalid()

    def fixed_trials(self) -> list[Iterator[Trial]]:
        """The same trials, in groups from cheap to costly. A seed counts only at deep effort."""
        return [self._small(), self._invalid(), self._dense(), self._long()]

    def search(self, run: Callable[[Trial], float]) -> None:
        """Random cases, which Hypothesis steers to where `run` returns the most.

        `run` judges a trial, and returns its largest error as a share of the bound.
        """
        from ..generate import search, strategies  # Hypothesis is slow to import.

        seconds = self.seconds.search

        def score(case: Case) -> float | None:
            nonlocal seconds
            if seconds <= 0:
                return None
            meter = Meter(self.seconds.search)
            problem = self._problems.admitted(Problem(self.definition, case), meter)
            seconds -= problem.seconds if problem else 0.0
            return max(map(run, self._calls([problem] if problem else [])), default=0.0)

        seed = self._problems.seed(f"search/{self.seed}")
        search.maximise(strategies.cases(self.scope, self.dtype), score, self.budget.search, seed)

    def reseeded(self, one_in: int) -> Iterator[Trial]:
        """One in so many of the dense cases, drawn anew from the seed as at deep effort."""
        make, group = self._problems, f"dense/{self.seed}"
        outlines = tiles.dense_cases(self.scope, self.dtype, make.seed(group))
        chosen = list(islice(outlines, self.seed % one_in, self.budget.dense, one_in))
        return self._calls(make.dense(chosen, group, self.seconds.dense / one_in))

    def _rounds(self) -> list[str]:
        """Labels for one fixed round, and at deep effort for more that follow the seed."""
        more = range(1, _DEEP_ROUNDS if self.effort == "deep" else 1)
        return ["0", *(f"{turn}/{self.seed}" for turn in more)]

    def _calls(self, problems: Iterable[Problem]) -> Iterator[Trial]:
        """Each problem's forward call and its gradient, and now and then only some gradients."""
        turns = count()
        for at, problem in enumerate(problems):
            yield Trial("forward", problem)
            is_open = not (problem.finite or problem.gradient) and not _is_all_nan(problem)
            if is_open and at % _UNSPECIFIED_GRADIENT_ONE_IN:
                continue
            yield Trial("gradient", problem)
            is_small = problem.case.elements <= _SECOND_DERIVATIVE_ELEMENTS
            if is_small and at % _SECOND_DERIVATIVE_ONE_IN == 0 and not problem.case.laid_out:
                yield Trial("second_derivative", problem)
            present = [name for name in problem.op.differentiable if name in problem.case.tensors]
            subsets = [c for size in range(1, len(present)) for c in combinations(present, size)]
            is_due = at % _GRADIENT_SUBSET_ONE_IN == 0 and not problem.case.laid_out
            if subsets and is_due and problem.gradient:
                wrt = subsets[next(turns) % len(subsets)]
                yield Trial("gradient", problem.varied(replace(problem.case, wrt=wrt)))

    def _small(self) -> Iterator[Trial]:
        make, scope, budget = self._problems, self.scope, self.budget
        meter = Meter(self.seconds.small, ASSURED)
        further = filter(None, chain(*zip_longest(*sweeps.further_cases(scope, self.dtype))))
        corners = chain(*(sweeps.small_cases(scope, make.seed(each)) for each in self._rounds()))
        made = (make.one(outline, random, meter) for outline, random in corners)
        yield from self._calls(islice(filter(None, made), budget.corners))
        meter = Meter(self.seconds.small / 4, ASSURED)  # The corners must not starve these.
        yield from self._calls(make.each(islice(further, budget.further), "further", meter))
        yield from self._repeated(meter)
        if scope.op.in_place:
            outlines = calls.in_place(scope, budget.in_place)
            yield from (Trial("in_place", each) for each in make.each(outlines, "in_place", meter))
        yield from self._shapes()

    def _repeated(self, meter: Meter) -> Iterator[Trial]:
        outlines = calls.repeated_calls(self.scope, self.budget.memory)
        for at, problem in enumerate(self._problems.in_range(outlines, "memory", meter)):
            holds_long = at == 0 and self.budget.memory > 1
            forward = Problem(self.definition, problem.case.forward_only())
            yield from (Trial("memory", each, prolonged=holds_long) for each in (forward, problem))

    def _shapes(self) -> Iterator[Trial]:
        outlines = calls.shape_function(self.scope, self.budget.shapes)
        random = Random(self._problems.seed("symbols"))
        for problem in self._problems.each(outlines, "shapes", Meter(math.inf)):
            for case in symbolic.variants(self.scope.op, problem.case, random):
                named = replace(case, scenario=problem.case.scenario)
                yield Trial("shape", Problem(self.definition, named))

    def _dense(self) -> Iterator[Trial]:
        make, scope = self._problems, self.scope
        seeds = map(make.seed, self._rounds())
        outlines = chain(*(tiles.dense_cases(scope, self.dtype, seed) for seed in seeds))
        chosen = list(islice(outlines, self.budget.dense))
        yield from self._calls(make.dense(chosen, "dense", self.seconds.dense))
        given = list(tiles.given_shape(scope, self.dtype, _GIVEN_SHAPE_PATTERNS[self.effort]))
        yield from self._calls(make.dense(given, "given", math.inf))

    def _long(self) -> Iterator[Trial]:
        make, scope, meter = self._problems, self.scope, Meter(self.seconds.large)
        outlines = long_axes.past_2_16(scope)[: self.budget.large]
        yield from self._calls(make.in_range(outlines, "large", meter))
        if self.effort == "quick":
            return
        if (self.max_cases or math.inf) >= _CASES_FOR_A_CHART:
            for problem in make.in_range(long_axes.growing_sum(scope), "growth", meter):
                if problem.forward and problem.forward.summed:
                    yield Trial("forward", problem, charted=True)
        if not self.max_cases:
            yield from self._calls(self._many_distinct_values(meter))
        if self.dtype == "float32":  # Indices and counts are the same in every dtype.
            outlines = [] if self.max_cases else list(long_axes.each_setting_past_2_16(scope))
            yield from self._calls(make.in_range(outlines, "rows", meter))
            yield from self._past_2_24(meter)
            yield from self._past_2_31(meter) if self.effort == "deep" else ()

    def _many_distinct_values(self, meter: Meter) -> Iterator[Problem]:
        for at, outline in enumerate(long_axes.many_distinct_values(self.scope)):
            random, lookups = Random(self._problems.seed(f"varied/{at}")), outline.form.lookups
            problem = self._problems.one(outline, random, meter)
            if problem and (not lookups or lookups in chain(*problem.case.shapes.values())):
                yield problem

    def _past_2_24(self, meter: Meter) -> Iterator[Trial]:
        """These calls are slow, so each fill goes only to the function that it suits."""
        make, reduces = self._problems, False
        for at, outline in enumerate(long_axes.past_2_24(self.scope)):
            problem = make.one_in_range(outline, Random(make.seed(f"2^24/{at}")), meter)
            if not (problem and problem.forward and problem.case.elements > OVER_2_24 // 2):
                continue
            if outline.optional and not problem.looks_up:
                continue
            reduces |= problem.forward.summed
            # Sparse values suit a sum along the long axis, and periodic ones anything else.
            # A forward sum gets periodic ones as well, on which it may drift.
            is_sparse = outline.fill == "sparse"
            if problem.forward.summed or not is_sparse:
                yield Trial("forward", problem)
            if is_sparse == (problem.gradient or problem.forward).summed:
                yield Trial("gradient", problem)
        outlines = long_axes.each_setting_past_2_24(self.scope) if reduces else ()
        yield from (Trial("forward", each) for each in make.in_range(outlines, "branches", meter))

    def _past_2_31(self, meter: Meter) -> Iterator[Trial]:
        for problem in self._problems.in_range(long_axes.past_2_31(self.scope), "2^31", meter):
            if problem.case.elements >= OVER_2_31:
                yield from (Trial("forward", problem), Trial("gradient", problem))

    def _after_similar_calls(self) -> Iterator[Trial]:
        scope, meter = self.scope, Meter(self.seconds.small / 4, assured=1)
        outlines = calls.after_a_similar_call(scope, self.budget.memory // 5)
        for problem in self._problems.in_range(outlines, "similar", meter):
            trials = (
                Trial(probe, problem, earlier=rule)
                for rule, probe in product(earlier.of_valid(scope), _BOTH_CALLS)
            )
            # New values each time, so that whatever a kernel keeps comes from the earlier call.
            for seed, trial in enumerate(trials):
                yield (fresh := trial.other(seed))
                # A kernel that keeps its first plan for a shape gets the earlier call wrong.
                before = fresh.before(scope)
                changed = before and before.attributes != problem.case.attributes
                if before and changed and not refusal_of(scope.op, before):
                    yield fresh.on(before).other(seed + 1000)  # A seed that no trial here has.

    def _valid_call(self, outline: Outline, at: int) -> Case | None:
        """A call to make invalid ones from: if possible, one that needs no optional input."""
        random, op = Random(self._problems.seed(f"invalid/{at}")), self.scope.op
        absent = dict.fromkeys(input.name for input in op.inputs if input.optional)
        for _ in range(_DRAWS_FOR_A_VALID_CALL):
            problem = self._problems.one(outline, random, Meter(math.inf))
            if not (problem and refusal_of(op, problem.case.with_tensors(**absent))):
                break
        if problem is None:
            return None
        return problem.case if problem.differentiable else problem.forward_case

    def _invalid(self) -> Iterator[Trial]:
        yield from self._after_similar_calls()
        if not self.scope.domain.validates:
            return
        number = self.budget.invalid
        thorough = self.effort != "quick" and not self.max_cases and self.dtype == "float32"
        outlines = calls.invalid_call(self.scope, number, high_rank=thorough)
        bases = [base for at, each in enumerate(outlines) if (base := self._valid_call(each, at))]
        mutants = invalid.refused_mutants(self.scope, bases, number, thorough)
        for at, (case, base) in enumerate(mutants):
            before = None if at % _AFTER_VALID_CALL_ONE_IN else earlier.accepted
            yield Trial("invalid", Problem(self.definition, case), earlier=before)
            # The first half, and at least 12, go to the shape and gradient functions too.
            if OUT_GRAD in case.tensors or at >= max(number // 2, 12):
                continue
            shapes = replace(symbolic.concrete(case), scenario=case.scenario)
            yield Trial("shape", Problem(self.definition, shapes))
            if OUT_GRAD in base.tensors:
                backward = case.with_tensors(**base.cotangents)
                yield Trial("invalid", Problem(self.definition, backward))


def _is_all_nan(problem: Problem) -> bool:
    """Such a gradient is unspecified, but must still be the same at every position."""
    return problem.case.scenario == sweeps.only_nans.__name__
