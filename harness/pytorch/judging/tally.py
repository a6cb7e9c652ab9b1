"""What the cases of one kernel and dtype come to, and when to stop judging more."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ....reports.reasons import Condition, Gap, Hint, Reason
from ...model.errors import UsageError
from ..calls import Sizes
from ..cases.draft import Draft
from ..cases.values import NOT_FINITE
from ..choices import Choices
from .examiner import Examiner, Judged, Knowledge
from .flaws import Flaw
from .shrinking import Shrinker, Witness, particular_clause

# Each crash costs a new process, so after this many no more cases are tried.
_MOST_CRASHES = 4


class Stop(Exception):
    """No further case is to be judged."""


class Compared(NamedTuple):
    """A case that was judged. `elements` are those of its largest input."""

    draft: Draft
    sizes: Sizes
    elements: int


@dataclass
class Tally:
    """`is_known` says whether a known failure excuses a flaw, so that it stops nothing.

    A kernel that is `isolated` can be called again after a device fault. `compared` counts the
    cases by check, and `refusals` are the errors of valid calls that are neither wrong nor limits.
    """

    choices: Choices
    knowledge: Knowledge
    isolated: bool
    shrinks: bool
    is_known: Callable[[Flaw], bool]
    interrupted: Callable[[], bool]
    witnesses: list[Witness] = field(default_factory=list)
    cases: list[Compared] = field(default_factory=list)
    compared: Counter[str] = field(default_factory=Counter)
    dropped: Counter[Gap] = field(default_factory=Counter)
    refusals: list[str] = field(default_factory=list)
    configurations: int = 0
    _crashes: int = 0
    _idle: tuple[str, ...] = ()

    @property
    def gaps(self) -> list[Gap]:
        return self.knowledge.gaps

    def enter(self, examiner: Examiner, judged: Judged) -> None:
        """Count a case, and shrink each flaw of a new kind. Raises Stop if that is enough."""
        outcome, scenario = judged.outcome, judged.draft.scenario
        if self.interrupted():  # That ends the worker, which is no fault of the kernel's.
            raise Stop
        if outcome.trouble == "out_of_memory" and judged.flaws:
            raise MemoryError if scenario == "example" else UsageError(outcome.message)
        self.configurations = max(self.configurations, outcome.tuning.count)
        self._count(examiner, judged)
        for flaw in judged.flaws:
            flaw = replace(flaw, clause=scenario) if scenario in NOT_FINITE else flaw
            flaw = self._if_known(examiner, judged, flaw)
            counts = self._counts(flaw)
            earlier = (x.flaw for x in self.witnesses if x.flaw.kind == flaw.kind)
            if any(self._counts(each) or each.clause == flaw.clause for each in earlier):
                continue
            can_call = self.isolated or outcome.trouble != "device_fault"
            if counts and self.shrinks and can_call and scenario != "invalid":
                self.witnesses.append(Shrinker(examiner, judged, flaw).witness())
            else:
                self.witnesses.append(Witness(judged, flaw, Condition()))
            if counts and self.choices.fail_fast:
                raise Stop
        self._crashes += outcome.trouble in ("crash", "device_fault")
        is_broken = outcome.trouble == "timeout" or (scenario == "example" and not outcome.ran)
        if is_broken or self._crashes >= _MOST_CRASHES:
            raise Stop

    def _counts(self, flaw: Flaw) -> bool:
        """A convention or a known failure hides no other flaw, and stops nothing."""
        return not (flaw.clause in NOT_FINITE or self.is_known(flaw))

    def _if_known(self, examiner: Examiner, judged: Judged, flaw: Flaw) -> Flaw:
        """The flaw under a known clause on layouts or state, if the plain call is right."""
        particular = replace(flaw, clause=particular_clause(judged.draft, flaw))
        if particular.clause == flaw.clause or not self.is_known(particular):
            return flaw
        plain = examiner.judged(replace(judged.draft, layouts={}, upstream="", repeated=False))
        return flaw if plain and any(x.kind == flaw.kind for x in plain.flaws) else particular

    def _count(self, examiner: Examiner, judged: Judged) -> None:
        draft, call, repetition = judged.draft, judged.call, judged.repetition
        if draft.scenario == "invalid":
            self.compared["errors"] += 1
        elif judged.outcome.ran:
            self.compared.update(["values", "gradients"] if call.cotangents else ["values"])
            self._idle = judged.outcome.idle
            if draft.scenario != "example" and not repetition:
                examiner.returned.append(examiner.named(draft))
        else:
            return
        times = repetition.times if repetition else 1
        self.cases.append(Compared(draft, call.sizes, call.elements * times))

    def conclude(self, owes_gradients: bool) -> None:
        if imprecise := self.knowledge.imprecise:
            is_example = imprecise.draft.scenario == "example"
            condition = Condition(example="fails" if is_example else None)
            hint = Hint("PRECISION", sorted(self.knowledge.precision))
            flaw = replace(imprecise.flaws[0], clause="precision")
            self.witnesses.insert(0, Witness(imprecise, flaw, condition, hint))
        if self.refusals:
            because = Gap(Reason.REFUSED, detail=self.refusals[0].partition("\n")[0])
            self.gaps.append(Gap(Reason.SOME_REFUSED, ("calls",), because=because))
        if self._idle:
            self.gaps.append(Gap(Reason.NEVER_LAUNCHED, self._idle))
        if self.witnesses or any(each.rules_out_a_pass for each in self.gaps):
            return
        if self.dropped and all(each.draft.asked for each in self.cases):
            self.gaps.append(Gap(Reason.ONLY_EXAMPLE))
        causes = (Reason.OUTSIDE_AUTOGRAD, Reason.NO_AUTOGRAD, Reason.SOME_REFUSED)
        because = next((each for each in self.gaps if each.reason in causes), Gap(Reason.UNREACHED))
        for check in ["values", "gradients"] if owes_gradients else ["values"]:
            if check in self.choices.checks and not self.compared[check]:
                self.gaps.insert(0, Gap(Reason.NONE_COMPARED, (check,), because=because))
