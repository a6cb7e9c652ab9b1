"""The trials for one operator and dtype. They depend on no check's selection and no verdict."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, combinations, count, cycle, islice, product
from random import Random

from ...reference.definition import Definition
from ..checks.problem import Problem
from ..checks.telling import told_at_core
from ..checks.trial import Trial
from ..generate import attributes, corners, invalid, large, layouts, symbolic, twins
from ..generate.budgets import FULL_WIDTH, Budget, Effort, budget_for
from ..generate.compose import Recipe, compose
from ..generate.extents import Form
from ..model.case import OUT_GRAD, Case
from ..model.structure import Scope, refusal_of

_CASES_FOR_A_CHART = 50


@dataclass(frozen=True)
class Suite:
    definition: Definition
    scope: Scope
    dtype: str
    effort: Effort = "standard"
    seed: int = 0
    max_cases: int | None = None
    dropped: Counter[str] = field(default_factory=Counter, init=False, compare=False)

    @property
    def budget(self) -> Budget:
        return budget_for(self.effort, self.dtype, self.max_cases)

    def trials(self) -> Iterator[Trial]:
        """Invalid calls come last, as one that gets through may corrupt memory."""
        return chain(self._small(), self._large(), self._invalid())

    def fixed_trials(self) -> list[Iterator[Trial]]:
        """Those that no seed changes, short of deep effort, in groups from cheap to costly."""
        return [self._small(), self._invalid(), self._large()]

    def search(self, run: Callable[[Trial], float]) -> None:
        """Random cases. `run` judges one, and returns its largest error as a share of the bound."""
        for trial in self.drawn_trials():
            run(trial)

    def drawn_trials(self) -> Iterator[Trial]:
        from ..generate import drawn

        cases = drawn.cases(self.scope, self.dtype, self._label("drawn", True), self.budget.drawn)
        yield from self._calls(Problem(self.definition, case) for case in cases)

    def _small(self) -> Iterator[Trial]:
        budget = self.budget
        yield from self._calls(islice(self._corners(), budget.corners))
        if self.dtype not in FULL_WIDTH and self.effort == "standard" and not self.max_cases:
            recipes = corners.far_from_one(self.scope, self.dtype)
            yield from self._calls(self._problems(recipes, "far"))
        yield from self._across_calls(budget.memory)
        yield from self._in_place(budget.in_place)
        yield from self._shapes(budget.shapes)

    def _large(self) -> Iterator[Trial]:
        problems = self._tamed(large.large(self.scope), "large")
        yield from self._calls(islice(problems, self.budget.large))
        if self.effort != "quick" and (self.max_cases or math.inf) >= _CASES_FOR_A_CHART:
            yield from self._growth()
        if self.effort != "quick" and not self.max_cases:
            if self.dtype in FULL_WIDTH:
                yield from self._calls(self._varied())
            if self.dtype == "float32":
                yield from self._calls(self._tamed(large.large_branches(self.scope), "rows"))
        if self.dtype == "float32" and self.effort != "quick":
            yield from self._huge()

    def _label(self, group: str, seeded: bool = False) -> str:
        return f"{self.scope.op.name}/{self.dtype}/{group}" + f"/{self.seed}" * seeded

    def _problem(self, recipe: Recipe, random: Random) -> Problem | None:
        case = compose(self.scope, self.dtype, recipe, random)
        if case is None:
            self.dropped["the declaration admits no such call"] += 1
        return Problem(self.definition, case) if case else None

    def _problems(self, recipes: Iterable[Recipe], group: str) -> Iterator[Problem]:
        for at, recipe in enumerate(recipes):
            if problem := self._problem(recipe, Random(f"{self._label(group)}/{at}")):
                yield problem

    def _corners(self) -> Iterator[Problem]:
        """One fixed round, and at deep effort more that follow the seed."""
        for turn in range(4 if self.effort == "deep" else 1):
            for recipe, random in corners.recipes(self.scope, self._label(f"{turn}", turn > 0)):
                if problem := self._problem(recipe, random):
                    yield problem

    def _calls(self, problems: Iterable[Problem]) -> Iterator[Trial]:
        turns = count()
        for at, problem in enumerate(problems):
            yield Trial("forward", problem)
            if not problem.finite and at % 3:
                continue  # The gradient is unspecified, and need only be survived now and then.
            yield Trial("gradient", problem)
            present = [name for name in problem.op.differentiable if name in problem.case.tensors]
            choices = [c for size in range(1, len(present)) for c in combinations(present, size)]
            if choices and at % 4 == 0 and not problem.case.laid_out and problem.gradient:
                wrt = choices[next(turns) % len(choices)]
                yield Trial("gradient", problem.varied(replace(problem.case, wrt=wrt)))

    def _tamed(self, recipes: Iterable[Recipe], group: str) -> Iterator[Problem]:
        """Costly cases, each redrawn at other scales until it has something to say at core."""
        for at, recipe in enumerate(recipes):
            if problem := self._tame(recipe, Random(f"{self._label(group)}/{at}")):
                yield problem

    def _tame(self, recipe: Recipe, random: Random) -> Problem | None:
        best, most = None, -1
        binades = math.log2(max(recipe.form.lengths, default=2))
        for share in (0.0, 0.27, 0.5, 0.39, 0.0, 0.6):
            smaller = replace(recipe, binades=-round(share * binades), balance=1)
            problem = self._problem(smaller, random)
            if problem and problem.forward and (told := told_at_core(problem)) > most:
                best, most = problem, told
                if told == 2:
                    break
        return best

    def _huge(self) -> Iterator[Trial]:
        reduces = False
        for at, recipe in enumerate(large.huge(self.scope)):
            problem = self._tame(recipe, Random(f"{self._label('huge')}/{at}"))
            if not (problem and problem.forward and problem.case.elements > large.HUGE // 2):
                continue
            if recipe.optional and not problem.looks_up:
                continue
            reduces |= problem.forward.summed
            # Needles suit a sum along the long axis, and tiles anything else. A forward sum gets
            # tiles as well, on which it may drift.
            needles = recipe.fill == "needles"
            if problem.forward.summed or not needles:
                yield Trial("forward", problem)
            if needles == (problem.gradient or problem.forward).summed:
                yield Trial("gradient", problem)
        if reduces:
            for problem in self._tamed(large.huge_branches(self.scope), "branches"):
                yield Trial("forward", problem)
        if self.effort == "deep":
            for problem in self._tamed(large.enormous(self.scope), "enormous"):
                if problem.case.elements >= large.ENORMOUS:
                    yield from (Trial("forward", problem), Trial("gradient", problem))

    def _varied(self) -> Iterator[Problem]:
        for at, recipe in enumerate(large.varied(self.scope)):
            case = compose(self.scope, self.dtype, recipe, Random(f"{self._label('varied')}/{at}"))
            if case and (
                not recipe.form.lookups or recipe.form.lookups in chain(*case.shapes.values())
            ):
                yield Problem(self.definition, case)

    def _growth(self) -> Iterator[Trial]:
        for problem in self._tamed(large.growth(self.scope), "growth"):
            if problem.forward and problem.forward.summed:
                yield Trial("forward", problem, charted=True)

    def _plain(self, forms: Iterable[Form], **more: object) -> Iterator[Recipe]:
        """Unremarkable values, in each form and with each branch of the attributes in turn."""
        branches = cycle(attributes.settings(self.scope)[: corners.MAIN_SETTINGS])
        for form in forms:
            recipe = Recipe(form, next(branches), family="band", scale=0.0, relation="none")
            yield replace(recipe, **more)  # type: ignore[arg-type]

    def _across_calls(self, number: int) -> Iterator[Trial]:
        forms = [Form(least=2), Form(rank=1, least=3), Form(rank=2, lengths=(1031,), most=3)]
        forms += [Form(rank=3, most=3), Form(rank=1, lengths=(large.LARGE * 2 + 5,), most=2)]
        problems = self._tamed(self._plain(islice(cycle(forms), number)), "memory")
        for at, problem in enumerate(problems):
            patient = at == 0 and number > 1
            forward = Problem(self.definition, problem.case.forward_only())
            yield from (Trial("memory", each, patient=patient) for each in (forward, problem))

    def _after_twins(self) -> Iterator[Trial]:
        """Square shapes let an axis change while all else stays."""
        forms = [Form(2, (3, 3), least=3, most=3), Form(3, (4, 4), least=2, most=3), Form(least=3)]
        recipes = self._plain(forms[: self.budget.memory // 5])
        for problem in self._tamed(recipes, "twins"):
            pairs = product(twins.of_valid(self.scope), ("forward", "gradient"))
            # New values each time, so that what a kernel keeps comes from the twin.
            for seed, (twin, probe) in enumerate(pairs):
                yield (trial := Trial(probe, problem, twin=twin).other(seed))  # type: ignore[arg-type]
                # A kernel that keeps its first plan for a shape gets the twin wrong, not the case.
                before = trial.before(self.scope)
                changed = before and before.attributes != problem.case.attributes
                if before and changed and not refusal_of(self.scope.op, before):
                    yield trial.on(before).other(seed + 1000)

    def _in_place(self, number: int) -> Iterator[Trial]:
        if not self.scope.op.in_place:
            return
        kinds = cycle([(), *((kind,) for kind in layouts.WRITABLE_KINDS), ("sliced", "permuted")])
        forms = [Form(2, least=2), Form(1, least=3), Form(3, least=2, most=3)]
        forms += [
            Form(1, (1027,)),
            Form(2, (67, 130)),
            Form(1, (17,)),
            Form(2, (large.LARGE + 3,), most=2),
        ]
        recipes = (
            replace(
                recipe,
                layouts=next(kinds),
                family="landmarks" if at % 3 == 2 else "normal",
                plants=((float("nan"), "inside"),) if at % 9 == 8 else (),
            )
            for at, recipe in enumerate(self._plain(islice(cycle(forms), number)))
        )
        yield from (Trial("in_place", problem) for problem in self._problems(recipes, "in_place"))

    def _shapes(self, number: int) -> Iterator[Trial]:
        forms = [Form(rank, least=1 + (rank in (2, 3))) for rank in (2, 3, 1, 4, 2, 0, 3, 6)]
        forms += [Form(3, (0,)), Form(2), Form(3, least=2, broadcast=True)]
        recipes = list(self._plain(islice(cycle(forms), number)))
        odd = [Form(2, (0,), along=True, least=2), Form(2, (1,), along=True, least=2)]
        for form, flags in product(odd, attributes.flags(self.scope)) if number > 3 else ():
            recipes.append(replace(recipes[0], form=form, pinned=recipes[0].pinned | flags))
        random = Random(self._label("symbols"))
        for problem in self._problems(recipes, "shapes"):
            for case in symbolic.variants(self.scope.op, problem.case, random):
                yield Trial("shape", Problem(self.definition, case))

    def _base(self, recipe: Recipe, at: int) -> Case | None:
        """A call to spoil. One that needs its optional inputs could be refused for lack of them."""
        random, op = Random(f"{self._label('invalid')}/{at}"), self.scope.op
        absent = dict.fromkeys(input.name for input in op.inputs if input.optional)
        for _ in range(6):
            problem = self._problem(recipe, random)
            if not (problem and refusal_of(op, problem.case.with_tensors(**absent))):
                break
        if problem is None:
            return None
        return problem.case if problem.differentiable else problem.forward_case

    def _invalid(self) -> Iterator[Trial]:
        yield from self._after_twins()
        number = self.budget.invalid
        forms = [
            Form(2, least=2, most=4, broadcast=False),
            Form(1, least=3),
            Form(3, least=2, most=3),
        ]
        forms += [Form(2, (0,), least=2), Form(2, (1031,), 0, least=2, most=3), Form(2, most=1)]
        plain = self._plain(islice(cycle(forms), max(number // 12, 2)))
        # Each form comes once with every optional input and once with none.
        recipes = [
            replace(recipe, optional=bool((at + at // len(forms)) % 2) if at < 12 else None)
            for at, recipe in enumerate(plain)
        ]
        for at in (0, -1):  # However few there are, each flag is once off and once on.
            flags = attributes.flags(self.scope)[at]
            recipes[-at] = replace(recipes[-at], pinned=recipes[-at].pinned | flags)
        thorough = self.effort != "quick" and not self.max_cases and self.dtype == "float32"
        recipes += self._plain([Form(5, least=2, most=2, broadcast=False)] * thorough)
        bases = [base for at, each in enumerate(recipes) if (base := self._base(each, at))]
        for at, (case, base) in enumerate(invalid.dealt(self.scope, bases, number, thorough)):
            yield Trial(
                "invalid", Problem(self.definition, case), twin=None if at % 3 else twins.accepted
            )
            if OUT_GRAD in case.tensors or at >= max(number // 2, 12):
                continue
            yield Trial("shape", Problem(self.definition, symbolic.concrete(case)))
            if OUT_GRAD in base.tensors:
                backward = case.with_tensors(out_grad=base.tensors[OUT_GRAD])
                yield Trial("invalid", Problem(self.definition, backward))
