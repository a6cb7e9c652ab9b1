"""Judging one kernel in one dtype: the examples first, and then cases until the budget ends."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest

import torch

from ....reports.reasons import Condition, Gap, Hint, Reason
from ...model.errors import UsageError, nearest
from .. import threads
from ..calls import Call, is_continuous
from ..cases.building import AS_GIVEN, cotangents
from ..cases.draft import Draft
from ..cases.fitting import LONG, cost_of
from ..cases.plan import Planner
from ..choices import Choices
from ..kernels.candidate import Candidate, Order, Outcome
from ..memory import free_bytes, is_out_of_memory, within_free_memory
from ..oracle.oracle import Oracle
from ..running import BackwardError
from . import enlarging
from .examiner import Examiner, Judged, Knowledge
from .flaws import Flaw
from .shrinking import Shrinker, Witness
from .study import Study

# Triton's interpreter takes milliseconds for each program, so a right kernel would time out on a
# large case. No case is started that may take this share of the time-out, or of the budget.
_PACE_SHARE = 1 / 4
# Judging an example takes this many times its own memory, in copies and results.
_COPIES_OF_EXAMPLE = 5
# Each costs a new process or a time-out, so after this many no more cases are tried.
_MOST_CRASHES, _MOST_TIMEOUTS = 4, 1
# One slow first call may be an import. This many shapes show that each is compiled for.
_COMPILED_SHAPES = 2


class _Stop(Exception):
    """No further case is to be judged."""


@dataclass
class Session:
    """`watching` makes each call of the kernel, and `stored` are drafts that failed before.

    `is_known` says whether a known failure excuses a flaw, so that it stops nothing.
    """

    study: Study
    candidate: Candidate
    dtype: torch.dtype
    choices: Choices
    watching: Callable[[Draft, Order], Outcome]
    stored: Sequence[Draft] = ()
    traces_origin: bool = False
    shrinks: bool = True
    is_known: Callable[[Flaw, torch.dtype], bool] = lambda *_: False
    interrupted: Callable[[], bool] = lambda: False

    witnesses: list[Witness] = field(default_factory=list)
    cases: list[tuple[Draft, dict[str, int], int]] = field(default_factory=list)
    compared: Counter[str] = field(default_factory=Counter)
    dropped: Counter[Gap] = field(default_factory=Counter)
    is_stopped: bool = False  # No further dtype is to be judged.

    def __post_init__(self) -> None:
        self.claims = self.candidate.claims
        self.knowledge = Knowledge(self.claims.domain.precision, torch.get_num_threads())
        self.gaps, self._troubles = self.knowledge.gaps, Counter[object]()
        self._refusals: list[str] = []
        self._configurations, self._deadline = 0, float("inf")
        self._idle: tuple[str, ...] = ()

    def run(self) -> None:
        with threads.using(1):
            self._run()
        self._conclude()

    def _run(self) -> None:
        try:
            examiners = list(self._examples())
            planners = [self._planner(each) for each in examiners]
            self._asked_shapes(examiners, planners)
            self._deadline = time.monotonic() + (self.choices.seconds or float("inf"))
            self._generated(examiners, planners)
            for examiner in examiners[:1]:
                self._last_cases(examiner, planners[0])
        except _Stop:
            self.is_stopped = bool(self.choices.fail_fast and self.witnesses) or self.interrupted()

    def _examples(self) -> Iterator[Examiner]:
        reference, takes = self.study.reference, self.claims.takes
        usable = [
            at
            for at, each in enumerate(reference.examples)
            if takes is None or all(
                name in takes or (not torch.is_tensor(value) and value == reference.defaults.get(name))
                for name, value in each.by_name().items()
            )
        ]  # fmt: skip
        if not usable:
            raise UsageError(f"{reference.name} must take each argument that its example gives.")
        own = [at for at in usable if reference.examples[at].dtype == self.dtype]
        if self.choices.skip_example:
            self.gaps.append(Gap(Reason.EXAMPLE_SKIPPED))
        for at in usable if self.claims.dtypes or self.choices.dtypes else own:
            examiner = Examiner(
                self.study, at, self.dtype, self.candidate, self.choices, self.knowledge,
                self.watching, kept=self.study.kept,
            )  # fmt: skip
            is_large = examiner.example.elements > 1 << 22
            needed = _COPIES_OF_EXAMPLE * sum(x.nbytes for x in examiner.example.tensors.values())
            try:
                if (
                    is_large
                    and not self.choices.skip_example
                    and needed > free_bytes(examiner.example.device)
                ):
                    raise MemoryError
                with within_free_memory() if is_large else nullcontext():
                    self._first(examiner)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                self.gaps.append(Gap(Reason.EXAMPLE_TOO_LARGE))
                raise _Stop from None
            yield examiner

    def _first(self, examiner: Examiner) -> None:
        """Judge the example, forward as it was given and then backward, or a small call like it."""
        study, claims, example = self.study, self.claims, examiner.example
        draft = Draft(scenario="example", example=examiner.at, sizes=example.sizes, asked=True)
        if self.choices.skip_example:
            space = examiner.signature.space
            draft = replace(draft, scenario="like_example", sizes={}, asked=False)
            draft = replace(draft, values=dict.fromkeys(examiner.signature.built, AS_GIVEN))
            fitted = examiner.fitter.fitted(replace(draft, wanted=space.named(space.base)))
            if not (fitted and (small := examiner.oracle(fitted))):
                study.refuse("it takes no call that is small enough to judge.")
            draft, example = fitted, replace(small.call, wrt=example.wrt)

        def evaluated(call: Call, stage: str) -> Oracle:
            key = (examiner.at, self.dtype, stage, call.wrt, tuple(call.cotangents))
            with threads.using(self.knowledge.threads):
                return study.oracle(key, lambda: study.evaluated(call))  # type: ignore[return-value]

        oracle = evaluated(example, "forward")
        if not any(each.numel() for each in oracle.native.values()):
            study.refuse("it must return a tensor that has elements, or write to an argument.")
        examiner.written = oracle.written
        examiner.infinities_meant = any(
            is_continuous(x) and x.isinf().any() for x in oracle.native.values()
        )
        # A buffer of zeros may have to be one, if the kernel adds to what the reference overwrites.
        zeros = {
            k
            for k in oracle.written
            if k not in example.paths and not example.tensors[k].bool().any()
        }
        examiner.kept |= zeros
        study.once(("repeatable", examiner.at), lambda: study.require_repeatable(oracle))
        judged = examiner.judged(draft, oracle, tunes=True)
        assert judged
        if not judged.outcome.takes_weights:
            examiner.kept |= set(example.paths)
        self._enter(examiner, judged)
        if examiner.kept & set(example.paths):
            self.gaps.append(Gap(Reason.FIXED_WEIGHTS))
        if "gradients" not in self.choices.checks or claims.gradients is False:
            return
        wrt, attached = self._owed(examiner, draft, oracle, judged.outcome)
        del judged
        if not (wrt and attached):
            return
        results = {name: oracle.native[name, False] for name in attached}
        sent = cotangents(results, "", torch.Generator().manual_seed(0), claims.domain)
        del oracle, results
        try:
            oracle = evaluated(replace(example, wrt=wrt, cotangents=sent), "backward")
        except BackwardError as error:
            if is_out_of_memory(error):
                raise
            self.gaps.append(Gap(Reason.NO_AUTOGRAD, detail=f"in the reference, {error.__cause__}"))
            return
        examiner.wrt, examiner.differentiable = wrt, attached
        judged = examiner.judged(replace(draft, wrt=wrt), oracle, tunes=True)
        assert judged
        if judged.outcome.trouble == "no_derivative":
            examiner.wrt = ()
            self.gaps.append(Gap(Reason.NO_AUTOGRAD, detail=judged.outcome.message))
        else:
            self._enter(examiner, judged)

    def _owed(
        self, examiner: Examiner, draft: Draft, oracle: Oracle, outcome: Outcome
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The inputs that are owed a gradient, and the results through which it is sent."""
        example, insists = oracle.call, self.claims.gradients
        floats = [
            k for k, x in example.tensors.items() if is_continuous(x) and k not in oracle.written
        ]
        inputs = [name for name in example.wrt if name not in example.paths]
        inputs = inputs or [name for name in floats if insists and name not in example.paths]
        is_built = self.study.reference.weights is not None
        weights = [k for k in (floats if is_built else example.wrt) if k in example.paths]
        weights = [name for name in weights if name not in examiner.kept and "running_" not in name]
        if not (inputs or weights):
            self.gaps.append(Gap(Reason.NO_INPUT_REQUIRES_GRAD))
            return (), ()
        if not {*inputs, *weights} <= set(example.wrt):
            with torch.enable_grad():
                again = examiner.oracle_for(replace(example, wrt=(*inputs, *weights)), True)
                if again is None:
                    return (), ()
                oracle, outcome = again, examiner.called(draft, again)
        ran = outcome.ran
        attached = tuple(name for name in ran.attached if name in oracle.attached) if ran else ()
        weights = weights if insists or (ran and ran.custom_backward) else []
        if not (inputs or weights) or not attached:
            self.gaps.append(
                Gap(Reason.OUTSIDE_AUTOGRAD if inputs or weights else Reason.NO_INPUT_REQUIRES_GRAD)
            )
        elif outside := [name for name in oracle.attached if name not in attached]:
            self.gaps.append(Gap(Reason.OUTSIDE_AUTOGRAD, tuple(outside)))
        return (*inputs, *weights), attached

    def _planner(self, examiner: Examiner) -> Planner:
        signature, takes = examiner.signature, self.claims.takes
        space = signature.space
        if self.study.mode == "given":
            self.gaps.append(Gap(Reason.ONLY_EXAMPLE_SIZES))
        elif held := [k for k in space.held if k not in self.study.reference.fixed]:
            self.gaps.append(Gap(Reason.FIXED_DIMENSIONS, tuple(held)))
        settings = {k: x for k, x in signature.settings.items() if takes is None or k in takes}
        cheap = not self.choices.skip_example and signature.affords(
            space.given, cost_of(signature, LONG)
        )
        choices = self.choices
        return Planner(
            signature, self.claims.domain, examiner.wrt, settings, choices.effort,
            choices.seed + examiner.at, bool(cheap),
        )  # fmt: skip

    def _asked_shapes(self, examiners: Sequence[Examiner], planners: Sequence[Planner]) -> None:
        aliases = self.study.reference.aliases
        for shape in self.choices.shapes:
            wanted = {aliases.get(name, name): size for name, size in shape.items()}
            shown = " ".join(f"{name}={size}" for name, size in shape.items())
            fitting = [
                at
                for at, each in enumerate(examiners)
                if wanted.keys() <= each.example.sizes.keys()
            ]
            if not fitting:
                names = [*aliases, *examiners[0].example.sizes]
                name = next(name for name in wanted if name not in names)
                raise UsageError(
                    f"The shape {shown} names {name!r}, which is no axis. {nearest(name, names)}"
                )
            examiner, count = examiners[fitting[0]], len(self.cases)
            sizes = examiner.fitter.exactly(examiner.example.sizes, wanted)
            where = {"sizes": sizes, "asked": True}
            for draft in planners[fitting[0]].like_example("asked_shape", **where) if sizes else ():
                self._judge(examiner, draft)
            if len(self.cases) == count and not self.witnesses:
                raise UsageError(f"The reference takes no call of the shape {shown}.")

    def _generated(self, examiners: Sequence[Examiner], planners: Sequence[Planner]) -> None:
        plans = [
            [(x, d) for d in planner.drafts()]
            for x, planner in zip(examiners, planners, strict=True)
        ]
        waiting = [each for each in chain(*zip_longest(*plans)) if each]
        waiting = waiting[: self.claims.max_cases]
        waiting[:0] = [(x, d) for d in self.stored for x in examiners if x.at == d.example]
        configured, is_sorted = 0, False
        while waiting:
            if self._configurations > configured:
                drafts = planners[0].configurations(self._configurations)[configured:]
                waiting[1:1], configured = [(examiners[0], d) for d in drafts], self._configurations
            if self.knowledge.compilations >= _COMPILED_SHAPES and not is_sorted:
                is_sorted = True  # Every case of one shape then comes before the next shape.
                self.gaps.append(Gap(Reason.COMPILES_EACH_SHAPE))
                shapes = [(x.at, repr(d.wanted)) for x, d in waiting]
                waiting = [
                    each
                    for _, each in sorted(
                        enumerate(waiting), key=lambda pair: shapes.index(shapes[pair[0]])
                    )
                ]
            if time.monotonic() > self._deadline:
                self.gaps.append(
                    Gap(Reason.BUDGET, count=len(waiting), seconds=self.choices.seconds or 0)
                )
                raise _Stop
            self._judge(*waiting.pop(0))

    def _last_cases(self, examiner: Examiner, planner: Planner) -> None:
        if self.choices.strict or self.choices.effort != "quick":
            for draft in planner.not_finite():
                self._judge(examiner, draft)
        if self.claims.domain.validates and "errors" in self.choices.checks:
            for judged in enlarging.invalid_calls(examiner):
                self._enter(examiner, judged)
        if self.traces_origin and (draft := examiner.fitter.fitted(planner.drafts()[0])):
            oracle = examiner.oracle(replace(draft, wrt=()))
            if oracle and examiner.called(draft, oracle, traced=True).only_pytorch:
                self.gaps.append(Gap(Reason.ONLY_PYTORCH_OPERATORS))
        if not any(each.flaw.comparison for each in self.witnesses) and not self.claims.max_cases:
            reached = {
                name: max((x.get(name, 0) for _, x, _ in self.cases), default=0)
                for name in planner.given
            }
            for judged in enlarging.repeated_cases(examiner, reached, self._is_late):
                self._enter(examiner, judged)

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _judge(self, examiner: Examiner, wanted: Draft) -> None:
        if self.interrupted():
            raise _Stop
        draft = examiner.fitter.fitted(replace(wanted, example=examiner.at))
        if draft is None or not draft.sizes.keys() >= examiner.example.sizes.keys():
            self.dropped[Gap(Reason.NO_VALID_CALL)] += 1
            return
        if not draft.asked:
            seconds = _PACE_SHARE * min(self.choices.timeout, self.choices.seconds or float("inf"))
            if not examiner.fitter.accepts({**draft.sizes, **examiner.named(draft)}):
                return
            if not self.knowledge.compilations and examiner.foreseen_seconds(draft.sizes) > seconds:
                self.dropped[Gap(Reason.EFFORT_SPENT)] += 1
                return
        judged = examiner.judged(draft)
        if judged is None:
            self.dropped[Gap(Reason.NO_VALID_CALL)] += 1
        elif judged.outcome.trouble in ("raised", "refused") and not draft.asked:
            self._raised(examiner, wanted, judged)
        else:
            self._enter(examiner, judged)

    def _raised(self, examiner: Examiner, wanted: Draft, judged: Judged) -> None:
        """An exception is a limit if a rule on sizes explains it, and a gap if a setting does."""
        draft, known = judged.draft, self.knowledge
        is_news = all(each.flaw.symptom != "raised" for each in self.witnesses)
        grace = time.monotonic() + self.choices.timeout
        is_late = lambda: time.monotonic() > grace  # noqa: E731
        if (
            is_news
            and len(self._refusals) < _MOST_CRASHES
            and (rule := examiner.limit(draft, is_late))
        ):
            if rule not in known.limits:
                known.limits.append(rule)
                self._judge(examiner, wanted)
            return
        # A marker such as -100 is a setting too, if the example has none.
        markers = (
            x for x in examiner.signature.integers.values() if x.markers and x.pool.min() >= 0
        )
        is_marked = draft.integers == "marked" and any(markers)
        plain = replace(draft, scalars={}, integers="random" if is_marked else draft.integers)
        usual = examiner.judged(plain) if plain != draft and judged.flaws else None
        if (usual and usual.outcome.ran) or not judged.flaws:
            self._refusals.append(judged.outcome.message)
        else:
            self._enter(examiner, judged)

    def _enter(self, examiner: Examiner, judged: Judged) -> None:
        outcome, draft = judged.outcome, judged.draft
        if self.interrupted():  # That ends the worker, which is no fault of the kernel's.
            raise _Stop
        self._configurations = max(self._configurations, outcome.tuning.count)
        self._troubles[outcome.trouble] += 1
        if outcome.trouble == "out_of_memory" and judged.flaws:
            raise MemoryError if draft.scenario == "example" else UsageError(outcome.message)
        if outcome.ran or draft.scenario == "invalid":
            self._idle = outcome.idle
            sizes = judged.call.sizes
            elements = judged.call.elements * (judged.repetition.times if judged.repetition else 1)
            self.cases.append((draft, sizes, elements))
            self.compared.update(
                ["errors"]
                if draft.scenario == "invalid"
                else ["values", *["gradients"] * bool(judged.call.cotangents)]
            )
            if draft.scenario not in ("example", "invalid") and not judged.repetition:
                examiner.returned.append(examiner.named(draft))
        is_convention = draft.scenario in ("nan", "infinity")
        for flaw in judged.flaws:
            flaw = replace(flaw, clause=draft.scenario) if is_convention else flaw
            if any(
                x.flaw.kind == flaw.kind
                and (
                    is_convention <= (x.flaw.clause == flaw.clause)
                    or x.judged.draft.scenario not in ("nan", "infinity")
                )
                for x in self.witnesses
            ):
                continue
            is_left = (
                is_convention
                or draft.scenario == "invalid"
                or (outcome.trouble == "device_fault" and not self.traces_origin)
            )
            if is_left or not self.shrinks or self.is_known(flaw, self.dtype):
                self.witnesses.append(Witness(judged, flaw, Condition()))
            else:
                self.witnesses.append(Shrinker(examiner, judged, flaw).witness())
            if self.choices.fail_fast and not (self.is_known(flaw, self.dtype) or is_convention):
                raise _Stop
        crashes = self._troubles["crash"] + self._troubles["device_fault"]
        is_broken = draft.scenario == "example" and not outcome.ran
        if is_broken or crashes >= _MOST_CRASHES or self._troubles["timeout"] >= _MOST_TIMEOUTS:
            raise _Stop

    def _conclude(self) -> None:
        if (imprecise := self.knowledge.imprecise) is not None:
            hint = Hint("PRECISION", sorted(self.knowledge.precision))
            example = "fails" if imprecise.draft.scenario == "example" else None
            flaw = replace(imprecise.flaws[0], clause="precision")
            self.witnesses.insert(0, Witness(imprecise, flaw, Condition(example=example), hint))  # type: ignore[arg-type]
        if self._refusals:
            first = self._refusals[0].partition("\n")[0]
            self.gaps.append(
                Gap(Reason.SOME_REFUSED, ("calls",), because=Gap(Reason.REFUSED, detail=first))
            )
        if self._idle:
            self.gaps.append(Gap(Reason.NEVER_LAUNCHED, self._idle))
        blocked = self.witnesses or any(each.rules_out_a_pass for each in self.gaps)
        owed = ["values", *["gradients"] * bool(self.claims.gradients)]
        for check in (each for each in owed if each in self.choices.checks and not blocked):
            causes = (Reason.OUTSIDE_AUTOGRAD, Reason.NO_AUTOGRAD, Reason.SOME_REFUSED)
            because = next((x for x in self.gaps if x.reason in causes), Gap(Reason.UNREACHED))
            if not self.compared[check]:
                self.gaps.insert(0, Gap(Reason.NONE_COMPARED, (check,), because=because))
