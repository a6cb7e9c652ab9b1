"""What a declared operator's shrunk failure needs: its values, layouts, attributes and sizes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...reports.reasons import Condition, SizeRule, Sizes
from ..checks.subject import Subject
from ..checks.trial import Trial, attempt
from ..checks.verdict import WRONG_VALUES, Verdict
from ..generate import earlier
from ..generate.large import LARGE
from ..generate.layouts import consistent
from ..generate.small import with_other_values
from ..model.case import Case
from ..model.structure import in_domain, refitted, refusal_of
from .conditions import find_condition
from .resizing import resized, sizes_of
from .shrink import Allowance
from .witnesses import Shrunk, charged

_DRAWS = 3  # A failure is one "for any values" if so many fresh draws all fail.
_DRAWS_OF_A_CRASH = 2  # Each of those costs a restart.

# No case is tried that is larger both than this, and than a few times the failing one.
_MOST_ELEMENTS, _MOST_GROWTH = 16 * LARGE, 4

# Up to this size a stretched tensor is stored whole, so that fresh values reach every element.
_EXPANDED = 4 * LARGE


def condition_of(subject: Subject, shrunk: Shrunk, allowance: Allowance) -> Condition | None:
    """None if the failure is not of one valid call, or does not come again on demand."""
    trial = shrunk.trial
    is_one_call = trial.probe in ("forward", "gradient") and not trial.earlier
    if not is_one_call or shrunk.intermittent or shrunk.verdict.status == "timeout":
        return None
    return _Inquiry(subject, trial, shrunk.verdict, allowance).condition()


@dataclass
class _Inquiry:
    subject: Subject
    trial: Trial
    verdict: Verdict
    allowance: Allowance

    def condition(self) -> Condition:
        case, values = self.trial.case, self._values()
        laid_out = (name for name, array in case.tensors.items() if array.layout)
        layouts = [name for name in laid_out if self._fails(_plain(case, name)) is False]
        attributes = dict(self._attributes())
        # The other levels' clauses say themselves which sizes they are about.
        is_sized = self._is_core(self.verdict) and all(a.size for a in case.tensors.values())
        sizes = self._sizes(is_fresh=values == []) if is_sized else None
        return Condition(sizes=sizes, values=values, layouts=layouts, attributes=attributes)

    def _is_core(self, verdict: Verdict) -> bool:
        return self.subject.op.all_clauses[verdict.claim.clause].level == "core"

    def _fails(self, case: Case | None) -> bool | None:
        """Whether a case fails in the same way. None if it cannot be judged, or fails otherwise."""
        scope, own = self.subject.scope, self.verdict
        if not case or self.allowance.spent or refusal_of(scope.op, case):
            return None
        if not in_domain(scope, case):
            return None
        with charged(self.subject, self.allowance, case):
            verdicts = attempt(self.subject, self.trial.on(case))
        if any(verdict.status == "timeout" for verdict in verdicts):
            self.allowance.calls = 0  # Each hang costs a whole time-out.
        bearing = [v for v in verdicts if v.claim[:2] == own.claim[:2] or self._is_core(v)]
        symptoms = {verdict.symptom for verdict in bearing if verdict.failed}
        if symptoms & set(WRONG_VALUES if own.symptom in WRONG_VALUES else [own.symptom]):
            return True
        passes = (v for v in bearing if v.status == "pass" and v.claim.check == own.claim.check)
        return False if any(passes) and not symptoms else None

    def _fresh(self, case: Case, seed: int) -> Case:
        if case.elements <= _EXPANDED:
            whole = {k: array.expanded() for k, array in case.tensors.items() if array.stretched}
            case = case.with_tensors(**whole)
        # Repeated values make no noise, so there only bounds can judge.
        is_random = not any(array.stretched for array in case.tensors.values())
        return with_other_values(self.subject.op, replace(case, random_data=is_random), seed)

    def _values(self) -> list[str] | None:
        case, op = self.trial.case, self.subject.op
        count = _DRAWS_OF_A_CRASH if self.verdict.status == "crash" else _DRAWS
        draws = [self._fresh(case, seed) for seed in range(count)]
        floating = [
            k for k, a in case.tensors.items() if a.size and k in (*op.floating, *case.cotangents)
        ]
        if not floating:
            return None
        for fresh in draws:
            if not (answer := self._fails(fresh)):
                break
        else:
            return []
        if answer is None:
            return None

        def matters(name: str) -> bool:
            others = (with_other_values(op, case, seed).tensors[name] for seed in range(_DRAWS))
            mixed = (replace(case.with_tensors(**{name: a}), random_data=False) for a in others)
            return any(self._fails(consistent(each)) is False for each in mixed)

        return floating if len(floating) == 1 else [*filter(matters, floating)] or floating

    def _attributes(self) -> Iterator[tuple[str, str]]:
        scope, case = self.subject.scope, self.trial.case
        for name in (name for name in scope.op.defaults if name in scope.free):
            now, usual = case.attributes[name], scope.op.defaults[name]
            others = [earlier.other_attribute(name, scope, case)]
            if now != usual:
                others.insert(0, refitted(scope, case.with_attributes(**{name: usual})))
            if any(self._fails(other) is False for other in others):
                yield name, repr(now)
        for input in (each for each in scope.op.inputs if each.optional):
            if input.name in case.tensors and input.name not in (case.wrt or ()):
                without = refitted(scope, case.with_tensors(**{input.name: None}))
                if self._fails(without) is False:
                    yield input.name, "given"

    def _sizes(self, is_fresh: bool) -> list[SizeRule] | None:
        if self.verdict.symptom == "accuracy" and not is_fresh:
            return None  # Repeated values stop the accuracy test, and that is no edge.
        scope, case = self.subject.scope, self.trial.case
        own, merged = sizes_of(scope, case), sizes_of(scope, case, merged=True)
        most = max(_MOST_ELEMENTS, _MOST_GROWTH * math.prod(own.values()))
        answers: list[tuple[Sizes, bool]] = []

        def fails(sizes: Sizes) -> bool | None:
            other = resized(scope, case, sizes) if math.prod(sizes.values()) <= most else None
            answer = None
            # A small error may hide in one draw's rounding, so a pass must be one in every draw.
            for seed in range(_DRAWS if is_fresh else 1) if other else ():
                answer = self._fails(self._fresh(other, seed) if other and is_fresh else other)
                if answer is not False:
                    break
            if other and answer is not None:
                answers.append((sizes_of(scope, other, merged=True), answer))
            return answer

        rules = find_condition(own, fails)
        if rules is None and len(merged) < len(own):  # The kernel may see those axes as one.
            rules = find_condition(merged, fails)
            if not all(all(r.holds(sizes) for r in rules or ()) == said for sizes, said in answers):
                rules = None
        return None if self.allowance.spent else rules


def _plain(case: Case, name: str) -> Case:
    return case.with_tensors(**{name: replace(case.tensors[name], layout=None)})
