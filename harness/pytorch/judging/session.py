"""Judging one kernel in one dtype: the examples first, and then cases until the budget ends."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Any

import torch

from ....reports.reasons import Gap, Reason
from ...model.errors import UsageError, nearest
from .. import threads
from ..calls import Call
from ..cases.draft import Draft
from ..cases.fitting import LONG, cost_of
from ..cases.plan import Planner
from ..choices import Choices
from ..kernels.candidate import Candidate, Order, Outcome
from . import enlarging
from .examiner import Examiner, Judged, Knowledge
from .examples import judge_example
from .flaws import Flaw
from .study import Study
from .tally import Stop, Tally

# Triton's interpreter takes milliseconds for each program, so a right kernel would time out on a
# large case. No case is started that may take this share of the time-out, or of the budget.
_PACE_SHARE = 1 / 4
# One slow first call may be an import. This many shapes show that each is compiled for.
_COMPILED_SHAPES = 2
# After so many exceptions that no rule on sizes explains, no more such rules are looked for.
_MOST_UNEXPLAINED = 4

Planned = tuple[Examiner, Draft]


def sessions(study: Study, candidate: Candidate, choices: Choices, **how: Any) -> list["Session"]:
    """A kernel judged in each of its dtypes. `how` are further fields of each session."""
    names = choices.dtypes or candidate.claims.dtypes
    own = [each.dtype for each in study.reference.examples]
    found: list[Session] = []
    for dtype in dict.fromkeys([getattr(torch, name) for name in names] or own):
        found.append(session := Session(study, candidate, dtype, choices, **how))
        session.run()
        if (choices.fail_fast and session.tally.witnesses) or session.interrupted():
            break
    return found


@dataclass
class Session:
    """`watching` makes each call of the kernel, and `stored` are drafts that failed before.

    A kernel that is `isolated` runs in a worker. `is_known` says whether a known failure excuses a
    flaw in a dtype.
    """

    study: Study
    candidate: Candidate
    dtype: torch.dtype
    choices: Choices
    watching: Callable[[Draft, Order], Outcome] | None = None
    stored: Sequence[Draft] = ()
    isolated: bool = False
    shrinks: bool = True
    is_known: Callable[[Flaw, torch.dtype], bool] = lambda *_: False
    interrupted: Callable[[], bool] = lambda: False

    def __post_init__(self) -> None:
        self.claims, self._deadline = self.candidate.claims, math.inf
        self._is_traced = not self.isolated  # A mode would disturb the caller's compiled code.
        self.knowledge = Knowledge(self.claims.domain.precision, torch.get_num_threads())
        self.tally = Tally(
            self.choices,
            self.knowledge,
            self.isolated,
            self.shrinks,
            lambda flaw: self.is_known(flaw, self.dtype),
            self.interrupted,
        )

    def run(self) -> None:
        try:
            with threads.using(1):
                examiners = list(self._examples())
                examiners = examiners[:1] if self.study.reference.synthetic else examiners
                planned = [(each, self._planner(each)) for each in examiners]
                self._asked_shapes(planned)
                self._deadline = time.monotonic() + (self.choices.seconds or math.inf)
                self._generated(planned)
                self._last_cases(*planned[0])
        except Stop:
            pass
        self.tally.conclude(bool(self.claims.gradients))

    def _takes(self, example: Call) -> bool:
        """An argument that the kernel does not name must be at its default."""
        takes, defaults = self.claims.takes, self.study.reference.defaults
        rest = {k: x for k, x in example.by_name().items() if takes is not None and k not in takes}
        return all(not torch.is_tensor(x) and x == defaults.get(k) for k, x in rest.items())

    def _examples(self) -> Iterator[Examiner]:
        reference, candidate = self.study.reference, self.candidate
        usable = [at for at, each in enumerate(reference.examples) if self._takes(each)]
        if not usable:
            raise UsageError(f"{reference.name} must take each argument that its example gives.")
        if not (self.claims.dtypes or self.choices.dtypes):
            usable = [at for at in usable if reference.examples[at].dtype == self.dtype]
        if self.choices.skip_example:
            self.tally.gaps.append(Gap(Reason.EXAMPLE_SKIPPED))
        watching = self.watching or (lambda _, order: candidate.call(order))
        for at in usable:
            examiner = Examiner(
                self.study, at, self.dtype, candidate, self.choices, self.knowledge, watching
            )
            examiner.kept = self.study.kept
            judge_example(examiner, self.tally)
            yield examiner
        if not usable:
            raise Stop

    def _planner(self, examiner: Examiner) -> Planner:
        signature, takes, choices = examiner.signature, self.claims.takes, self.choices
        if self.study.mode == "given":
            self.tally.gaps.append(Gap(Reason.ONLY_EXAMPLE_SIZES))
        elif held := [k for k in signature.space.held if k not in self.study.reference.fixed]:
            self.tally.gaps.append(Gap(Reason.FIXED_DIMENSIONS, tuple(held)))
        if examiner.fitter.has_workspace:
            self.tally.gaps.append(Gap(Reason.WORKSPACE, tuple(signature.unread)))
        settings = {k: x for k, x in signature.settings.items() if takes is None or k in takes}
        most = cost_of(signature, LONG)
        cheap = not choices.skip_example and bool(signature.affords(signature.space.given, most))
        seed = choices.seed + examiner.at
        return Planner(
            signature, self.claims.domain, examiner.wrt, settings, choices.effort, seed, cheap
        )

    def _asked_shapes(self, planned: Sequence[tuple[Examiner, Planner]]) -> None:
        aliases = self.study.reference.aliases
        for shape in self.choices.shapes:
            wanted = {aliases.get(name, name): size for name, size in shape.items()}
            shown = " ".join(f"{name}={size}" for name, size in shape.items())
            fitting = [pair for pair in planned if wanted.keys() <= pair[0].example.sizes.keys()]
            if not fitting:
                names = [*aliases, *planned[0][0].example.sizes]
                name = next(name for name in wanted if name not in names)
                raise UsageError(f"In {shown}, {name!r} is no axis. {nearest(name, names)}")
            (examiner, planner), count = fitting[0], len(self.tally.cases)
            if sizes := examiner.fitter.exactly(examiner.example.sizes, wanted):
                for draft in planner.like_example("asked_shape", sizes=sizes, asked=True):
                    self._judge(examiner, draft)
            if len(self.tally.cases) == count and not self.tally.witnesses:
                raise UsageError(f"The reference takes no call of the shape {shown}.")

    def _generated(self, planned: Sequence[tuple[Examiner, Planner]]) -> None:
        plans = ([(examiner, each) for each in planner.drafts()] for examiner, planner in planned)
        waiting: list[Planned] = [each for each in chain(*zip_longest(*plans)) if each]
        stored = [(x, each) for each in self.stored for x, _ in planned if x.at == each.example]
        waiting = stored + waiting[: self.claims.max_cases]
        (first, planner), configured, is_sorted = planned[0], 0, False
        while waiting:
            if self.tally.configurations > configured:
                drafts = planner.configurations(self.tally.configurations)[configured:]
                waiting[1:1], configured = [(first, x) for x in drafts], self.tally.configurations
            if self.knowledge.compilations >= _COMPILED_SHAPES and not is_sorted:
                self.tally.gaps.append(Gap(Reason.COMPILES_EACH_SHAPE))
                waiting, is_sorted = _by_shape(waiting), True
            if self._is_late():
                seconds = self.choices.seconds or 0.0
                self.tally.gaps.append(Gap(Reason.BUDGET, count=len(waiting), seconds=seconds))
                raise Stop
            self._judge(*waiting.pop(0))

    def _last_cases(self, examiner: Examiner, planner: Planner) -> None:
        tally = self.tally
        if self.choices.strict or self.choices.effort != "quick":
            for each in planner.not_finite():
                self._judge(examiner, each)
        if self.claims.domain.validates and "errors" in self.choices.checks:
            for judged in enlarging.invalid_calls(examiner):
                tally.enter(examiner, judged)
        if any(each.flaw.comparison for each in tally.witnesses) or self.claims.max_cases:
            return
        reached = {
            k: max((x.sizes.get(k, 0) for x in tally.cases), default=0) for k in planner.given
        }
        for judged in enlarging.repeated_cases(examiner, reached, self._is_late):
            tally.enter(examiner, judged)

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _judge(self, examiner: Examiner, wanted: Draft) -> None:
        if self.interrupted():
            raise Stop
        draft, dropped = (
            examiner.fitter.fitted(replace(wanted, example=examiner.at)),
            self.tally.dropped,
        )
        # A stored draft may be for an example that the test no longer has.
        if draft is None or not draft.sizes.keys() >= examiner.example.sizes.keys():
            dropped[Gap(Reason.NO_VALID_CALL)] += 1
            return
        if not draft.asked:
            if not examiner.fitter.accepts({**draft.sizes, **examiner.named(draft)}):
                return
            seconds = _PACE_SHARE * min(self.choices.timeout, self.choices.seconds or math.inf)
            if not self.knowledge.compilations and examiner.foreseen_seconds(draft.sizes) > seconds:
                dropped[Gap(Reason.EFFORT_SPENT)] += 1
                return
        judged = examiner.judged(draft)
        if judged is None:
            dropped[Gap(Reason.NO_VALID_CALL)] += 1
        elif judged.outcome.trouble in ("raised", "refused") and not draft.asked:
            self._raised(examiner, wanted, judged)
        else:
            self.tally.enter(examiner, judged)
            self._trace_origin(examiner, judged)

    def _trace_origin(self, examiner: Examiner, judged: Judged) -> None:
        """Once, on a small case, see whether a plug-in does any work of its own."""
        if self._is_traced or not judged.outcome.ran or judged.draft.asked:
            return
        self._is_traced = True
        if (oracle := examiner.oracle_for(judged.call.forward_only(), False)) and examiner.called(
            judged.draft, oracle, traced=True
        ).only_pytorch:
            self.tally.gaps.append(Gap(Reason.ONLY_PYTORCH_OPERATORS))

    def _raised(self, examiner: Examiner, wanted: Draft, judged: Judged) -> None:
        """An exception is a limit if a rule on sizes explains it, and a gap if a setting does."""
        draft, limits, tally = judged.draft, self.knowledge.limits, self.tally
        is_news = all(each.flaw.symptom != "raised" for each in tally.witnesses)
        if is_news and len(tally.refusals) < _MOST_UNEXPLAINED and (rule := examiner.limit(draft)):
            if rule not in limits:
                if rule.relation == "one_of":  # It says all that the others did.
                    limits[:] = [each for each in limits if each.dimension != rule.dimension]
                limits.append(rule)
                self._judge(examiner, wanted)
            return
        # A marker such as -100 is a setting too, if the example has none.
        integers = examiner.signature.integers.values()
        is_marked = draft.integers == "marked" and any(
            x.pool.min() >= 0 for x in integers if x.markers
        )
        plain = replace(draft, scalars={}, integers="random" if is_marked else draft.integers)
        usual = examiner.judged(plain) if plain != draft and judged.flaws else None
        if (usual and usual.outcome.ran) or not judged.flaws:
            tally.refusals.append(judged.outcome.message)
        else:
            tally.enter(examiner, judged)


def _by_shape(waiting: Sequence[Planned]) -> list[Planned]:
    """Every case of one shape before any of the next."""
    shapes: dict[object, list[Planned]] = {}
    for examiner, draft in waiting:
        shapes.setdefault((examiner.at, *draft.wanted.items()), []).append((examiner, draft))
    return list(chain(*shapes.values()))
