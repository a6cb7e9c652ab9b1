"""What the cases of one operator and dtype reached, and so what a pass would mean."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from ...reports import text, wording
from ...reports.reasons import Gap, Reason
from ...reports.results import Coverage, Row
from ...spec.clauses import Check
from ..checks.subject import Subject
from ..checks.trial import Trial, core_verdicts
from ..checks.verdict import TOO_WIDE, WRONG_VALUES, Verdict
from ..triage.hints import Outcomes, dimensions

# The verdict line names the first of these element counts that no compared input reached.
_MILESTONES = (2, 64, 4096, 65_536)

# Kernels seldom use tiles longer than this, so length beyond it on one axis adds little.
_TILE = 128

_GIVING_UP = (Reason.TIMED_OUT, Reason.CRASHED)

_NOUNS: dict[Check, str] = {"values": "value", "gradients": "gradient"}


class Reach:
    """Gathers coverage, a trial at a time. Only non-empty cases judged at level core count."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.outcomes = Outcomes()
        self.compared: Counter[Check] = Counter()
        self._failed: set[Check] = set()
        self._refused: defaultdict[Check, Counter[Gap]] = defaultdict(Counter)
        self._skipped: defaultdict[Check, Counter[Gap]] = defaultdict(Counter)
        self._sizes: list[dict[str, int]] = []
        self._elements = 0
        self._settings: defaultdict[str, set[str]] = defaultdict(set)
        self._scenarios: Counter[str] = Counter()
        self._resolution: dict[str, float] = {}
        self._given_up: dict[Gap, None] = {}
        self._uncompared: dict[tuple[Check, str], Gap | None] = {}  # None once compared.

    def enter(self, trial: Trial, verdicts: Sequence[Verdict]) -> None:
        case = trial.case
        if case.scenario and any(v.failed or v.status == "pass" for v in verdicts):
            self._scenarios[case.scenario] += 1
        if trial.probe not in ("forward", "gradient"):
            return
        self._given_up |= dict.fromkeys(
            v.gap for v in verdicts if v.gap and v.gap.reason in _GIVING_UP
        )
        check: Check = "values" if trial.probe == "forward" else "gradients"
        if not (own := core_verdicts(trial, verdicts)):
            return
        sizes = dimensions(self.subject.op, case)
        self.outcomes.enter(trial, sizes, own)
        if not all(array.size for array in case.inputs.values()) or not trial.problem.finite:
            return
        if any(map(_is_comparison, own)):
            self.compared[check] += 1
            self._resolve(own)
            for verdict in (v for v in verdicts if v.result and v.claim.check == check):
                if verdict.failed or _is_comparison(verdict):
                    self._uncompared[check, verdict.result] = None
                elif verdict.gap:
                    self._uncompared.setdefault((check, verdict.result), verdict.gap)
            if check == "values":
                self._reached(trial, sizes)
        elif any(verdict.failed for verdict in own):
            self._failed.add(check)
        elif (unjudged := next((v for v in own if v.gap), None)) and unjudged.gap:
            reasons = self._refused if unjudged.status == "unsupported" else self._skipped
            reasons[check][_brief(unjudged.gap)] += 1

    def _resolve(self, verdicts: Sequence[Verdict]) -> None:
        for verdict in verdicts:
            if verdict.resolution and math.isfinite(verdict.resolution[1]):
                name, error = verdict.resolution
                self._resolution[name] = min(error, self._resolution.get(name, error))

    def _reached(self, trial: Trial, sizes: dict[str, int]) -> None:
        case = trial.case
        self._sizes.append(sizes)
        self._elements = max(self._elements, case.elements)
        for name, value in case.attributes.items():
            self._settings[name].add(repr(value))
        for input in self.subject.op.inputs:
            if input.optional:
                self._settings[input.name].add(repr(input.name in case.inputs))

    @property
    def refused_everything(self) -> bool:
        return bool(self._refused["values"]) and not self.compared["values"]

    def record(
        self,
        dtype: str,
        checks: Collection[Check],
        rows: Sequence[Row],
        dropped: Mapping[Reason, int],
        ends: Sequence[Gap],
    ) -> Coverage:
        """`ends` say why the cases were cut short, if they were."""
        gaps = list(ends)
        for check in _NOUNS:
            if _is_too_wide(check, rows):
                self.compared[check], self._skipped[check] = 0, Counter([TOO_WIDE])
            if check in checks and not self.compared[check] and self._is_owed(check):
                reason, because = self._why_none(check)
                gaps.append(Gap(reason, (check,), because=because))
                if (reason, check) == (Reason.ALL_REFUSED, "values"):
                    break  # Its gradient could hardly be reached.
        gaps += self._gaps(checks, rows)
        names = dict.fromkeys(name for sizes in self._sizes for name in sizes)
        seen = {name: [sizes[name] for sizes in self._sizes if name in sizes] for name in names}
        coverage = Coverage(
            impl=self.subject.worker.load.source.name,
            op=self.subject.op.name,
            dtype=dtype,
            checks=list(checks),
            sizes={name: (min(each), max(each)) for name, each in seen.items()},
            together=max(self._sizes, key=_breadth, default={}),
            elements=self._elements,
            scenarios=dict(sorted(self._scenarios.items())),
            resolution=dict(self._resolution),
            dropped={wording.gap(Gap(reason)): count for reason, count in dropped.items()},
        )
        return wording.with_gaps(coverage, gaps)

    def _is_owed(self, check: Check) -> bool:
        subject = self.subject
        return check == "values" or (
            bool(subject.op.differentiable) and not subject.domain.forward_only
        )

    def _why_none(self, check: Check) -> tuple[Reason, Gap]:
        """How much it weighs that nothing was compared under a check, and why nothing was."""
        name, functions = self.subject.op.name, self.subject.functions
        function = functions.get("forward" if check == "values" else "gradient")
        if function is None and check == "values":
            reason = Reason.ONLY_GRADIENT_DEFINED if "gradient" in functions else Reason.NOT_DEFINED
            return Reason.NONE_COMPARED, Gap(reason, (name,))
        if function is None:
            return Reason.NO_GRADIENT_COMPARED, Gap(Reason.NOT_DEFINED, (f"{name}_grad",))
        if check in self._failed or ("values" in self._failed and not self.compared["values"]):
            weight = Reason.ALL_REFUSED if check == "values" else Reason.NO_GRADIENT_COMPARED
            return weight, Gap(Reason.EVERY_CALL_FAILED)  # So does the run, unless that is known.
        reasons = self._refused[check] + self._skipped[check]
        if not reasons:
            return Reason.NONE_COMPARED, Gap(Reason.NO_ORDINARY_CASE, (function.name,))
        gap = reasons.most_common(1)[0][0]
        if gap == TOO_WIDE:
            file = self.subject.definition.file
            return Reason.NONE_COMPARED, Gap(Reason.FORMULA_CANCELS, detail=file)
        if not self._refused[check][gap]:
            return Reason.NONE_COMPARED, gap
        if function.autograd:
            return Reason.NO_GRADIENT_COMPARED, gap
        return Reason.ALL_REFUSED, Gap(Reason.EVERY_CALL_REFUSED, (function.name,), because=gap)

    def _gaps(self, checks: Collection[Check], rows: Sequence[Row]) -> Iterator[Gap]:
        subject = self.subject
        for check in _NOUNS:
            if self.compared[check] and (reasons := self._refused[check]):
                calls = "calls" if check == "values" else "gradients"
                is_most = reasons.total() > self.compared[check]
                reason = Reason.MOST_REFUSED if is_most else Reason.SOME_REFUSED
                yield Gap(reason, (calls,), because=reasons.most_common(1)[0][0])
        for (check, name), gap in self._uncompared.items():
            reason = (
                Reason.GRADIENT_UNCOMPARED if check == "gradients" else Reason.OUTPUT_UNCOMPARED
            )
            if gap:
                yield gap if gap.names == (name,) else Gap(reason, (name,), because=gap)
        refused = [
            row.clause.partition(".")[2]
            for row in rows
            if row.status == "unsupported" and row.skipped and self.compared[row.check]
        ]
        if refused:
            yield Gap(Reason.CLAUSES_REFUSED, tuple(refused))
        for row in rows:
            if (row.level, row.status, row.reason) == ("core", "not_exercised", Reason.TOO_WIDE):
                name = row.clause.partition(".")[2]
                yield Gap(Reason.CLAUSE_UNJUDGED, (name,), because=TOO_WIDE)
        yield from (Gap(Reason.GAVE_UP, because=gap) for gap in self._given_up)
        yield from (Gap(Reason.NOT_COMPILED, detail=r) for r in sorted(subject.dispatcher.remarks))
        yield from subject.worker.description.gaps.get(subject.op.name, ())
        for output, cotangent in subject.op.cotangents.items():
            if self.compared["gradients"] and cotangent not in subject.scope.free:
                yield Gap(Reason.NO_COTANGENT, (output, cotangent))
        if "values" not in checks or not self.compared["values"]:
            return
        if fixed := [name for name, values in self._settings.items() if len(values) == 1]:
            yield Gap(Reason.NEVER_VARIED, tuple(fixed))
        if short := next((count for count in _MILESTONES if self._elements < count), None):
            yield Gap(Reason.FEW_ELEMENTS, count=short)
        for shape in subject.scope.shapes:
            if not any(shape.items() <= sizes.items() for sizes in self._sizes):
                yield Gap(Reason.SHAPE_UNREACHED, detail=text.sizes(shape))


def _is_too_wide(check: Check, rows: Sequence[Row]) -> bool:
    """Whether neither the bound nor the accuracy test could judge more than a few stray cases."""
    own = {row.clause.partition(".")[2]: row for row in rows if row.check == check}
    main, accuracy = own.get(_NOUNS[check]), own.get("accuracy")
    is_wide = main is not None and (main.status, main.reason) == ("not_exercised", Reason.TOO_WIDE)
    return is_wide and not (accuracy and accuracy.cases)


def _brief(gap: Gap) -> Gap:
    """Autograd's own message differs from case to case. The row's note has one."""
    return replace(gap, detail="") if gap.reason == Reason.NO_AUTOGRAD else gap


def _is_comparison(verdict: Verdict) -> bool:
    """Whether numbers were compared, which a verdict on a result's shape or dtype does not show."""
    if verdict.evidence:
        return verdict.evidence.symptom in WRONG_VALUES
    return verdict.status == "pass" and verdict.share is not None


def _breadth(sizes: Mapping[str, int]) -> tuple[int, int]:
    return math.prod(min(size, _TILE) for size in sizes.values()), math.prod(sizes.values())
