"""From a sweep's witnesses to failures: shrunk, explained, and linked where they share a cause."""

from dataclasses import dataclass, replace

from ...reports import wording
from ...reports.reasons import Condition, Hint
from ...reports.results import Failure
from ..checks.trial import core_verdicts
from ..checks.verdict import WRONG_VALUES, Verdict
from ..generate.budgets import Effort
from ..generate.scenarios import SENTENCES
from ..triage import hints, witnesses
from ..triage.needs import condition_of
from ..triage.precision import Losses, share_under
from ..triage.shrink import Allowance
from ..triage.witnesses import Key, Shrunk, Witness
from .sweep import Sweep

Links = list[tuple[str, str]]

# The calls and the seconds that shrinking one failure may take.
_SHRINKING: dict[Effort, tuple[int, float]] = {
    "quick": (120, 2.0),
    "standard": (400, 6.0),
    "deep": (2000, 60.0),
}
_TIMES_OWN_COST = 2  # A costlier case may take this many times as long as judging it did.

# Finding a failure's condition may take this many times as much, which allows for 15 crashes.
_FOR_A_CONDITION = 5

_GENERAL_ROWS: tuple[Key, ...] = (("values", "value"), ("gradients", "gradient"))


def allowance(effort: Effort) -> Allowance:
    return Allowance(*_SHRINKING[effort])


@dataclass
class Diagnosis:
    sweep: Sweep

    def __post_init__(self) -> None:
        self.subject, self.interruption = self.sweep.subject, self.sweep.interruption

    def failures(self) -> tuple[dict[Key, Failure], Links]:
        """Each failing row's failure, and the ids of those that share a cause."""
        related: dict[Key, set[Key]] = {}
        with self.interruption.enforced():
            related |= self._parts_of_large_failures()
        found = self.sweep.ledger.witnesses()
        shrunk = {key: Shrunk(each.trial, each.verdict) for key, each in found.items()}
        conditions: dict[Key, Condition | None] = {}
        with self.interruption.enforced():
            is_confirmed = has_crashed = False
            due = [key for key in found if key not in related]
            due.sort(key=lambda k: (found[k].trial.probe == "invalid", k not in _GENERAL_ROWS))
            for key in (key for key in due if self._is_due(found[key])):
                shrunk[key] = best = self._shrunk(found[key])
                is_plain = key in _GENERAL_ROWS and best.verdict.status == "fail"
                if is_plain and not is_confirmed and not best.intermittent:
                    is_confirmed = True
                    if witnesses.passes_afresh(self.subject, best) and self._is_due(found[key]):
                        best.intermittent = (
                            "It fails only after other calls: as a first call, it passes."
                        )
                # Each crash costs a restart, so only the first failure that is one is looked into.
                if not (has_crashed and best.verdict.status == "crash"):
                    has_crashed |= best.verdict.status == "crash"
                    budget = self._allowance(found[key], _FOR_A_CONDITION)
                    conditions[key] = condition_of(self.subject, best, budget)
            for key in (key for key in due if len(shrunk) > 1 and self._is_due(found[key])):
                related[key] = witnesses.related(self.subject, key, shrunk)
        failures = {}
        for key, witness in found.items():
            failure = replace(
                self._record(key, witness, shrunk[key]), condition=conditions.get(key)
            )
            with self.interruption.enforced():
                if not failure.remedy and not self.interruption():
                    outcomes = self.sweep.reach.outcomes
                    hint = hints.hint(self.subject, failure, shrunk[key].trial, outcomes)
                    failure = wording.with_hint(failure, hint)
            failures[key] = failure
        links = [(failures[a].id, failures[b].id) for a, others in related.items() for b in others]
        return failures, links

    def imprecision(self, key: Key, witness: Witness, losses: Losses) -> Failure:
        """The failure of a row that does not fail under these losses, with the line to add."""
        shown = Shrunk(witness.trial, witness.verdict)
        is_explained = witness.verdict.symptom in WRONG_VALUES and self._is_due(witness)
        if is_explained and core_verdicts(witness.trial, [witness.verdict]):
            is_explained = False
            with self.interruption.enforced():
                # Shrinking may have slipped to a real fault, or to a case too plain to tell.
                for each in (self._shrunk(witness), shown):
                    if share_under(self.subject, each.trial, losses) is not None:
                        shown, is_explained = each, True
                        break
        hint = Hint("PRECISION", sorted(losses)) if is_explained else None
        return wording.with_hint(self._record(key, witness, shown), hint)

    def _is_due(self, witness: Witness) -> bool:
        is_over = self.interruption() or self.subject.worker.stalled
        return not (is_over or self.sweep.is_known(witness.verdict))

    def _parts_of_large_failures(self) -> dict[Key, set[Key]]:
        """Enter a smaller part of each, if one fails. Gives the large rows that this explains."""
        sweep, explained = self.sweep, {}
        found = sweep.ledger.witnesses()
        for general in _GENERAL_ROWS:
            large = found.get(key := (general[0], "large"))
            if not large or general in found or large.verdict.status != "fail":
                continue
            part = witnesses.smaller_than_large(
                self.subject, large, self._allowance(large), general
            )
            # A known failure must not turn into a new one.
            if part and (sweep.is_known(part.verdict) or not sweep.is_known(large.verdict)):
                sweep.ledger.enter(part.trial, [part.verdict])
                explained[key] = {general}
        return explained

    def _allowance(self, witness: Witness, times: int = 1) -> Allowance:
        calls, seconds = _SHRINKING[self.sweep.plan.effort]
        own = witness.trial.problem.seconds if witnesses.has_values(witness.trial) else 0.0
        seconds = max(seconds, _TIMES_OWN_COST * own)
        return Allowance(times * calls, times * seconds, self.subject.dispatcher.clock)

    def _shrunk(self, witness: Witness) -> Shrunk:
        def is_new(verdict: Verdict) -> bool:  # A new fault must not shrink into a known one.
            return not self.sweep.is_known(verdict)

        self.sweep.progress(f"shrinking a failure of {witness.verdict.claim.clause}")
        best = witnesses.minimise(self.subject, witness, self._allowance(witness), is_new)
        # A call that could not be made is no sign that a failure comes and goes.
        return replace(best, intermittent=None) if self.subject.worker.stalled else best

    def _record(self, key: Key, witness: Witness, shrunk: Shrunk) -> Failure:
        failure = witnesses.record(self.subject, key, witness, shrunk)
        return replace(failure, scenario_sentence=SENTENCES.get(failure.scenario, ""))
